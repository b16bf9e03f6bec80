"""The JSON in a run. docs/run-format.md explains its fields."""

from typing import Any, Literal, TypedDict

Role = Literal["training", "validation", "unused"]
BranchKind = Literal["shipped", "learned", "teacher"]


class Rung(TypedDict):
    branches: int
    newest_branch: str
    kind: BranchKind
    parameters: int
    multiply_adds: int
    validation_top1: float
    validation_error: float
    cross_validated_top1: float | None
    refuses_others: float | None
    """The share of other species' leaves that it is expected to call unknown."""


class Estimate(TypedDict):
    """What the top rung is expected to name rightly."""

    top1: float
    interval: tuple[float, float]
    pictures: int
    cross_validated: bool
    knows_plants: bool
    """Whether the user's groups or `val` rows kept each plant on one side."""


class Round(TypedDict):
    """What happened on the way to a rung."""

    branches: int
    pictures_in_use: int
    validation_error: float
    validation_top1: float
    pslm_stop: str
    curve: list[dict[str, float]]
    """Losses and accuracies after each step of back-propagation."""


class Crops(TypedDict):
    side: int
    rule: dict[str, Any]
    restages: bool
    """Whether copies show the leaf in other scenes, or only shifted and mirrored."""
    copies: int


class PictureCounts(TypedDict):
    training: int
    validation: int
    unused: int
    judged: int
    """The validation pictures behind the rungs' figures."""
    unlabelled: int


class Plan(TypedDict):
    """What a resumed command must repeat."""

    options: dict[str, Any]
    collection: str
    """A digest of the pictures."""


class Contents(Plan):
    species: list[str]
    crops: Crops
    stop: str
    rungs: list[Rung]
    rounds: list[Round]
    estimate: Estimate
    told_by_background: list[str]
    pictures: PictureCounts
    single_group_species: list[str]
    conflicts: list[list[str]]
    leaked: list[str]
    skipped: list[str]
    origins: dict[str, str]
    """For each file of weights that the run started from, the start of its SHA-256."""


class Manifest(Contents):
    format_version: int
    files: dict[str, str]


class PictureRecord(TypedDict):
    key: str
    collection: str
    name: str
    label: str
    group: str
    role: Role
    scored: bool
    """Whether it counts for the estimate."""
    guess: str
    score: float
    """`guess` and `score` come from an output layer that did not learn from the picture."""

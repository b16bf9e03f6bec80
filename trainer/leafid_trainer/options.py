"""What a user can set. This module loads no heavy library, so that `--help` is quick."""

from collections.abc import Mapping
from dataclasses import dataclass, field, fields, replace
from typing import Any, TypeVar

from leafid.errors import LeafidError

MAX_BRANCHES = 64
MAX_EFFORT = 1000
DEFAULT_TEACHER = "facebook/dinov2-small"


@dataclass(frozen=True)
class GrowthConfig:
    """When Algorithms 1 and 2 go on, and when they stop. Each architecture has its own defaults."""

    error_target: float = 0.2
    """E0: the validation error, half the squared error a picture, at which growth stops."""
    class_error: float = 0.3
    """Epsilon: PSLM gives more pictures to a species that is misnamed more often than this."""
    first_pictures: int = 10
    """Pictures of each species that PSLM starts with."""
    least_gain: float | None = None
    """The share of the error that new branches must remove to be kept. With None, all are kept."""
    min_branches: int = 1
    max_branches: int = 12


@dataclass(frozen=True)
class ConvergenceConfig:
    """When a branch's training ends."""

    stall_speed: float | None = 0.05
    """s0: a step that lowers the error by a smaller share than this has stalled. With None, none does."""
    patience: int = 1
    """Stalled steps in a row that end it."""
    max_steps: int = 40


@dataclass(frozen=True)
class BackpropConfig:
    """How back-propagation trains a branch of the papers' networks."""

    loss: str = "cross-entropy"
    """Or `squared-error`, on sigmoid outputs."""
    optimizer: str = "adam"
    learning_rate: float = 0.002
    output_gain: float = 1.0
    """Features are amplified this much, so that the output layer learns faster than the branches."""
    batch: int = 64
    step_pictures: int = 0
    """A step of training is one pass over the pictures in use, repeated until it has shown this many."""
    anneal: bool = False
    """Warm the rate up, then decay it to nothing over `max_steps`."""
    early_stopping: bool = False
    """Judge convergence by the validation loss instead of the training loss, and keep the best weights."""
    refit: bool = True
    """Replace the trained output layer with a discriminant that is fitted in closed form."""
    alone: bool = False
    """With `refit`: train a branch without the earlier ones, which may fit too well to leave it any work."""
    l1: float = 0.0
    bfloat16: bool = False


@dataclass(frozen=True)
class TreeShape:
    """An n-ary tree of convolution blocks."""

    arity: int = 2
    filters: tuple[int, ...] = (128, 64, 32)
    """For each level; their number is the tree's depth."""
    kernels: tuple[int, ...] = (3,)
    """For each sibling, repeated where there are more siblings."""
    merged_filters: tuple[int, ...] = ()
    """The blocks that follow each sum of siblings."""
    dense: tuple[int, ...] = ()
    dropout: float = 0.05
    input_side: int = 32


@dataclass(frozen=True)
class DiscriminantConfig:
    """How an output layer is fitted in closed form."""

    prototypes: int = 1
    """The most looks of one species that the layer tells apart. With one, it is linear."""
    equal_lengths: bool = False
    """Compare prototypes by direction. By distance a rare species seldom wins: the mean of a few lies far out."""
    plant_weight: float = 3.0
    """w: how much the differences between a species' plants count."""
    isotropic_shrinkage: float | None = None
    """For features that share one scale: a fixed λ, towards their mean variance."""
    rivals_below: int = 0
    """With fewer species, likeness to the bank's leaves counts towards "unknown"."""


Tunable = TypeVar("Tunable", GrowthConfig, ConvergenceConfig, BackpropConfig, TreeShape)


@dataclass(frozen=True)
class Options:
    architecture: str
    seed: int = 0
    pslm: bool = True
    locate: bool = True
    tuning: Mapping[str, Any] = field(default_factory=dict)
    """Fields of the `Tunable` classes that differ from the architecture's defaults."""
    teacher: str | None = DEFAULT_TEACHER
    """A name on the hub, a folder's own name, or None. Only some architectures have one."""
    effort: float = 1.0
    """Scales the steps of back-propagation."""

    def __post_init__(self) -> None:
        least, most = self.tuning.get("min_branches", 1), self.tuning.get("max_branches", MAX_BRANCHES)
        if not 1 <= least <= most <= MAX_BRANCHES:
            raise LeafidError(f"--min-branches must not exceed --max-branches, and both lie from 1 to {MAX_BRANCHES}")
        if not 0 < self.effort <= MAX_EFFORT:
            raise LeafidError(f"--effort is {self.effort:g}; it must be above 0, and at most {MAX_EFFORT}")

    def tuned(self, defaults: Tunable) -> Tunable:
        """An architecture's defaults with the user's changes."""
        return replace(
            defaults, **{each.name: self.tuning[each.name] for each in fields(defaults) if each.name in self.tuning}
        )

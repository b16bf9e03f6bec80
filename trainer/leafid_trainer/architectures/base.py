"""What an architecture must say."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields, replace

from leafid.errors import LeafidError
from leafid.model.locate import LEAF_RULE
from leafid_trainer.learning.bank import Bank
from leafid_trainer.learning.probes import Probes
from leafid_trainer.networks.graph import Array, Branch
from leafid_trainer.options import (
    BackpropConfig,
    ConvergenceConfig,
    DiscriminantConfig,
    GrowthConfig,
    Options,
    TreeShape,
)

# Settings whose option has another name.
_OPTIONS = {"max_steps": "--epochs"}


@dataclass(frozen=True)
class Student:
    """A candidate for a learned branch, before it is distilled."""

    branch: Branch
    trained: frozenset[str]
    """The names of the nodes that learn."""
    crops: int
    """How many it is shown."""
    rate: float

    @property
    def sources(self) -> set[str]:
        """The frozen maps that the learning nodes read."""
        return {name for node in self.branch.nodes if node.name in self.trained for name in node.inputs} - self.trained


class Architecture(ABC):
    """Its first network, its next branch, and how that is trained. The engine does the rest."""

    input_side: int
    crop_rule = LEAF_RULE
    growth: GrowthConfig
    copies: int
    """Crops made of each picture; fewer where the collection would give more than `most_crops`."""
    most_crops = 60_000
    new_scenes = True
    """Whether copies show the leaf in other scenes, or only shifted and mirrored."""
    discriminant = DiscriminantConfig()
    backprop: BackpropConfig | None = None
    convergence: ConvergenceConfig | None = None
    """Both None where branches come with their weights."""
    shape: TreeShape | None = None
    has_teacher = False
    bank = Bank()
    weight_files: tuple[str, ...] = ()
    """The shipped files that it starts from."""

    def __init__(self, options: Options) -> None:
        self.growth = options.tuned(self.growth)
        if "max_branches" not in options.tuning:
            self.growth = replace(self.growth, max_branches=max(self.growth.max_branches, self.growth.min_branches))
        self.backprop = self.backprop and options.tuned(self.backprop)
        self.shape = self.shape and options.tuned(self.shape)
        if self.convergence:
            limits = options.tuned(self.convergence)
            self.convergence = replace(limits, max_steps=max(1, round(options.effort * limits.max_steps)))
        parts = self.growth, self.convergence, self.backprop, self.shape
        if unknown := sorted(set(options.tuning) - {each.name for part in parts if part for each in fields(part)}):
            option = _OPTIONS.get(unknown[0], f"--{unknown[0].replace('_', '-')}")
            instead = "; --effort sets how long it learns" if self.convergence is None else ""
            raise LeafidError(f"{options.architecture} has no setting {unknown[0]}: leave {option} out{instead}")

    @abstractmethod
    def first_network(self) -> list[Branch]:
        """The branches that are trained together at the start."""

    def next_branches(self, grown: Sequence[Branch]) -> list[Branch]:
        """The candidates for the next round; none where the network cannot grow."""
        return []

    @property
    def refits(self) -> bool:
        """Whether a discriminant takes the place of the output layer that back-propagation trains."""
        return self.backprop is None or self.backprop.refit

    # The rest concerns architectures whose branches come with their weights.

    def start_from(self, files: Mapping[str, bytes]) -> None:  # noqa: B027
        """Take a run's own copies of `weight_files` in place of those in the package."""

    def files_behind(self, grown: Sequence[Branch], probes: Mapping[int, Array]) -> dict[str, bytes]:
        """The `weight_files` for a run that kept none, from its branches and each rung's probe."""
        return {}

    def shipped(self) -> list[Branch]:
        """Every such branch that growth may reach, so that one pass over the crops serves them all."""
        return []

    def quick_view(self) -> list[Branch]:
        """A few such branches, whose features tell how alike two pictures look."""
        return []

    def is_shipped(self, branch: Branch) -> bool:
        return False

    def students(self, grown: Sequence[Branch], crops: int) -> list[Student]:
        """The candidates for learned branches, the deepest last. Each may be shown so many `crops`."""
        return []

    def probes(self, branches: Sequence[Branch]) -> Probes | None:
        """What reads a rung's features for "no leaf", if anything."""
        return None

"""What an architecture must say."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import fields, replace

from leafid.errors import LeafidError
from leafid.model.locate import CropRule
from leafid_trainer.networks.graph import Array, Branch
from leafid_trainer.options import BackpropConfig, GrowthConfig, Options, TreeShape


class Architecture(ABC):
    """Its first network, its next branch, and how that is trained. The engine does the rest."""

    input_side: int
    crop_rule = CropRule()
    rule: GrowthConfig
    copies: int
    """Crops made of each picture; fewer where the collection would give more than `most_crops`."""
    most_crops = 60_000
    restages = True
    """Whether copies show the leaf in other scenes, or only shifted and mirrored."""
    prototypes = 1
    """The most looks of one species that a fitted output layer tells apart. With one, it is linear."""
    recipe: BackpropConfig | None = None
    """None where branches come with their weights, and only the output layer is trained."""
    shape: TreeShape | None = None

    def __init__(self, options: Options) -> None:
        self.rule = options.tuned(self.rule)
        if "max_branches" not in options.tuning:
            self.rule = replace(self.rule, max_branches=max(self.rule.max_branches, self.rule.min_branches))
        self.recipe = self.recipe and options.tuned(self.recipe)
        self.shape = self.shape and options.tuned(self.shape)
        known = {each.name for part in (self.rule, self.recipe, self.shape) if part for each in fields(part)}
        if unknown := sorted(set(options.tuning) - known):
            raise LeafidError(f"the {options.architecture} architecture has no setting {unknown[0]}: leave it out")

    @abstractmethod
    def first_network(self) -> list[Branch]:
        """The branches that are trained together at the start."""

    def next_branches(self, grown: Sequence[Branch]) -> list[Branch]:
        """The candidates for the next round; none where the network cannot grow."""
        return []

    def pretrained(self) -> list[Branch]:
        """Every branch that comes with its weights, so that one pass over the crops serves them all."""
        return []

    def leaf_probe(self, branches: Sequence[Branch]) -> Array | None:
        """A weight for each of the branches' features, then a bias, which give the log odds of a leaf; if known."""
        return None

"""Two linear readings of the shipped `leaf` stages: whether a crop shows a leaf, and how busy its background is."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from leafid.learning.refusal import adapted_probe
from leafid.learning.space import SpeciesSpace
from leafid_trainer.networks.graph import Array

_CARRIED_THINGS = 200
# The threshold of "no leaf", in log odds, rises towards the user's own crops: to this far below nearly all of them.
_NOT_LEAVES, _MARGIN, _HIGHEST_THRESHOLD = 0.01, 2.0, 2.0


@dataclass(frozen=True)
class Probes:
    """Each is a weight for each feature that it reads, then a bias."""

    read: Array
    """Whether each of the rung's features is read."""
    leaf: Array
    disturbance: Array | None
    things: Array | None
    """What is read of crops that show no leaf. An old run may have neither of the last two."""
    no_leaf_below: float = 0.0

    def adapted(self, leaves: Array, unseen: Array, bare: Sequence[Array]) -> "Probes":
        """For a collection, from what is read of its crops, of some that training did not use, and of its surfaces."""
        leaf = self.leaf if self.things is None else adapted_probe(self.leaf, leaves, np.vstack([self.things, *bare]))
        highest = float(np.quantile(unseen @ leaf[:-1] + leaf[-1], _NOT_LEAVES, method="lower")) - _MARGIN
        return replace(self, leaf=leaf, no_leaf_below=float(np.clip(highest, 0, _HIGHEST_THRESHOLD)))

    def spread_out(self, probe: Array) -> Array:
        """With a weight for each of the rung's features."""
        wide = np.zeros(len(self.read) + 1, np.float32)
        wide[np.append(self.read, True)] = probe
        return wide

    def added_to(self, space: SpeciesSpace, allowance: Array | None, most_allowance: float) -> SpeciesSpace:
        probes = np.array([*([] if allowance is None else [allowance]), self.spread_out(self.leaf)], np.float32)
        return replace(
            space,
            projection=np.hstack([space.projection, probes[:, :-1].T]),
            offset=np.append(space.offset, probes[:, -1]),
            no_leaf_below=self.no_leaf_below,
            most_allowance=None if allowance is None else most_allowance,
            things=None if self.things is None else self.things[:_CARRIED_THINGS].astype(np.float16),
            probed=self.read,
        )

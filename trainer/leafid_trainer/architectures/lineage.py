"""Tells whether shipped stages can go on from those of a stored run, as a slimmed copy of the same stages can."""

from collections.abc import Sequence

import numpy as np

from leafid.augment.backdrops import any_backdrop
from leafid_trainer.learning.feature_cache import forward_pass
from leafid_trainer.networks.graph import PIXELS, STATISTICS, Array, Node

_CROPS = 16
# As a share of the features' variance. Slimming gives under 0.2, and retraining over 0.8.
_MOST_DIFFERENCE = 0.4


def imitates(ours: Sequence[Node], theirs: Sequence[Node], view: str, side: int) -> bool:
    """Whether each of their stages of the `view` gives nearly the features that ours does."""
    names = [node.name for node in theirs if node.layer == STATISTICS and node.name.startswith(view)]
    if not names or not {node.name for node in ours}.issuperset(names):
        return not names
    crops = [[any_backdrop(np.random.default_rng(seed), (side, side))] for seed in range(_CROPS)]

    def features(nodes: Sequence[Node]) -> list[Array]:
        found = forward_pass(nodes, {PIXELS: (side, side, 3)}, names, _CROPS)(crops)
        return [np.stack(stage) for stage in zip(*found, strict=True)]

    return all(
        np.square(new - old).mean() <= _MOST_DIFFERENCE * old.var(axis=0).mean()
        for new, old in zip(features(ours), features(theirs), strict=True)
    )

"""Fits the shipped "no leaf" probe on to a collection."""

from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from leafid.augment.copies import VALIDATION_COPIES
from leafid_trainer.architectures.base import Architecture
from leafid_trainer.learning.feature_cache import FeatureCache, forward_pass
from leafid_trainer.learning.fitting import LayerFitter
from leafid_trainer.learning.probes import Probes
from leafid_trainer.networks.graph import PIXELS, Array, Branch, all_nodes, outputs

_MOST_PROBED = 400


def probe_fitter(
    architecture: Architecture, fitter: LayerFitter, in_use: Array
) -> Callable[[Sequence[Branch]], Probes | None]:
    """Many rungs read the same maps for "no leaf", and so share one fit."""
    fitted, view = dict[int, Probes](), architecture.quick_view()
    some = np.sort(np.random.default_rng(fitter.task.seed).permutation(in_use)[:_MOST_PROBED])
    cache = fitter.source
    assert isinstance(cache, FeatureCache)
    bare = _bare_surfaces(cache, view) if view and cache.examples.cropping.rule.second_look else []
    # Later copies include an uncropped one, as after a miss. Alone it would teach that the surface is a leaf.
    copies = cache.copies if bare else VALIDATION_COPIES

    def probes(branches: Sequence[Branch]) -> Probes | None:
        if not fitter.task.rejects or (shipped := architecture.probes(branches)) is None:
            return None
        if (width := len(shipped.leaf) - 1) not in fitted:
            own = [
                each[..., shipped.read].reshape(-1, width)
                for _, each in cache.features(outputs(branches), some, copies)
            ]
            unseen = fitter.features(outputs(branches), fitter.task.scored, 1)[:, 0, shipped.read]
            # Leaves of other species keep it from becoming a test for this collection's own.
            banked = fitter.banked_leaves([name for name in outputs(branches) if name in outputs(view)])
            fitted[width] = shipped.adapted(np.vstack([*own, *banked]), unseen, [each[:width] for each in bare])
        return replace(fitted[width], read=shipped.read)

    return probes


def _bare_surfaces(cache: FeatureCache, view: Sequence[Branch]) -> list[Array]:
    """The features of what the leaves lay on."""
    side, surfaces = cache.examples.side, cache.examples.bare_surfaces()
    forward = forward_pass(all_nodes(view), {PIXELS: (side, side, 3)}, outputs(view))
    turned = ([np.rot90(surface, turns)] for surface in surfaces for turns in range(2))
    return [np.concatenate(maps, axis=None) for maps in forward(turned)]

"""Fits an output layer again, so that it gives on int8 features what it gave on float ones.

With X the centred int8 features and D what they lack of the float ones, the projection P changes by the ridge solution

    (XᵀX + n₀ · diag(variances))⁻¹ Xᵀ D P.
"""

from collections.abc import Callable
from dataclasses import replace
from typing import TypeVar

import numpy as np
from scipy import linalg

from leafid.learning.output_layer import OutputLayer
from leafid.learning.space import SpeciesSpace
from leafid_trainer.networks.graph import Array

# n₀, in crops: how strongly a refit is held to the float layer.
_REFIT_PRIOR = 300
Projected = TypeVar("Projected", OutputLayer, SpeciesSpace)


def refitter(wanted: Array, found: Array) -> Callable[[Projected], Projected]:
    """A function that makes a layer give for the `found` features what it gave for the `wanted` ones."""
    centre, drift = found.mean(axis=0), (wanted - found).mean(axis=0)
    centred = (found - centre).astype(np.float64)
    products = centred.T @ centred
    spread = np.diag(products) / len(found)
    factor = linalg.cho_factor(products + np.diag(_REFIT_PRIOR * (spread + 1e-3 * spread.mean() + 1e-9)))

    def refit(layer: Projected) -> Projected:
        change = linalg.cho_solve(factor, centred.T @ ((wanted - found - drift) @ layer.projection))
        offset = layer.offset + drift @ layer.projection - centre @ change
        return replace(
            layer, projection=(layer.projection + change).astype(np.float32), offset=offset.astype(np.float32)
        )

    return refit

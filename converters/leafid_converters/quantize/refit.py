"""Fits an output layer again, so that it gives on int8 features what it gave on float ones.

With X the centred int8 features and D what they lack of the float ones, the projection P changes by the ridge solution

    (XᵀX + n₀ I)⁻¹ Xᵀ D P  =  Xᵀ (X Xᵀ + n₀ I)⁻¹ D P,

in units of each feature's deviation. The second form is the smaller where crops are fewer than features.
"""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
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
    spread = np.sqrt(found.var(axis=0) + 1e-3 * found.var(axis=0).mean() + 1e-9)
    standard, few = (found - centre) / spread, len(found) < len(centre)
    products = (standard @ standard.T if few else standard.T @ standard).astype(np.float64)
    products[np.diag_indices_from(products)] += _REFIT_PRIOR
    solve = partial(linalg.cho_solve, linalg.cho_factor(products, overwrite_a=True))

    def refit(layer: Projected) -> Projected:
        lacking = (wanted - found - drift) @ layer.projection
        change = (standard.T @ solve(lacking) if few else solve(standard.T @ lacking)) / spread[:, None]
        offset = layer.offset + drift @ layer.projection - centre @ change
        return replace(
            layer, projection=(layer.projection + change).astype(np.float32), offset=offset.astype(np.float32)
        )

    return refit

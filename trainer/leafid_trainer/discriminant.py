"""Fits an output layer in closed form: a linear discriminant with shrinkage."""

from collections.abc import Sequence

import numpy as np
from scipy import linalg

from leafid_trainer.graph import Array
from leafid_trainer.maps import Maps
from leafid_trainer.output_layer import OutputLayer

_MOST_DIRECTIONS = 160
# Directions in which the species do not differ. A stranger stands out in them, however few species there are.
_SPARE_DIRECTIONS = 24
_LEAST_SHRINKAGE = 0.03
_GRID = 1024


class Discriminants:
    """Running sums over the maps `names`, from which a layer on any of those maps is solved at once."""

    def __init__(self, maps: Maps, names: Sequence[str], labels: Array) -> None:
        self._maps, self._names, self._labels = maps, names, labels
        widths = [maps.shape(name)[-1] for name in names]
        columns = np.arange(sum(int(np.prod(maps.shape(name))) for name in names)).reshape(-1, sum(widths))
        self._columns = dict(zip(names, np.split(columns, np.cumsum(widths)[:-1], axis=1), strict=True))
        self._counted = np.zeros(len(labels), bool)
        self._sums, self._products = np.zeros((labels.max() + 1, columns.size)), np.zeros((columns.size,) * 2)

    def _count_only(self, pictures: Array) -> None:
        wanted = np.isin(np.arange(len(self._labels)), pictures)
        for sign, changed in ((1, wanted & ~self._counted), (-1, self._counted & ~wanted)):
            batches = (
                self._maps.features(self._names, np.flatnonzero(changed), self._maps.copies) if changed.any() else ()
            )
            for some, features in batches:
                # On a grid, float64 sums are exact: they do not depend on the order in which pictures came and went.
                gridded = np.rint(features * _GRID).astype(np.float64) / _GRID
                np.add.at(self._sums, self._labels[some], sign * gridded.sum(axis=1))
                rows = gridded.reshape(-1, gridded.shape[-1])
                self._products += sign * (rows.T @ rows)
        self._counted = wanted

    def fit(self, names: Sequence[str], pictures: Array) -> OutputLayer:
        """The layer that reads the maps `names`, learned from all copies of `pictures`."""
        self._count_only(pictures)
        columns = np.hstack([self._columns[name] for name in names]).ravel()
        counts = np.bincount(self._labels[pictures], minlength=len(self._sums)) * self._maps.copies
        sums = self._sums[:, columns]
        means = sums / np.maximum(counts, 1)[:, None]
        within = (self._products[np.ix_(columns, columns)] - sums.T @ means) / counts.sum()
        shrinkage = _LEAST_SHRINKAGE + 0.3 * len(columns) / (len(columns) + 10 * len(pictures))
        return _solve(means, within, shrinkage)


def _solve(means: Array, within: Array, shrinkage: float) -> OutputLayer:
    variances = np.diag(within)
    floor = 0.01 * variances.mean() + 1e-8
    root = linalg.cholesky((1 - shrinkage) * within + np.diag(shrinkage * (variances + floor)), lower=True)
    centre = means.mean(axis=0)
    whitened = linalg.solve_triangular(root, (means - centre).T, lower=True)
    apart = linalg.svd(whitened, full_matrices=False)[0][:, : min(len(means) - 1, _MOST_DIRECTIONS)]
    spare = np.random.default_rng(0).standard_normal((len(centre), _SPARE_DIRECTIONS))
    projection = linalg.solve_triangular(root.T, linalg.qr(np.hstack([apart, spare]), mode="economic")[0])
    weights = ((means - centre) @ projection).T
    parts = (projection, -centre @ projection, weights, -np.square(weights).sum(axis=0) / 2)
    return OutputLayer(*(np.ascontiguousarray(part, np.float32) for part in parts))  # type: ignore[arg-type]

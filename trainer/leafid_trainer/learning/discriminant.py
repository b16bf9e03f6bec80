"""Fits an output layer in closed form: linear discriminant analysis with shrinkage.

With m_k the mean of species k's features, and W their covariance within species,

    W = cov(crops) + cov(pictures' means) + w · cov(plants' means),      each about the species' mean
    S = (1 - λ) · W + λ · diag(W),                                       or λ times the mean variance

features are whitened by S, centred, and projected onto the span of the m_k. A point e there has the logit
e · p - |p|² / 2 for a prototype p of each species. A user's leaf differs from the training pictures most as one
picture, or one plant, differs from another, so those differences count more than those between copies.
"""

from collections.abc import Iterator, Sequence
from typing import Protocol

import numpy as np
from scipy import linalg
from scipy.cluster.hierarchy import fcluster, ward

from leafid_trainer.learning.output_layer import OutputLayer
from leafid_trainer.networks.graph import Array
from leafid_trainer.options import DiscriminantConfig

_MOST_DIRECTIONS = 160
# Directions in which the species do not differ. An out-of-distribution leaf stands out in them, however few species
# there are.
_SPARE_DIRECTIONS = 24
# λ rises from the least, by up to the range, as pictures get few. It is halfway at 20 features for each picture.
_LEAST_SHRINKAGE, _SHRINKAGE_RANGE, _FEATURES_A_PICTURE = 0.01, 0.3, 20
# Added to each variance in the shrinkage target, as a share of their mean, so that a dead feature is not amplified.
_VARIANCE_FLOOR = 0.01
# A plant with fewer pictures has a noisy mean, and counts less.
_PICTURES_THAT_SHOW_A_PLANT = 5
# Features are rounded to multiples of one over this.
_GRID = 1024
# A picture as it is counts as this many of its copies.
_PLAIN_WEIGHT = 3
_MOST_CLUSTERED = 200


class FeatureSource(Protocol):
    """Named maps for each copy of each picture."""

    @property
    def copies(self) -> int: ...

    def shape(self, name: str) -> tuple[int, ...]: ...

    def features(self, names: Sequence[str], pictures: Array, copies: int) -> Iterator[tuple[Array, Array]]:
        """A few pictures at a time, and their joined maps as pictures x copies x features."""


class Discriminants:
    """Running sums over the maps `names`, from which a layer on any of those maps is solved at once."""

    def __init__(
        self, maps: FeatureSource, names: Sequence[str], labels: Array, plants: Array, config: DiscriminantConfig
    ) -> None:
        """`plants` numbers each picture's plant within its species, or is -1 where that is not known."""
        self._maps, self._names, self._labels, self._config = maps, names, labels, config
        self._weight = maps.copies + _PLAIN_WEIGHT - 1
        widths = [maps.shape(name)[-1] for name in names]
        columns = np.arange(sum(int(np.prod(maps.shape(name))) for name in names)).reshape(-1, sum(widths))
        self._columns = dict(zip(names, np.split(columns, np.cumsum(widths)[:-1], axis=1), strict=True))
        (self._species_of_plant, numbers), self._plants = np.unique([labels, plants], axis=1, return_inverse=True)
        self._plants, self._known = self._plants.ravel(), numbers >= 0
        self._counted = np.zeros(len(labels), bool)
        self._sums, self._products = np.zeros((len(numbers), columns.size)), np.zeros((columns.size,) * 2)
        self._picture_means = np.zeros((len(labels), columns.size), np.float16)

    def _count_only(self, pictures: Array) -> None:
        wanted, copies = np.isin(np.arange(len(self._labels)), pictures), self._maps.copies
        for sign, changed in ((1, wanted & ~self._counted), (-1, self._counted & ~wanted)):
            for some, features in self._maps.features(self._names, np.flatnonzero(changed), copies):
                # On a grid, float64 sums are exact: they do not depend on the order in which pictures came and went.
                gridded = np.rint(features * _GRID).astype(np.float64) / _GRID
                crops, plain = gridded.reshape(-1, gridded.shape[-1]), np.ascontiguousarray(gridded[:, 0])
                totals = gridded.sum(axis=1) + (_PLAIN_WEIGHT - 1) * plain
                squares = crops.T @ crops + (_PLAIN_WEIGHT - 1) * (plain.T @ plain)
                np.add.at(self._sums, self._plants[some], sign * totals)
                self._products += sign * (self._weight * squares + totals.T @ totals)
                self._picture_means[some] = totals / self._weight
        self._counted = wanted

    def fit(self, names: Sequence[str], pictures: Array) -> OutputLayer:
        """The layer that reads the maps `names`, learned from all copies of `pictures`."""
        self._count_only(pictures)
        columns = np.hstack([self._columns[name] for name in names]).ravel()
        sizes = np.bincount(self._plants[pictures], minlength=len(self._sums))
        plant_sums, counts = self._sums[:, columns] / self._weight, np.bincount(self._species_of_plant, sizes)
        sums = np.zeros((len(counts), len(columns)))
        np.add.at(sums, self._species_of_plant, plant_sums)
        means = sums / np.maximum(counts, 1)[:, None]
        # The scatter of crops about their species' mean, plus that of the pictures' own means.
        within = (self._products[np.ix_(columns, columns)] / self._weight**2 - 2 * sums.T @ means) / len(pictures)
        if len(seen := np.flatnonzero(self._known & (sizes > 0))):
            offsets = plant_sums[seen] / sizes[seen, None] - means[self._species_of_plant[seen]]
            offsets *= np.sqrt(np.minimum(1, sizes[seen, None] / _PICTURES_THAT_SHOW_A_PLANT))
            within += self._config.plant_weight * offsets.T @ offsets / len(seen)
        centre, prototypes = means.mean(axis=0), self._config.prototypes
        apart, spare = _directions(means - centre, _shrunk(within, len(pictures), self._config.isotropic_shrinkage))
        points = (means - centre) @ apart
        if prototypes > 1:
            points = np.stack(
                [
                    _prototypes((self._some_of(species, pictures)[:, columns] - centre) @ apart, mean, prototypes)
                    for species, mean in enumerate(points)
                ],
                axis=1,
            ).reshape(-1, apart.shape[1])
        if self._config.equal_lengths:
            points = _evened(points)
        projection = np.hstack([apart, spare])
        parts = (projection, -centre @ projection, points.T, -np.square(points).sum(axis=1) / 2)
        projection, offset, weights, bias = (np.ascontiguousarray(part, np.float32) for part in parts)
        return OutputLayer(projection, offset, weights, bias, prototypes=prototypes)

    def _some_of(self, species: int, pictures: Array) -> Array:
        """The mean features of a species' pictures, thinned out where clustering them all would take long."""
        own = np.sort(pictures[self._labels[pictures] == species])
        return np.asarray(self._picture_means[own[:: len(own) // _MOST_CLUSTERED + 1]])


def _shrunk(within: Array, pictures: int, isotropic: float | None) -> Array:
    """S."""
    variances = np.diag(within)
    if isotropic is None:
        share = _LEAST_SHRINKAGE + _SHRINKAGE_RANGE * len(within) / (len(within) + _FEATURES_A_PICTURE * pictures)
        target = variances + _VARIANCE_FLOOR * variances.mean()
    else:
        share, target = isotropic, np.full_like(variances, variances.mean())
    return np.asarray((1 - share) * within + np.diag(share * (target + 1e-8)))


def _evened(points: Array) -> Array:
    """Prototypes scaled towards their median length. In one or two directions, length is what tells them apart."""
    lengths = np.linalg.norm(points, axis=1, keepdims=True) + 1e-9
    return np.asarray(points * (np.median(lengths) / lengths) ** max(0, 1 - (2 / points.shape[1]) ** 2))


def _directions(means: Array, covariance: Array) -> list[Array]:
    """Two projections that whiten `covariance`: onto the span of the centred `means`, and onto spare directions."""
    root = linalg.cholesky(covariance, lower=True)
    whitened = linalg.solve_triangular(root, means.T, lower=True)
    apart = linalg.svd(whitened, full_matrices=False)[0][:, : min(len(means) - 1, _MOST_DIRECTIONS)]
    spare = np.random.default_rng(0).standard_normal((len(root), _SPARE_DIRECTIONS))
    projection = linalg.solve_triangular(root.T, linalg.qr(np.hstack([apart, spare]), mode="economic")[0])
    return np.hsplit(projection, [apart.shape[1]])


def _prototypes(pictures: Array, mean: Array, count: int) -> Array:
    """The centres of `count` clusters of a species' pictures. Its mean joins each, which steadies the small ones."""
    clusters = fcluster(ward(pictures), count, "maxclust") if len(pictures) > 1 else np.ones(len(pictures))
    centres = [np.vstack([mean, pictures[clusters == each]]).mean(axis=0) for each in np.unique(clusters)]
    return np.resize(centres or mean, (count, len(mean)))

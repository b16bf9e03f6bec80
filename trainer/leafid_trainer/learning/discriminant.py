"""Finds the space in which an output layer is fitted: linear discriminant analysis with shrinkage.

With W the covariance of the features within species,

    W = cov(crops) + cov(pictures' means) + w · cov(plants' means) + B,      each about the species' mean
    S = (1 - λ) · W + λ · diag(W),                                           or λ times the mean variance

features are whitened by S. A user's leaf differs from the training pictures most as one picture, or one plant, differs
from another, so those differences count more than those between copies. B is the same covariance in the shipped bank,
whose leaves lay on real backgrounds; it shows a small collection what to ignore.
"""

from collections.abc import Iterator, Sequence
from typing import Protocol

import numpy as np
from scipy import linalg

from leafid.learning.space import MOST_DIRECTIONS, SpeciesSpace, copy_weights, leading_directions, prototypes_of
from leafid_trainer.learning.task import Task
from leafid_trainer.networks.graph import Array
from leafid_trainer.options import DiscriminantConfig

# Directions in which the species do not differ, but other leaves do; and the pictures of its own that show them.
_SPARE_DIRECTIONS = 112
_OWN_VARIED = 128
# λ rises from the least, by up to the range, as pictures get few. It is halfway at 20 features for each picture.
_LEAST_SHRINKAGE, _SHRINKAGE_RANGE, _FEATURES_A_PICTURE = 0.01, 0.3, 20
# Added to each variance in the shrinkage target, as a share of their mean, so that a dead feature is not amplified.
_VARIANCE_FLOOR = 0.01
# A plant with fewer pictures has a noisy mean, and counts less.
_PICTURES_THAT_SHOW_A_PLANT = 5
# Features are rounded to multiples of one over this.
_GRID = 1024
_MOST_CLUSTERED = 200
# With so many pictures, the bank counts half. A large collection knows its own variation better.
_BANK_PICTURES = 200


class FeatureSource(Protocol):
    """Named maps for each copy of each picture."""

    @property
    def copies(self) -> int: ...

    def shape(self, name: str) -> tuple[int, ...]: ...

    def features(self, names: Sequence[str], pictures: Array, copies: int) -> Iterator[tuple[Array, Array]]:
        """A few pictures at a time, and their joined maps as pictures x copies x features."""


class Discriminants:
    """Running sums over the maps `names`, from which a space for any of those maps is solved at once."""

    def __init__(self, maps: FeatureSource, names: Sequence[str], task: Task, config: DiscriminantConfig) -> None:
        labels, plants, self._bank = task.labels, task.plants, task.bank
        self._maps, self._names, self._labels, self._config = maps, names, labels, config
        self._weight, self._extra = copy_weights(maps.copies).sum(), copy_weights(maps.copies)[0] - 1
        widths = [maps.shape(name)[-1] for name in names]
        columns = np.arange(sum(int(np.prod(maps.shape(name))) for name in names)).reshape(-1, sum(widths))
        self._columns = dict(zip(names, np.split(columns, np.cumsum(widths)[:-1], axis=1), strict=True))
        (self._species_of_plant, numbers), self._plants = np.unique([labels, plants], axis=1, return_inverse=True)
        self._plants, self._known = self._plants.ravel(), numbers >= 0
        self._counted = np.zeros(len(labels), bool)
        self._sums = np.zeros((len(numbers), columns.size))
        # Only its upper triangle is filled. In Fortran's order, BLAS adds to it in place.
        self._products = np.zeros((columns.size,) * 2, order="F")
        self._picture_means = np.zeros((len(labels), columns.size), np.float16)

    def _count_only(self, pictures: Array) -> None:
        wanted, copies = np.isin(np.arange(len(self._labels)), pictures), self._maps.copies
        for sign, changed in ((1, wanted & ~self._counted), (-1, self._counted & ~wanted)):
            for some, features in self._maps.features(self._names, np.flatnonzero(changed), copies):
                # On a grid, float64 sums are exact: they do not depend on the order in which pictures came and went.
                gridded = np.rint(features * _GRID).astype(np.float64) / _GRID
                crops, plain = gridded.reshape(-1, gridded.shape[-1]), np.ascontiguousarray(gridded[:, 0])
                totals = gridded.sum(axis=1) + self._extra * plain
                np.add.at(self._sums, self._plants[some], sign * totals)
                for weight, rows in ((self._weight, crops), (self._weight * self._extra, plain), (1, totals)):
                    self._products = linalg.blas.dsyrk(sign * weight, rows.T, 1, self._products, overwrite_c=True)
                self._picture_means[some] = totals / self._weight
        self._counted = wanted

    def space(self, names: Sequence[str], pictures: Array, shown: Array | None = None) -> SpeciesSpace:
        """The space of the maps `names`, from all copies of `pictures`. It also spans the features that are `shown`."""
        self._count_only(pictures)
        columns = np.hstack([self._columns[name] for name in names]).ravel()
        sizes = np.bincount(self._plants[pictures], minlength=len(self._sums))
        plant_sums, counts = self._sums[:, columns] / self._weight, np.bincount(self._species_of_plant, sizes)
        sums = np.zeros((len(counts), len(columns)))
        np.add.at(sums, self._species_of_plant, plant_sums)
        means = sums / np.maximum(counts, 1)[:, None]
        # The scatter of crops about their species' mean, plus that of the pictures' own means.
        half = self._products.T[np.ix_(columns, columns)]
        np.fill_diagonal(half, half.diagonal() / 2)
        within = ((half + half.T) / self._weight**2 - 2 * sums.T @ means) / len(pictures)
        if len(seen := np.flatnonzero(self._known & (sizes > 0))):
            offsets = plant_sums[seen] / sizes[seen, None] - means[self._species_of_plant[seen]]
            offsets *= np.sqrt(np.minimum(1, sizes[seen, None] / _PICTURES_THAT_SHOW_A_PLANT))
            within += self._config.plant_weight * offsets.T @ offsets / len(seen)
        centre, widths = means.mean(axis=0), {name: self._columns[name].size for name in names}
        if len(variation := self._bank.joined("variation", widths, np.zeros_like(centre))):
            within += variation.T @ variation / (1 + len(pictures) / _BANK_PICTURES)
        own = self._picture_means[np.sort(pictures)[:: len(pictures) // _OWN_VARIED + 1]][:, columns]
        varied = np.vstack([self._bank.joined("others", widths, centre), own]) - centre
        spanned = varied if shown is None else np.vstack([varied, shown[:: len(shown) // _OWN_VARIED + 1] - centre])
        covariance = _shrunk(within, len(pictures), self._config.isotropic_shrinkage)
        basis = _basis(means - centre, spanned, covariance).astype(np.float32)
        points = ((means - centre) @ basis).astype(np.float32)
        prototypes = [
            prototypes_of(
                (self._some_of(species, pictures)[:, columns] - centre) @ basis, mean, self._config.prototypes
            )
            for species, mean in enumerate(points)
        ]
        return SpeciesSpace(
            projection=basis,
            offset=(-centre @ basis).astype(np.float32),
            varied=(varied @ basis).astype(np.float32),
            means=points,
            prototypes=np.array(prototypes, np.float32),
            counts=counts.astype(np.int32),
            equal_lengths=self._config.equal_lengths,
            rivals=len(varied) - len(own) if len(means) < self._config.rivals_below else 0,
        )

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


def _basis(means: Array, varied: Array, covariance: Array) -> Array:
    """A projection that whitens `covariance`: onto the span of the centred `means`, then onto spare directions."""
    root = linalg.cholesky(covariance, lower=True, check_finite=False)
    means, varied = (
        linalg.solve_triangular(root, each.T, lower=True, check_finite=False).T for each in (means, varied)
    )
    apart = leading_directions(means, min(len(means) - 1, MOST_DIRECTIONS))
    spare = leading_directions(varied - varied @ apart @ apart.T, _SPARE_DIRECTIONS)
    return np.asarray(linalg.solve_triangular(root, np.hstack([apart, spare]), "T", lower=True, check_finite=False))

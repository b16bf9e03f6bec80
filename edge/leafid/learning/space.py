"""The species as points in a whitened space, from which an output layer follows in closed form.

The trainer finds the space, in which the pictures of a species vary equally in all directions. It is wider than the
species need, so that more can be placed in it later, on the device. A layer reads the directions in which the species
differ, and a few in which other leaves do: an out-of-distribution leaf stands out there, however few species there are.
A point e has the logit e · p - |p|² / 2 for a prototype p.
"""

import io
import zipfile
from dataclasses import dataclass, replace
from typing import Any, Self

import cv2
import numpy as np

from leafid.learning import Array
from leafid.learning.output_layer import OutputLayer, Stored

MOST_DIRECTIONS = 160
# Spare directions fill a layer up to so many. Beyond that they add only noise.
_WANTED_DIRECTIONS, _LEAST_SPARE = 30, 2
_COUNTER_PROTOTYPES = 24
# When a species gets more pictures, its earlier ones count as at most this many.
_MOST_REMEMBERED = 40
_PLAIN_WEIGHT = 3
_CLUSTERING_ROUNDS = 20


@dataclass(frozen=True)
class SpeciesSpace(Stored):
    projection: Array
    offset: Array
    """From features to points, and then to the probes that `OutputLayer` describes."""
    varied: Array
    """Points of many kinds of leaf."""
    means: Array
    prototypes: Array
    """As species x prototypes x directions."""
    counts: Array
    """Of each species' pictures."""
    equal_lengths: bool
    contrast: float = 1.0
    """The layer's sharpness times its prototypes' length, which stays the same when species are added."""
    unknown_below: float | None = None
    no_leaf_below: float | None = None
    most_allowance: float | None = None
    unknown: Array | None = None
    no_leaf: Array | None = None
    """Prototypes of the user's counter-examples."""
    things: Array | None = None
    probed: Array | None = None
    """The features of some things that are no leaves; and which features those are, and the "no leaf" probe reads."""
    leeway: Array | None = None
    """For each species, by how much its cosine may fall short. Some vary more, such as those placed here later."""
    rivals: int = 0
    """So many of the first `varied` points are of other species, and stand in for the rivals that few species lack."""
    mixed_sharpness: float = 1.0

    def to_bytes(self) -> bytes:
        """As `.npz`, with the large arrays in half precision. Unlike NumPy's own writer, it stores no time."""
        file = io.BytesIO()
        with zipfile.ZipFile(file, "w") as archive:
            for name, array in self.packed("space").items():
                with archive.open(zipfile.ZipInfo(f"{name}.npy"), "w") as member:
                    np.save(member, array.astype(np.float16) if array.ndim > 1 else array)
        return file.getvalue()

    @classmethod
    def from_bytes(cls, content: bytes) -> Self:
        return cls.unpacked("space", np.load(io.BytesIO(content)))

    def points(self, features: Array) -> Array:
        return np.asarray((features @ self.projection + self.offset)[..., : self.varied.shape[1]])

    def on_outputs(self) -> Self:
        """For features that are projected already, so that the long product is taken only once."""
        return replace(self, projection=np.eye(len(self.offset), dtype=np.float32))

    def only(self, species: Array) -> Self:
        """With these species, in this order."""
        each = {"means": self.means, "prototypes": self.prototypes, "counts": self.counts, "leeway": self.leeway}
        chosen: dict[str, Any] = {name: array[species] for name, array in each.items() if array is not None}
        return replace(self, **chosen)

    def with_pictures(self, points: Array, labels: Array) -> Self:
        """With more pictures, as one point each. Labels beyond the present species make new ones."""
        more = max(0, int(labels.max()) + 1 - len(self.counts))
        means, prototypes, counts = (
            np.concatenate([each, np.zeros((more, *each.shape[1:]), each.dtype)])
            for each in (self.means, self.prototypes, self.counts)
        )
        for species in np.unique(labels).tolist():
            new, looks = points[labels == species], prototypes.shape[1]
            earlier = min(counts[species], _MOST_REMEMBERED)
            remembered = np.resize(prototypes[species], (earlier, means.shape[1]))
            means[species] = (earlier * means[species] + new.sum(axis=0)) / (earlier + len(new))
            prototypes[species] = prototypes_of(np.vstack([remembered, new]), means[species], looks)
            counts[species] += len(new)
        leeway = None if self.leeway is None else np.pad(self.leeway, (0, more))
        return replace(self, means=means, prototypes=prototypes, counts=counts, leeway=leeway)

    def with_counter_examples(self, answer: str, points: Array) -> Self:
        """With pictures that are to be "unknown" or "no leaf"."""
        earlier = self.unknown if answer == "unknown" else self.no_leaf
        points = points if earlier is None else np.vstack([earlier, points])
        centres = np.stack([each.mean(axis=0) for each in _clusters(points, _COUNTER_PROTOTYPES)])
        return replace(self, unknown=centres) if answer == "unknown" else replace(self, no_leaf=centres)

    def layer(self) -> OutputLayer:
        # A single species has only other leaves to differ from.
        centre = (self.means if len(self.means) > 1 else self.varied).mean(axis=0)
        apart = leading_directions(self.means - centre, min(max(1, len(self.means) - 1), MOST_DIRECTIONS))
        counters = [each - centre for each in (self.unknown, self.no_leaf) if each is not None]
        spare_count = max(_LEAST_SPARE, _WANTED_DIRECTIONS - apart.shape[1])
        for points, count in ((self.varied - centre, spare_count), *((each, len(each) // 2) for each in counters)):
            apart = np.hstack([apart, leading_directions(points - points @ apart @ apart.T, count)])
        points = (self.prototypes.transpose(1, 0, 2).reshape(-1, len(centre)) - centre) @ apart
        lengths = np.linalg.norm(points, axis=1, keepdims=True) + 1e-9
        if self.equal_lengths:
            points *= np.median(lengths) / lengths

        def unit_columns(counter: Array | None) -> Array | None:
            columns = None if counter is None else ((counter - centre) @ apart).T
            return None if columns is None else _single(columns / (np.linalg.norm(columns, axis=0) + 1e-9))

        width, squares = len(centre), np.square(points).sum(axis=1)
        return OutputLayer(
            projection=_single(np.hstack([self.projection[:, :width] @ apart, self.projection[:, width:]])),
            offset=_single(np.append((self.offset[:width] - centre) @ apart, self.offset[width:])),
            weights=_single(points.T),
            bias=_single(-squares / 2),
            sharpness=self.contrast / float(np.sqrt(squares.mean()) + 1e-9),
            unknown_below=self.unknown_below,
            no_leaf_below=self.no_leaf_below,
            prototypes=self.prototypes.shape[1],
            most_allowance=self.most_allowance,
            unknown_weights=unit_columns(self.unknown),
            no_leaf_weights=unit_columns(self.no_leaf),
            leeway=self.leeway,
            rival_weights=unit_columns(self.varied[: self.rivals] if self.rivals else None),
            mixed_sharpness=self.mixed_sharpness,
        )


def _single(array: Array) -> Array:
    return np.ascontiguousarray(array, np.float32)


def copy_weights(copies: int) -> Array:
    """How much each copy of a picture counts. The first is the picture as it is."""
    return np.array([_PLAIN_WEIGHT, *[1] * (copies - 1)])


def leading_directions(points: Array, count: int) -> Array:
    """Up to `count` orthonormal columns along which the rows reach furthest."""
    points, few = points.astype(np.float64), len(points) < points.shape[1]
    squares, vectors = np.linalg.eigh(points @ points.T if few else points.T @ points)
    kept = np.flatnonzero(squares > 1e-7 * max(squares[-1], 1.0))[::-1][:count]
    return np.asarray(points.T @ vectors[:, kept] / np.sqrt(squares[kept]) if few else vectors[:, kept])


def _clusters(points: Array, count: int) -> list[Array]:
    """By k-means, from equal slices along the points' main direction, so that no chance is involved."""
    if len(points) <= count:
        return list(points[:, None])
    along = (points @ leading_directions(points - points.mean(axis=0), 1)).sum(axis=1)
    start = (along.argsort(kind="stable").argsort() * count // len(points)).astype(np.int32)[:, None]
    rounds = (cv2.TERM_CRITERIA_MAX_ITER, _CLUSTERING_ROUNDS, 0)
    labels = cv2.kmeans(_single(points), count, start, rounds, 1, cv2.KMEANS_USE_INITIAL_LABELS)[1].ravel()
    return [points[labels == each] for each in np.unique(labels)]


def prototypes_of(pictures: Array, mean: Array, count: int) -> Array:
    """The centres of `count` clusters of a species' pictures. Its mean joins each, which steadies the small ones."""
    centres = [np.vstack([mean, each]).mean(axis=0) for each in _clusters(pictures, count)] if count > 1 else []
    return np.resize(centres or mean, (count, len(mean)))

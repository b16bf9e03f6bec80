"""Finds copies of one picture, resized or saved again."""

import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components
from scipy.spatial import KDTree

from leafid.inputs.frames import Pixels
from leafid_trainer.networks.graph import Array

_NEIGHBOURS = 8
# Grey levels by which the fingerprints of two copies may differ: in any quarter of a side, and in any one cell.
_COARSE_TOLERANCE = 2.5
_FINE_TOLERANCE = 12


def linked(count: int, first: Array, second: Array) -> Array:
    """A number for each of `count` items, shared by all that the pairs link."""
    links = coo_array((np.ones(len(first)), (first, second)), shape=(count, count))
    return np.asarray(connected_components(links, directed=False)[1])


def copy_sets(fingerprints: Pixels) -> Array:
    """A number for each picture, shared by its copies."""
    prints, print_of = np.unique(fingerprints, axis=0, return_inverse=True)
    cell = prints.shape[1] // 4
    coarse = prints.reshape(-1, 4, cell, 4, cell).mean(axis=(2, 4)).reshape(len(prints), -1)
    _, near = KDTree(coarse).query(coarse, _NEIGHBOURS, p=np.inf, distance_upper_bound=_COARSE_TOLERANCE)
    first, column = np.nonzero(near < len(prints))
    second = near[first, column]
    same = np.abs(prints[first].astype(np.int16) - prints[second]).max(axis=(1, 2)) <= _FINE_TOLERANCE
    return np.asarray(linked(len(prints), first[same], second[same])[print_of.ravel()])

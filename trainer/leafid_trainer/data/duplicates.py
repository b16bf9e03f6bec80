"""Sorts pictures into sets of copies."""

import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from leafid.inputs.duplicates import copy_pairs
from leafid.inputs.frames import Pixels
from leafid_trainer.networks.graph import Array


def linked(count: int, first: Array, second: Array) -> Array:
    """A number for each of `count` items, shared by all that the pairs link."""
    links = coo_array((np.ones(len(first)), (first, second)), shape=(count, count))
    return np.asarray(connected_components(links, directed=False)[1])


def copy_sets(fingerprints: Pixels) -> Array:
    """A number for each picture, shared by its copies."""
    prints, print_of = np.unique(fingerprints, axis=0, return_inverse=True)
    return np.asarray(linked(len(prints), *copy_pairs(prints, prints))[print_of.ravel()])

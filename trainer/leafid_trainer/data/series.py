"""Guesses which pictures show one plant, where the user gave no groups. Such a series never lies across a split.

Two pictures of a species are linked if they were taken in one sitting, or if they look more alike than chance
explains. Pictures of different species show what chance gives.
"""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy.cluster.hierarchy import fcluster, ward

from leafid_trainer.data.duplicates import linked
from leafid_trainer.data.store import Entry
from leafid_trainer.networks.graph import Array

# Pictures are compared within runs of so many files, and with so many of other species.
_MOST_COMPARED = 1500
# The links that chance may give each picture. Near one, they would chain a whole species together, and leave only its
# oddest pictures to validate.
_CHANCE_LINKS = 0.25


@dataclass(frozen=True)
class Linking:
    closeness: float
    """Pictures are linked below this quantile of the distances from each to its nearest of another species."""
    largest_share: float
    """A series with more of its species' pictures is divided, so that some are left to learn from."""
    seconds: float
    """The longest pause within a sitting."""


# Shots of one living plant differ more than those of one picked leaf, and its neighbours share its light and soil.
# Leaves on a sheet look alike from any tree.
FOLIAGE, PICKED_LEAVES, BY_TIME_ALONE = Linking(0.85, 0.8, 1800), Linking(0.25, 0.5, 60), Linking(0, 0.25, 60)


def with_series(entries: Sequence[Entry], looks: dict[int, Array], linking: Linking) -> list[Entry]:
    """The entries, each with a series if it had neither that nor a group. `looks` has the features of some."""
    points = np.zeros((len(entries), len(next(iter(looks.values()), ()))), np.float32)
    seen = np.isin(np.arange(len(entries)), list(looks))
    if looks:
        points[list(looks)] = _directions(np.stack(list(looks.values())))
    reach = _reach(points[seen], np.array([entry.label for entry in entries])[seen], linking.closeness)
    times = np.array([entry.taken for entry in entries], float)
    by_species, found = defaultdict(list), list(entries)
    for index, entry in enumerate(entries):
        if not (entry.group or entry.series):
            by_species[entry.label].append(index)
    for members in by_species.values():
        for some in np.array_split(members, len(members) // _MOST_COMPARED + 1):
            alike = (
                (1 - points[some] @ points[some].T < reach(max(1, int(seen[some].sum()))))
                & seen[some]
                & seen[some, None]
            )
            numbers = linked(len(some), *np.nonzero(alike | (abs(times[some] - times[some, None]) <= linking.seconds)))
            for number in np.unique(numbers):
                whole = some[numbers == number]
                places = points if seen[whole].all() else np.nan_to_num(times)[:, None]
                for part in _divided(whole, places, linking.largest_share * len(members)):
                    for index in part.tolist():
                        found[index] = replace(entries[index], series=entries[part[0]].key)
    return found


def _directions(features: Array) -> Array:
    standard = (features - features.mean(axis=0)) / (features.std(axis=0) + 0.1 * features.std(axis=0).mean() + 1e-9)
    return np.asarray(standard / (np.linalg.norm(standard, axis=1, keepdims=True) + 1e-9))


def _reach(points: Array, labels: Array, closeness: float) -> Callable[[int], float]:
    """The distance below which to link, for a species with some number of compared pictures."""
    points, labels = (each[:: len(labels) // _MOST_COMPARED + 1] for each in (points, labels))
    if len(set(labels)) < 2:
        return lambda _: 0.0
    distances, unrelated = 1 - points @ points.T, labels != labels[:, None]
    usual = np.quantile(np.where(unrelated, distances, 2).min(axis=1), closeness)
    by_chance = np.sort(distances[unrelated])
    return lambda pictures: float(min(usual, by_chance[int(len(by_chance) * _CHANCE_LINKS / pictures)]))


def _divided(members: Array, places: Array, most: float) -> Iterator[Array]:
    """In two where they differ most, by Ward's method, until each part is small enough."""
    if len(members) <= max(1, most):
        yield members
        return
    first = fcluster(ward(places[members]), 2, "maxclust") == 1
    first = np.arange(len(members)) < len(members) // 2 if first.all() else first
    for part in (members[first], members[~first]):
        yield from _divided(part, places, most)

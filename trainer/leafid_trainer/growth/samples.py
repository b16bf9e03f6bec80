"""Which training pictures are in use: the sets A of Algorithm 2."""

from collections import Counter
from collections.abc import Sequence

import numpy as np

from leafid_trainer.networks.graph import Array

_LEAST_ADDED = 4
_ADDED_SHARE = 0.25


class Samples:
    def __init__(self, labels: Array, training: Array, used: Array) -> None:
        """`labels` has a species number for each picture; `training` and `used` say yes or no for each."""
        self._labels, self._training, self.used = labels, training, used

    @classmethod
    def starting_with(cls, count: int, labels: Array, training: Array, groups: Sequence[str], seed: int) -> "Samples":
        """Up to `count` pictures of each species, taken from its plants in turn."""
        seen: Counter[tuple[int, str]] = Counter()
        turns = {}
        for picture in np.random.default_rng(seed).permutation(np.flatnonzero(training)).tolist():
            seen[labels[picture], groups[picture]] += 1
            turns[picture] = seen[labels[picture], groups[picture]]
        used, taken = np.zeros(len(labels), bool), np.zeros(labels.max() + 1, int)
        for picture in sorted(turns, key=turns.__getitem__):
            used[picture] = taken[labels[picture]] < count
            taken[labels[picture]] += 1
        return cls(labels, training, used)

    @property
    def in_use(self) -> Array:
        return np.flatnonzero(self.used)

    @property
    def training(self) -> Array:
        """All that may be used."""
        return np.flatnonzero(self._training)

    @property
    def reserve(self) -> Array:
        return np.flatnonzero(self._training & ~self.used)

    def class_errors(self, pictures: Array, mistakes: Array) -> Array:
        """Each species' mean of `mistakes` over `pictures`; 0 where it has none of them."""
        labels, count = self._labels[pictures], self._labels.max() + 1
        return np.bincount(labels, mistakes, count) / np.maximum(np.bincount(labels, minlength=count), 1)

    def add(self, species: int, reserve: Array, mistakes: Array) -> None:
        """Take a few more pictures of a species into use, the most misnamed first."""
        own = self._labels[reserve] == species
        count = max(_LEAST_ADDED, round(_ADDED_SHARE * np.count_nonzero(self.used & (self._labels == species))))
        self.used[reserve[own][np.argsort(-mistakes[own], kind="stable")[:count]]] = True

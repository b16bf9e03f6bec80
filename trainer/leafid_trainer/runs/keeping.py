"""Chooses the pictures that a run keeps, for conversion, the report and `trainer add`."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from leafid.model.file import OTHER_LABELS
from leafid_trainer.data.store import Packed, Store
from leafid_trainer.runs.records import PictureRecord, Role

KEPT_PICTURES = 100
"""The most of one species, and of one kind of counter-example."""
_KEPT_DOUBTS = 10
# A run keeps one unused picture for so many of each other role.
_UNUSED_EVERY = 4
_STORED_SPLIT: dict[Role, str] = {"validation": "val", "training": "train", "unused": ""}


def kept_pictures(store: Store, pictures: Sequence[PictureRecord], seed: int) -> Iterator[Packed]:
    """The labelled ones with their role as their split, then the counter-examples."""
    for index in _of_each_species(pictures, seed):
        entry, files = store.packed(index)
        yield replace(entry, split=_STORED_SPLIT[pictures[index]["role"]]), files
    for answer in OTHER_LABELS:
        own = [index for index, entry in enumerate(store.entries) if entry.answer == answer]
        yield from map(store.packed, sorted(np.random.default_rng(seed).permutation(own)[:KEPT_PICTURES].tolist()))


def _of_each_species(pictures: Sequence[PictureRecord], seed: int) -> list[int]:
    """Its worst doubts for the report, then each role and plant in turn."""
    by_species: dict[str, list[tuple[float, int]]] = defaultdict(list)
    turns: Counter[tuple[str, ...]] = Counter()
    doubted = sorted(
        (i for i, each in enumerate(pictures) if each["guess"] != each["label"]), key=lambda i: -pictures[i]["score"]
    )
    first = set()
    for index in doubted:
        turns[pictures[index]["label"],] += 1
        if turns[pictures[index]["label"],] <= _KEPT_DOUBTS:
            first.add(index)
    for index in np.random.default_rng(seed).permutation(len(pictures)).tolist():
        label, role, group = pictures[index]["label"], pictures[index]["role"], pictures[index]["group"]
        turns[label, role, group] += 1
        # Validation pictures are taken blind, since conversion scores its files on them.
        favoured = index in first and role != "validation"
        by_species[label].append(
            (0 if favoured else turns[label, role, group] * (_UNUSED_EVERY if role == "unused" else 1), index)
        )
    return sorted(index for ranked in by_species.values() for _, index in sorted(ranked)[:KEPT_PICTURES])

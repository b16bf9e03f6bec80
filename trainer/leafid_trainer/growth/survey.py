"""Looks at a collection before growth: which pictures belong together, and what lies behind their leaves."""

from collections import Counter
from collections.abc import Sequence

import numpy as np

from leafid.learning.backgrounds import rim_colours, told_by_background
from leafid.parallel import in_parallel
from leafid_trainer.architectures.base import Architecture
from leafid_trainer.data.examples import Examples
from leafid_trainer.data.series import BY_TIME_ALONE, FOLIAGE, PICKED_LEAVES, with_series
from leafid_trainer.data.store import Entry
from leafid_trainer.learning.feature_cache import FeatureCache
from leafid_trainer.networks.graph import Array, all_nodes, outputs
from leafid_trainer.progress import Progress

_SAMPLED_PICTURES = 300
# A share of the pictures that stands for the collection.
MOSTLY = 0.75
_RIMS_A_SPECIES, _MOST_RIMS = 30, 3000


def boxed_share(examples: Examples, pictures: Sequence[int] | Array) -> float:
    some = pictures[:: len(pictures) // _SAMPLED_PICTURES + 1]
    return float(np.mean([box is not None for box in in_parallel(examples.box, some)]))


def shows_single_leaves(examples: Examples, pictures: Sequence[int] | Array) -> bool:
    return boxed_share(examples, pictures) > MOSTLY


def find_series(examples: Examples, count: int, architecture: Architecture, progress: Progress) -> None:
    """Give the first `count` pictures in the store their series. Those of a species with `val` rows need none."""
    store, branches = examples.store, architecture.quick_view()
    entries = store.entries[:count]
    settled = {entry.label for entry in entries if entry.split == "val" and not entry.series}
    open_to_guess = [index for index, entry in enumerate(entries) if entry.label not in settled and not entry.group]
    photos = [index for index in open_to_guess if not store.has_mask(index)]
    # A few masks among many photos are of leaves against the sky or a wall.
    photos = open_to_guess if len(photos) > MOSTLY * len(open_to_guess) else photos
    looks, linking = dict[int, Array](), BY_TIME_ALONE
    if branches and examples.cropping.locator and any(not entries[index].series for index in photos):
        cache, names = FeatureCache(examples, 1, progress), outputs(branches)
        cache.add(all_nodes(branches), names)
        for some, features in cache.features(names, np.array(photos), 1):
            looks |= dict(zip(some.tolist(), features[:, 0], strict=True))
        linking = PICKED_LEAVES if shows_single_leaves(examples, open_to_guess) else FOLIAGE
    found = with_series(entries, looks, linking)
    for index in open_to_guess:
        store.entries[index] = found[index]


def species_told_by_background(examples: Examples, entries: Sequence[Entry]) -> list[str]:
    """Among living plants the background is the plant itself, so only single leaves are looked at."""
    if examples.cropping.locator is None or not shows_single_leaves(examples, range(len(entries))):
        return []
    counts = Counter(entry.label for entry in entries)
    wanted = np.clip(_MOST_RIMS // len(counts), 2, _RIMS_A_SPECIES)
    by_label = np.argsort([entry.label for entry in entries], kind="stable").tolist()
    chosen = [index for place, index in enumerate(by_label) if place % -(-counts[entries[index].label] // wanted) == 0]
    rims = in_parallel(lambda index: rim_colours(examples.store.read(index)[0]), chosen)
    return told_by_background(list(rims), [entries[index].label for index in chosen])

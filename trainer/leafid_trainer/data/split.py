"""Sets validation pictures aside, so that no plant and no copy lies on both sides."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from leafid_trainer.data.duplicates import linked
from leafid_trainer.data.store import Entry
from leafid_trainer.networks.graph import Array

VALIDATION_SHARE = 0.2
# More would make the estimate little better, and take pictures from back-propagation.
_MOST_VALIDATION_PICTURES = 3000


@dataclass(frozen=True)
class Split:
    validation: Array
    """Whether each picture is set aside."""
    single_group: list[str]
    """Species whose pictures all show one plant. They are split by picture, which flatters them."""
    conflicts: list[list[int]]
    """Copies of one picture under several labels. They are never validation pictures."""

    def judged(self, entries: Sequence[Entry]) -> Array:
        """The validation pictures behind the headline estimate and the growth decisions."""
        flattered = set(self.single_group)
        fair = self.validation & np.array([entry.label not in flattered for entry in entries])
        return np.flatnonzero(fair if fair.any() else self.validation)


def _members(keys: Sequence[object] | Array) -> dict[object, list[int]]:
    members = defaultdict(list)
    for index, key in enumerate(keys):
        members[key].append(index)
    return members


def make_split(entries: Sequence[Entry], copies: Array, seed: int) -> Split:
    """Split by `group` and by copies. Rows marked `val` stay so, and their species need no others."""
    labels = [entry.label for entry in entries]
    by_species, by_copy = _members(labels), _members(copies)
    conflicts = [members for members in by_copy.values() if len({labels[index] for index in members}) > 1]
    single_group = sorted(
        str(label)
        for label, members in by_species.items()
        if len({entries[index].group for index in members}) == 1 and entries[members[0]].group
    )
    flagged = set(single_group)
    by_group = _members([entry.group if entry.label not in flagged else "" for entry in entries])
    by_group.pop("", None)
    pairs = np.array([(members[0], index) for members in (*by_copy.values(), *by_group.values()) for index in members])
    unit_of = linked(len(entries), pairs[:, 0], pairs[:, 1])
    units = _members(unit_of)

    marks = np.array([entry.split for entry in entries])
    validation = np.isin(unit_of, unit_of[marks == "val"]) & (marks != "train")
    settled = {labels[index] for index in np.flatnonzero(validation)}
    in_training = Counter(label for label, aside in zip(labels, validation, strict=True) if not aside)
    barred = {unit_of[index] for members in conflicts for index in members}
    barred |= {unit_of[index] for index, label in enumerate(labels) if label in settled}
    share = min(VALIDATION_SHARE, _MOST_VALIDATION_PICTURES / len(entries))
    random = np.random.default_rng(seed)
    for label in sorted(set(labels) - settled):
        members = by_species[label]
        sizes = Counter(unit for unit in unit_of[members] if unit not in barred)
        wanted = max(1, round(share * len(members)))
        shuffled = random.permutation(list(sizes)).tolist()
        # Whole plants that fit the share come first; failing those, the smallest plant serves.
        for unit in sorted(shuffled, key=lambda unit: max(sizes[unit], 1.5 * wanted)):
            aside = len(members) - in_training[label]
            taken = Counter(labels[index] for index in units[unit])
            if aside and (aside >= wanted or aside + sizes[unit] > 1.5 * wanted):
                continue
            if all(2 * (in_training[name] - count) >= len(by_species[name]) for name, count in taken.items()):
                validation[units[unit]] = True
                in_training.subtract(taken)
                barred.add(unit)
    return Split(validation, single_group, conflicts)

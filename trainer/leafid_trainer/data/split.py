"""Sets validation pictures aside, so that no plant and no copy lies on both sides."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np

from leafid_trainer.data.duplicates import linked
from leafid_trainer.data.store import Entry
from leafid_trainer.networks.graph import Array

VALIDATION_SHARE = 0.2
# More would make the estimate little better, and take pictures from back-propagation.
_MOST_VALIDATION_PICTURES = 3000
# A whole plant may exceed a species' share by this factor.
_LEEWAY = 1.5
_FOLDS = 5


@dataclass(frozen=True)
class Split:
    validation: Array
    """Whether each picture is set aside."""
    scored: Array
    """Whether it counts for the estimate and for growth decisions."""
    leaked: Array
    """Whether it is set aside although a copy of it, or another picture of its plant, is not."""
    single_group: list[str]
    """Species whose pictures all show one plant. They are split by picture, which flatters them."""
    conflicts: list[list[int]]
    """Copies of one picture under several labels. They are never chosen for validation."""
    units: Array
    """A number for each picture, shared by all that must stay on one side."""
    folds: Array
    """The same for cross-validation, which leaves out one fold at a time."""
    fair: Array
    """Whether it counts for an estimate by cross-validation."""
    given: bool
    """Whether the user chose validation pictures."""

    def trials(self, labels: Array, known: Array) -> list[tuple[Array, Array]]:
        """For each fold, those of the `known` pictures to learn, and the pictures to try. No species goes unlearned."""
        trials = []
        for fold in np.unique(self.folds):
            tried = np.flatnonzero(self.folds == fold)
            tried = tried[np.isin(labels[tried], labels[np.setdiff1d(known, tried)])]
            trials.append((np.setdiff1d(known, tried), tried))
        return [(learned, tried) for learned, tried in trials if len(tried)]


def fairest(validation: Array, flattered: Array) -> Array:
    """The validation pictures that are not flattered; all of them, where each one is."""
    fair = validation & ~flattered
    return np.asarray(fair if fair.any() else validation)


def _members(keys: Iterable[object]) -> dict[object, list[int]]:
    members = defaultdict(list)
    for index, key in enumerate(keys):
        members[key].append(index)
    return members


def make_split(entries: Sequence[Entry], copies: Array, seed: int, inherited: int = 0) -> Split:
    """Split by plant and by copies. Rows marked `val` stay so, and their species need no others.

    The first `inherited` entries come from an earlier run. What that learned never validates, and what it set aside
    stays so, unless the new pictures allow a fair split where it was not.
    """
    labels, marks = np.array([entry.label for entry in entries]), np.array([entry.split for entry in entries])
    by_species, by_copy = _members(labels.tolist()), _members(copies)
    conflicts = [members for members in by_copy.values() if len(set(labels[members])) > 1]
    single_group = sorted(
        str(label)
        for label, members in by_species.items()
        if len({entries[index].group for index in members}) == 1 and entries[members[0]].group
    )
    alone = np.isin(labels, single_group)
    names = [entry.group or entry.series for entry in entries]
    plants = _members((labels[i], name) if name and not alone[i] else i for i, name in enumerate(names))
    pairs = np.array([(members[0], index) for members in (*by_copy.values(), *plants.values()) for index in members])
    # A unit is what must stay on one side.
    unit_of = linked(len(entries), pairs[:, 0], pairs[:, 1])

    validation, is_old = marks == "val", np.arange(len(entries)) < inherited
    along = np.isin(unit_of, unit_of[validation]) & (marks != "train")
    for members in by_species.values():
        if 2 * along[members].sum() <= len(members):
            validation[members] = along[members]
    released = validation & is_old & _leaked(validation, unit_of)
    validation &= ~np.isin(unit_of, unit_of[released]) | (~is_old & (marks == "val"))
    barred = {*unit_of[is_old & (marks == "train")], *(unit_of[members[0]] for members in conflicts)}
    _choose_units(validation, labels, unit_of, barred, np.random.default_rng(seed))
    validation |= released & ~np.isin(labels, labels[validation])
    leaked = _leaked(validation, unit_of)
    scored, folds = fairest(validation, alone | leaked), _folds(labels, unit_of, np.random.default_rng(seed))
    fair, given = fairest(np.ones(len(entries), bool), alone), bool(np.any(~is_old & (marks == "val")))
    return Split(validation, scored, leaked, single_group, conflicts, unit_of, folds, fair, given)


def _folds(labels: Array, unit_of: Array, random: np.random.Generator) -> Array:
    """Each unit, largest first, goes to the fold that has least of its species."""
    units, folds = list(_members(unit_of).values()), np.zeros(len(labels), int)
    dealt: Counter[tuple[str, int]] = Counter()
    for members in sorted((units[index] for index in random.permutation(len(units))), key=len, reverse=True):
        label = str(labels[members[0]])
        folds[members] = fold = min((dealt[label, each], dealt["", each], each) for each in range(_FOLDS))[2]
        dealt.update({(label, fold): len(members), ("", fold): len(members)})
    return folds


def _leaked(validation: Array, unit_of: Array) -> Array:
    return np.asarray(validation & np.isin(unit_of, unit_of[~validation]))


def _choose_units(
    validation: Array, labels: Array, unit_of: Array, barred: set[int], random: np.random.Generator
) -> None:
    """Add whole units to `validation` for each species that has none there. Half of a species always trains."""
    by_species, units, settled = _members(labels.tolist()), _members(unit_of), np.isin(labels, labels[validation])
    in_training, barred = Counter(labels[~validation].tolist()), barred | set(unit_of[settled])
    share = min(VALIDATION_SHARE, _MOST_VALIDATION_PICTURES / len(labels))
    for label in sorted(set(labels[~settled].tolist())):
        members = by_species[label]
        sizes = Counter(unit for unit in unit_of[members] if unit not in barred)
        wanted = max(1, round(share * len(members)))
        shuffled = random.permutation(list(sizes)).tolist()
        # Whole plants that fit the share come first. The smallest other serves where it misses by a smaller factor.
        for unit in sorted(shuffled, key=lambda unit: max(sizes[unit], _LEEWAY * wanted)):
            aside = len(members) - in_training[label]
            taken = Counter(labels[units[unit]].tolist())
            with_it = aside + sizes[unit]
            if aside >= wanted or (with_it > _LEEWAY * wanted and aside * with_it >= wanted**2):
                continue
            if all(2 * (in_training[name] - count) >= len(by_species[name]) for name, count in taken.items()):
                validation[units[unit]] = True
                in_training.subtract(taken)
                barred.add(unit)

"""Places more pictures in a finished space, and checks the result by leaving each leaf out in turn."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from leafid.augment.copies import VALIDATION_COPIES
from leafid.learning import Array
from leafid.learning.refusal import MOST_LEEWAY, adapted_probe, left_out_similarities, share_refused, unknown_threshold
from leafid.learning.space import SpeciesSpace
from leafid.model.file import OTHER_LABELS

_FOLDS = 5
# The "no leaf" probe is fitted on only where a new picture comes this near to its threshold, in log odds.
_SAFE_LEAD = 2.0


@dataclass(frozen=True)
class View:
    """What one stage sees in a picture."""

    point: Array
    """Where its copies lie in the space, on average."""
    features: Array
    """Of its first copies."""

    @classmethod
    def of(cls, features: Array, space: SpeciesSpace) -> "View":
        return cls(space.points(features).mean(axis=0), features[:VALIDATION_COPIES].copy())


@dataclass(frozen=True)
class Lesson:
    """Each array has an entry for each picture."""

    labels: Array
    """The species' number; -1 for a counter-example."""
    answers: Array
    groups: Array
    afresh: bool
    """Whether the space's own species are forgotten."""

    def folds(self) -> Array:
        """-1 for a picture that cannot be left out. A species with one group is divided by picture."""
        folds = np.full(len(self.labels), -1)
        for species in np.unique(self.labels[self.labels >= 0]):
            own = np.flatnonzero(self.labels == species)
            units = np.unique([self.groups[n] or f"/{n}" for n in own], return_inverse=True)[1]
            if len(own) > 1:
                folds[own] = (units if units.any() else np.arange(len(own))) % _FOLDS
        return folds


@dataclass(frozen=True)
class Outcome:
    space: SpeciesSpace
    right: dict[int, bool]
    named: dict[int, bool]
    """For each picture that was left out: whether its species ranked first, and whether it was not refused either."""
    refuses_others: float | None

    @property
    def top1(self) -> float | None:
        return sum(self.right.values()) / len(self.right) if self.right else None


def learn(space: SpeciesSpace, lesson: Lesson, views: Sequence[View]) -> Outcome:
    points, features = np.stack([view.point for view in views]), np.stack([view.features for view in views])
    labels, leaves, folds = lesson.labels, lesson.labels >= 0, lesson.folds()
    if lesson.afresh:
        space = replace(space.only(np.arange(0)), unknown=None, no_leaf=None, leeway=None)
    for answer in OTHER_LABELS:
        if (shown := ~leaves & (lesson.answers == answer)).any():
            space = space.with_counter_examples(answer, space.points(features[shown, 0]))
    if not leaves.any():
        return Outcome(space, {}, {}, None)
    space = _passing(space, features[leaves])

    tried, outputs = np.flatnonzero(folds >= 0), features @ space.projection
    guesses, known, left_out = labels.copy(), np.zeros(outputs.shape[:2]), [np.zeros(0)]
    for fold in np.unique(folds[tried]):
        out = folds == fold
        trial = space.with_pictures(points[leaves & ~out], labels[leaves & ~out]).on_outputs()
        logits, known[out] = trial.layer().predict(outputs[out])
        guesses[out] = logits[:, 0].argmax(axis=1)
        left_out += [left_out_similarities(trial, outputs[out, 0], labels[out])] if lesson.afresh else []
    space, refuses = space.with_pictures(points[leaves], labels[leaves]), None
    if lesson.afresh and space.unknown_below is not None and len(tried):
        others, threshold = np.concatenate(left_out), unknown_threshold(known[tried])
        refuses = share_refused(others if len(others) else _varied_similarities(space), threshold, len(space.counts))
        space = replace(space, unknown_below=threshold)
    elif space.unknown_below is not None:
        earlier = np.zeros(len(space.counts), np.float32) if space.leeway is None else space.leeway
        leeway = earlier.copy()
        for species in np.unique(labels[leaves]):
            own = known[tried[labels[tried] == species]]
            shortfall = space.unknown_below - unknown_threshold(own) if len(own) else MOST_LEEWAY
            leeway[species] = min(MOST_LEEWAY, earlier[species] + max(0.0, shortfall))
        space, known = replace(space, leeway=leeway), known + (leeway - earlier)[labels, None]
    right = (guesses == labels)[tried]
    named = right & (known[tried, 0] >= (-1 if space.unknown_below is None else space.unknown_below))
    ranked, accepted = (dict(zip(tried.tolist(), each.tolist(), strict=True)) for each in (right, named))
    return Outcome(space, ranked, accepted, refuses)


def _varied_similarities(space: SpeciesSpace) -> Array:
    """Of the leaves of other species that the space carries."""
    probes = len(space.offset) - space.varied.shape[1]
    return space.on_outputs().layer().predict(np.pad(space.varied, ((0, 0), (0, probes))) - space.offset)[1]


def _passing(space: SpeciesSpace, features: Array) -> SpeciesSpace:
    """With a "no leaf" probe that lets these leaves through."""
    if space.things is None or space.probed is None or space.no_leaf_below is None:
        return space
    probe, read = np.append(space.projection[space.probed, -1], space.offset[-1]), features[..., space.probed]
    if (read[:, 0] @ probe[:-1] + probe[-1]).min() > space.no_leaf_below + _SAFE_LEAD:
        return space
    probe = adapted_probe(probe, read.reshape(-1, read.shape[-1]), space.things)
    projection = space.projection.copy()
    projection[space.probed, -1] = probe[:-1]
    return replace(space, projection=projection, offset=np.append(space.offset[:-1], probe[-1]))

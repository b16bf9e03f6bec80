"""The figures of `leafid eval`, from labelled pictures and their results."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from statistics import fmean
from typing import TypedDict

import numpy as np

from leafid.inputs.row import Row
from leafid.learning.metrics import interval_over_plants
from leafid.model.identifier import joint_output
from leafid.model.result import Result

_CALIBRATION_BINS = 10
_MIN_SCORES = (0.0, 0.25, 0.5, 0.7, 0.8, 0.9, 0.95, 0.99)
Scored = Sequence[tuple[Row, Result]]


class Figures(TypedDict):
    """Shares from 0 to 1; None where no picture counts."""

    pictures: int
    top1: float | None
    top1_interval: tuple[float, float] | None
    top5: float | None
    top1_over_groups: float | None
    top1_together: float | None
    """Of the groups, where each gets one answer from all its pictures."""
    rejected: float | None
    no_leaf: float | None
    right_when_named: float | None
    calibration_error: float | None


class OtherSpecies(TypedDict):
    pictures: int
    rejected: float | None
    labels: list[str]


class Confusion(TypedDict):
    label: str
    taken_for: str
    pictures: int


class Strictness(TypedDict):
    """What one `--min-score` would give."""

    min_score: float
    answered: float | None
    right_when_named: float | None
    others_rejected: float | None


class Evaluation(Figures):
    """The JSON of `leafid eval`."""

    by_kind: dict[str, Figures]
    by_species: dict[str, Figures]
    confusions: list[Confusion]
    strictness: list[Strictness]
    other_species: OtherSpecies
    exits: dict[str, float]
    """By branch count, the share of all pictures that the rung answered."""
    unreadable: int
    copies_of_training: int


def summary(scored: Scored, species: set[str], unreadable: int) -> Evaluation:
    learned = [pair for pair in scored if pair[0].label in species]
    others = [pair for pair in scored if pair[0].label not in species]
    exits = Counter(result.branches for _, result in scored)
    mistakes = Counter((row.label, result.candidates[0].label) for row, result in learned if not _right(row, result))
    return {
        **_figures(learned),
        "by_kind": _figures_by("kind", learned),
        "by_species": _figures_by("label", learned),
        "confusions": [{"label": a, "taken_for": b, "pictures": count} for (a, b), count in mistakes.most_common()],
        "strictness": [_at(min_score, learned, others) for min_score in _MIN_SCORES],
        "other_species": {
            "pictures": len(others),
            "rejected": _share([result.label is None for _, result in others]),
            "labels": sorted({row.label for row, _ in others}),
        },
        "exits": {str(branches): exits[branches] / len(scored) for branches in sorted(exits)},
        "unreadable": unreadable,
        "copies_of_training": 0,
    }


def _share(values: Sequence[float]) -> float | None:
    return fmean(values) if values else None


def _right(row: Row, result: Result) -> bool:
    return result.candidates[0].label == row.label


def _at(min_score: float, learned: Scored, others: Scored) -> Strictness:
    def named(result: Result) -> bool:
        return result.verdict != "no leaf" and result.certainty >= min_score

    return {
        "min_score": min_score,
        "answered": _share([named(result) for _, result in learned]),
        "right_when_named": _share([_right(row, result) for row, result in learned if named(result)]),
        "others_rejected": _share([not named(result) for _, result in others]),
    }


def _figures_by(field: str, scored: Scored) -> dict[str, Figures]:
    parts = defaultdict(list)
    for row, result in scored:
        parts[getattr(row, field)].append((row, result))
    return {name: _figures(parts[name]) for name in sorted(parts) if name}


def _figures(scored: Scored) -> Figures:
    right = [_right(row, result) for row, result in scored]
    by_plant, gaps = defaultdict(list), [0.0] * _CALIBRATION_BINS
    for (row, result), is_right in zip(scored, right, strict=True):
        if row.group:
            by_plant[row.label, row.group].append(result)
        score = result.candidates[0].score
        gaps[min(int(score * _CALIBRATION_BINS), _CALIBRATION_BINS - 1)] += score - is_right
    plants = [repr((row.label, row.group or index)) for index, (row, _) in enumerate(scored)]
    return {
        "pictures": len(scored),
        "top1": _share(right),
        "top1_interval": interval_over_plants(np.array(right), np.array(plants)) if scored else None,
        "top5": _share([any(each.label == row.label for each in result.candidates) for row, result in scored]),
        "top1_over_groups": _share(
            [fmean(each.candidates[0].label == label for each in results) for (label, _), results in by_plant.items()]
        ),
        "top1_together": _share(
            [results[0].species[joint_output(results)[:-2].argmax()] == key[0] for key, results in by_plant.items()]
        ),
        "rejected": _share([result.label is None for _, result in scored]),
        "no_leaf": _share([result.verdict == "no leaf" for _, result in scored]),
        "right_when_named": _share([_right(row, result) for row, result in scored if result.label]),
        "calibration_error": sum(map(abs, gaps)) / len(scored) if scored else None,
    }

"""Scores models on labelled pictures."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from statistics import fmean
from typing import Any, TypedDict

import numpy as np
from tqdm import tqdm

from leafid.errors import LeafidError, PictureError
from leafid.inputs.collection import Row, rows_to_score, spelled_like
from leafid.inputs.duplicates import copy_pairs, fingerprint
from leafid.inputs.frames import Pixels
from leafid.inputs.pictures import read_picture
from leafid.messages import listed, percent, printable, say, table
from leafid.model.identifier import Identifier, Result
from leafid.parallel import in_parallel, per_thread

_CALIBRATION_BINS = 10
# Enough for a fingerprint, and far quicker to decode.
_FINGERPRINTED_SIDE = 250
Scored = Sequence[tuple[Row, Result]]


class Figures(TypedDict):
    """Shares from 0 to 1; None where no picture counts."""

    pictures: int
    top1: float | None
    top5: float | None
    top1_over_groups: float | None
    rejected: float | None
    calibration_error: float | None


class OtherSpecies(TypedDict):
    pictures: int
    rejected: float | None
    labels: list[str]


class Evaluation(Figures):
    """The JSON of `leafid eval`."""

    by_kind: dict[str, Figures]
    other_species: OtherSpecies
    exits: dict[str, float]
    """By branch count, the share of all pictures that the rung answered."""
    unreadable: int
    copies_of_training: int


def identify_files(model: Path, paths: Sequence[Path]) -> Iterator[Result | PictureError]:
    """A result for each file, in order and on all cores; a broken file gives its error instead."""
    identifier = per_thread(lambda: Identifier(model))

    def identify(path: Path) -> Result | PictureError:
        try:
            return identifier().identify_file(path)
        except PictureError as error:
            return error

    return in_parallel(identify, paths)


def independent_test_rows(rows: list[Row]) -> tuple[list[Row], int]:
    """A collection's rows to score, without copies of its other pictures; and how many of those there were."""
    tested = rows_to_score(rows)
    if len(tested) == len(rows):
        return tested, 0
    (ours, our_prints), (theirs, their_prints) = map(_fingerprints, (tested, [r for r in rows if r.split != "test"]))
    if not ours or not theirs:
        return tested, 0
    pairs = zip(*copy_pairs(np.stack(our_prints), np.stack(their_prints)), strict=True)
    copies = {ours[first]: theirs[second] for first, second in pairs}
    if len(copies) == len(set(tested)):
        raise LeafidError("every test picture is a copy of a training picture: test on other pictures")
    if names := [f"{copy.path} (as {original.path})" for copy, original in copies.items()]:
        say(f"Not counting {len(names)} test picture(s) that training had too: {listed(names)}")
    independent = [row for row in tested if row not in copies]
    return independent, len(tested) - len(independent)


def _fingerprints(rows: Sequence[Row]) -> tuple[list[Row], list[Pixels]]:
    def read(row: Row) -> Pixels | None:
        try:
            return fingerprint(read_picture(row.path, _FINGERPRINTED_SIDE).rgb)
        except PictureError:
            return None

    prints = tqdm(in_parallel(read, rows), "Looking for copies", len(rows), leave=False, disable=None, delay=1)
    found = [(row, each) for row, each in zip(rows, prints, strict=True) if each is not None]
    return [row for row, _ in found], [each for _, each in found]


def evaluate(models: Sequence[Path], rows: Sequence[Row]) -> list[Evaluation]:
    """Each model's figures. Pictures are read once; broken ones are named and left out."""
    identifiers = per_thread(lambda: [Identifier(model) for model in models])
    species = [identifier.settings.species for identifier in identifiers()]
    rows = spelled_like(dict.fromkeys(name for names in species for name in names), rows)

    def identify(row: Row) -> list[Result] | None:
        try:
            rgb = read_picture(row.path).rgb
        except PictureError as error:
            say(f"Skipped {error}")
            return None
        return [identifier.identify(rgb) for identifier in identifiers()]

    outcomes = tqdm(in_parallel(identify, rows), "Scoring", len(rows), leave=False, disable=None)
    read = [(row, results) for row, results in zip(rows, outcomes, strict=True) if results]
    if not read:
        raise LeafidError("none of the pictures could be read: check the paths above")
    return [
        _summary([(row, results[index]) for row, results in read], set(known), len(rows) - len(read))
        for index, known in enumerate(species)
    ]


def _summary(scored: Scored, species: set[str], unreadable: int) -> Evaluation:
    learned = [pair for pair in scored if pair[0].label in species]
    others = [pair for pair in scored if pair[0].label not in species]
    kinds = sorted({row.kind for row, _ in learned} - {""})
    exits = Counter(result.branches for _, result in scored)
    return {
        **_figures(learned),
        "by_kind": {kind: _figures([pair for pair in learned if pair[0].kind == kind]) for kind in kinds},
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


def _figures(scored: Scored) -> Figures:
    right = [result.candidates[0].label == row.label for row, result in scored]
    by_plant, gaps = defaultdict(list), [0.0] * _CALIBRATION_BINS
    for (row, result), is_right in zip(scored, right, strict=True):
        if row.group:
            by_plant[row.label, row.group].append(is_right)
        score = result.candidates[0].score
        gaps[min(int(score * _CALIBRATION_BINS), _CALIBRATION_BINS - 1)] += score - is_right
    return {
        "pictures": len(scored),
        "top1": _share(right),
        "top5": _share([any(each.label == row.label for each in result.candidates) for row, result in scored]),
        "top1_over_groups": _share([fmean(hits) for hits in by_plant.values()]),
        "rejected": _share([result.label is None for _, result in scored]),
        "calibration_error": sum(map(abs, gaps)) / len(scored) if scored else None,
    }


def figures_table(figures: Evaluation) -> str:
    """One model's figures, for people."""
    columns = {"top-1": "top1", "top-5": "top5", "top-1 over groups": "top1_over_groups", "rejected": "rejected"}
    parts: list[tuple[str, Mapping[str, Any]]] = [
        ("all", figures),
        *figures["by_kind"].items(),
        ("species not learned", figures["other_species"]),
        ("missing or unreadable", {"pictures": figures["unreadable"]}),
        ("copies of training pictures", {"pictures": figures["copies_of_training"]}),
    ]
    rows = [
        [name, part["pictures"], *(percent(part.get(field)) for field in columns.values())]
        for name, part in parts
        if part["pictures"]
    ]
    text, others = table(["", "pictures", *columns], rows), figures["other_species"]["labels"]
    return f"{text}\n\nNot learned: {printable(listed(others))}" if others else text

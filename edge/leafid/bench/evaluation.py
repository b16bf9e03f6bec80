"""Scores models on labelled pictures."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path
from statistics import fmean
from typing import Any

from tqdm import tqdm

from leafid.errors import LeafidError, PictureError
from leafid.inputs.collection import Row
from leafid.inputs.pictures import read_picture
from leafid.messages import percent, say, table
from leafid.model.identifier import Identifier, Result
from leafid.parallel import in_parallel, per_thread

_CALIBRATION_BINS = 10
Scored = Sequence[tuple[Row, Result]]


def identify_files(model: Path, paths: Sequence[Path]) -> Iterator[Result | PictureError]:
    """A result for each file, in order and on all cores; a broken file gives its error instead."""
    identifier = per_thread(lambda: Identifier(model))

    def identify(path: Path) -> Result | PictureError:
        try:
            return identifier().identify_file(path)
        except PictureError as error:
            return error

    return in_parallel(identify, paths)


def evaluate(models: Sequence[Path], rows: Sequence[Row]) -> list[dict[str, Any]]:
    """Each model's figures. Pictures are read once; broken ones are named and left out."""
    identifiers = per_thread(lambda: [Identifier(model) for model in models])
    species = [set(identifier.settings.species) for identifier in identifiers()]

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
        _summary([(row, results[index]) for row, results in read], known) | {"unreadable": len(rows) - len(read)}
        for index, known in enumerate(species)
    ]


def _summary(scored: Scored, species: set[str]) -> dict[str, Any]:
    learned = [pair for pair in scored if pair[0].label in species]
    others = [result for row, result in scored if row.label not in species]
    kinds = sorted({row.kind for row, _ in learned} - {""})
    return _figures(learned) | {
        "by_kind": {kind: _figures([pair for pair in learned if pair[0].kind == kind]) for kind in kinds},
        "other_species": {"pictures": len(others), "rejected": _share([each.label is None for each in others])},
    }


def _share(values: Sequence[float]) -> float | None:
    return fmean(values) if values else None


def _figures(scored: Scored) -> dict[str, Any]:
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


def figures_table(figures: dict[str, Any]) -> str:
    """One model's figures, for people."""
    columns = {"top-1": "top1", "top-5": "top5", "top-1 over groups": "top1_over_groups", "rejected": "rejected"}
    rows = [
        [name, part["pictures"], *(percent(part.get(field)) for field in columns.values())]
        for name, part in {
            "all": figures,
            **figures["by_kind"],
            "species not learned": figures["other_species"],
        }.items()
        if part["pictures"]
    ]
    return table(["", "pictures", *columns], rows)

"""Reads labelled pictures: class folders, picture lists and ImageCLEF folders."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import replace
from pathlib import Path

from leafid.errors import LeafidError
from leafid.inputs.class_folders import read_class_folders
from leafid.inputs.folders import scan
from leafid.inputs.imageclef import read_imageclef
from leafid.inputs.names import name_key, spellings
from leafid.inputs.picture_list import read_picture_list
from leafid.inputs.row import Row
from leafid.model.file import OTHER_LABELS

__all__ = ["Row", "counter_examples", "read_collection", "rows_to_score", "spelled_like"]


def read_collection(data: str | Path, ignored: Sequence[Path] = ()) -> list[Row]:
    """The rows of a folder of class folders, a picture list or an ImageCLEF folder, without `ignored` folders."""
    data = Path(data)
    if not data.exists():
        raise LeafidError(f"{data} does not exist: give a folder of class folders, or a picture list (.csv)")
    if data.is_dir():
        tree = scan(data, ignored)
        rows = read_imageclef(tree) or read_class_folders(tree)
    else:
        rows = read_picture_list(data)
    if not rows:
        raise LeafidError(f"{data} has no labelled pictures: give a folder for each species, or a list with rows")
    groups, kinds = spellings(row.group for row in rows), spellings(row.kind for row in rows)
    return [replace(row, group=groups[row.group], kind=kinds[row.kind]) for row in spelled_like((), rows)]


def spelled_like(species: Iterable[str], rows: Sequence[Row]) -> list[Row]:
    """The rows with one spelling for each species: that of `species`, or else the commonest outside the test rows."""
    commonest = [label for label, _ in Counter(row.label for row in rows if row.split != "test").most_common()]
    spelling = spellings([*commonest, *(row.label for row in rows)], species)
    return [row if spelling[row.label] == row.label else replace(row, label=spelling[row.label]) for row in rows]


def counter_examples(rows: Sequence[Row], species: Sequence[str]) -> tuple[list[Row], list[Row]]:
    """The rows of species; and those to be answered "unknown" or "no leaf", with that as their label."""
    answers = {label: name_key(label).replace("-", " ") for label in {row.label for row in rows} - set(species)}
    counter = [replace(row, label=answers[row.label]) for row in rows if answers.get(row.label) in OTHER_LABELS]
    return [row for row in rows if answers.get(row.label) not in OTHER_LABELS], counter


def rows_to_score(rows: list[Row]) -> list[Row]:
    """The test rows; all rows of a collection that names no split."""
    if not any(row.split for row in rows):
        return rows
    if held_out := [row for row in rows if row.split == "test"]:
        return held_out
    raise LeafidError("the collection has no test rows: add some, or give a folder of other pictures")

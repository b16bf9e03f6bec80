"""Reads a picture list: a CSV file with a row for each picture."""

import csv
import io
from collections.abc import Sequence
from dataclasses import replace
from itertools import takewhile
from pathlib import Path

from leafid.errors import LeafidError
from leafid.inputs.names import FileFinder, name_key, tidy
from leafid.inputs.pictures import archive_advice
from leafid.inputs.row import Row
from leafid.inputs.splits import split_hinted, split_named, strictest
from leafid.messages import listed, say

_DELIMITERS = ",;\t"
# Headings are compared without their spaces. The field's own name wins over the others.
_OTHER_HEADINGS = {
    "path": "file filename filepath image imagefile imagename imagepath img imgpath photo picture",
    "label": "labels class classname category species speciesname scientificname taxon",
    "split": "",
    "group": "",
    "kind": "",
}
_MOST_SPLITS = 4
_YES, _NO = {"1", "1.0", "true", "yes", "y", "x"}, {"0", "0.0", "false", "no", "n", ""}

Record = tuple[int, list[str]]
"""A line's number, and its cells."""


def read_picture_list(path: Path) -> list[Row]:
    """The rows of a list, as a spreadsheet saves it."""
    if advice := archive_advice(path):
        raise LeafidError(f"{path}: {advice}")
    try:
        text = path.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError as error:
        raise LeafidError(f"{path} is not a UTF-8 picture list: save it as 'CSV UTF-8'") from error
    rows = [row for header, records in _tables(path, text) for row in _rows(path, header, records)]
    finder = FileFinder()
    found = [replace(row, path=finder.find(row.path)) for row in rows]
    if renamed := [f"{old.path.name} as {new.path}" for old, new in zip(rows, found, strict=True) if old != new]:
        say(f"Found {len(renamed)} file(s) under another spelling: {listed(renamed)}")
    return found if any(row.split for row in found) else _split_by_folder(found)


def _columns_for(field: str, header: Sequence[str]) -> list[int]:
    keys = [name_key(cell).replace(" ", "").replace("-", "") for cell in header]
    wanted = [field] if field in keys else _OTHER_HEADINGS[field].split()
    return [index for index, key in enumerate(keys) if key in wanted]


def _tables(path: Path, text: str) -> list[tuple[Record, list[Record]]]:
    """Each header with the rows below it, since lists are often pasted together. It also settles the delimiter."""
    for delimiter in _DELIMITERS:
        reader = csv.reader(io.StringIO(text), delimiter=delimiter, skipinitialspace=True)
        try:
            lines = [(reader.line_num, [cell.strip() for cell in cells]) for cells in reader]
        except csv.Error as error:
            raise LeafidError(f"{path}, line {reader.line_num}: {error}; look for an unclosed quote") from error
        tables: list[tuple[Record, list[Record]]] = []
        for line, cells in lines:
            if _columns_for("path", cells) and _columns_for("label", cells):
                tables.append(((line, cells), []))
            elif tables and any(cells):
                (_, header), records = tables[-1]
                if any(cells[len(header) :]):
                    raise LeafidError(f"{path}, line {line}: more cells than columns; quote names with {delimiter!r}")
                records.append((line, cells + [""] * (len(header) - len(cells))))
        if tables:
            return tables
    raise LeafidError(f"{path} is not a picture list: it needs a header row with the columns path and label")


def _rows(path: Path, header_record: Record, records: Sequence[Record]) -> list[Row]:
    header_line, header = header_record
    column_of: dict[str, int] = {}
    for field in _OTHER_HEADINGS:
        if len(columns := _columns_for(field, header)) > 1:
            raise LeafidError(
                f"{path}, line {header_line}: two columns, {header[columns[0]]} and {header[columns[1]]}, "
                f"may give the {field}; name just one of them {field}"
            )
        if columns:
            column_of[field] = columns[0]
    if "split" in column_of:
        marks = {column_of["split"]: _split_words(path, "split", records, column_of["split"])}
    else:
        others = set(range(len(header))) - {column_of["path"], column_of["label"]}
        marks = {column: found for column in others if (found := _split_marks(path, header[column], records, column))}
    rows = []
    for index, (line, cells) in enumerate(records):
        given = {field: cells[column] for field, column in column_of.items() if column not in marks}
        if "\n" in given["path"] + given["label"]:
            raise LeafidError(f"{path}, line {line}: a cell spans lines; look for an unclosed quote above")
        if not given["path"] or not given["label"]:
            raise LeafidError(f"{path}, line {line}: a row needs both a path and a label")
        split = strictest(column[index] for column in marks.values())
        file = path.parent / given["path"].replace("\\", "/")
        rows.append(Row(file, tidy(given["label"]), split, tidy(given.get("group", "")), tidy(given.get("kind", ""))))
    return rows


def _split_words(path: Path, heading: str, records: Sequence[Record], column: int) -> list[str]:
    for line, cells in records:
        if cells[column] and not split_named(cells[column]):
            raise LeafidError(
                f"{path}, line {line}: the split in column {heading} is {cells[column]!r}; use train, val or test"
            )
    return [split_named(cells[column]) for _, cells in records]


def _split_marks(path: Path, heading: str, records: Sequence[Record], column: int) -> list[str]:
    """Each row's split, where a column under another heading holds split names or ticks. Otherwise empty."""
    values = [cells[column].casefold() for _, cells in records]
    filled = [value for value in values if value]
    named = list(map(split_named, filled))
    if 2 * sum(map(bool, named)) > len(filled) or ("test" in named and len(set(filled)) <= _MOST_SPLITS):
        return _split_words(path, heading, records, column)
    if (ticked := split_named(heading)) and _YES & set(values) and set(values) <= _YES | _NO:
        return [ticked if value in _YES else "test" if ticked == "train" else "train" for value in values]
    if "test" in map(split_hinted, {heading, *filled}):
        say(f"The column {heading} of {path.name} mentions tests, but is not read: only a split column sets rows aside")
    return []


def _split_by_folder(rows: list[Row]) -> list[Row]:
    """Where a list marks no row, pictures that lie in a `test` folder are still set aside."""
    folders = {row.path.parent for row in rows}
    levels = zip(*(folder.parts for folder in folders), strict=False)
    shared = len(list(takewhile(lambda names: len(set(names)) == 1, levels)))
    split_of = {folder: strictest(map(split_named, folder.parts[shared:])) for folder in folders}
    if "test" not in split_of.values():
        return rows
    say("The list has no split column, so the pictures in test folders are its test rows")
    return [replace(row, split=split_of[row.path.parent]) for row in rows]

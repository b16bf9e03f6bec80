"""Reads labelled pictures: class folders, picture lists and ImageCLEF folders."""

import csv
import io
import unicodedata
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from xml.etree import ElementTree

from leafid.errors import LeafidError
from leafid.inputs.pictures import SUFFIXES, find_pictures, is_clutter
from leafid.messages import say

_SPLITS = {
    "train": "train",
    "training": "train",
    "val": "val",
    "valid": "val",
    "validation": "val",
    "test": "test",
    "testing": "test",
}
_COLUMNS = ("path", "label", "split", "group", "kind")
_DELIMITERS = ",;\t"


@dataclass(frozen=True)
class Row:
    """One labelled picture."""

    path: Path
    label: str
    split: str = ""
    """`train`, `val`, `test`, or empty where the collection does not say."""
    group: str = ""
    """Shared by the pictures of one plant."""
    kind: str = ""


def read_collection(data: str | Path) -> list[Row]:
    """The rows of a folder of class folders, a picture list or an ImageCLEF folder."""
    data = Path(data)
    if not data.exists():
        raise LeafidError(f"{data} does not exist: give a folder of class folders, or a picture list (.csv)")
    rows = _read_list(data) if data.is_file() else _read_imageclef(data) or _read_folders(data)
    if not rows:
        raise LeafidError(f"{data} has no labelled pictures: give a folder for each species, or a list with rows")
    spellings: dict[str, str] = {}
    for label in dict.fromkeys(row.label for row in rows):
        if (first := spellings.setdefault(label.casefold(), label)) != label:
            raise LeafidError(f"{data} has both {first!r} and {label!r}: spell one species one way")
    return rows


def rows_to_score(rows: list[Row]) -> list[Row]:
    """The test rows; all rows of a collection that names no split."""
    if not any(row.split for row in rows):
        return rows
    if held_out := [row for row in rows if row.split == "test"]:
        return held_out
    raise LeafidError("the collection has no test rows: add some, or give a folder of other pictures")


def _tidy(name: str) -> str:
    # macOS stores accents decomposed, and typed names gain stray spaces.
    return " ".join(unicodedata.normalize("NFC", name).split())


def _subfolders(folder: Path) -> list[Path]:
    return sorted(entry for entry in folder.iterdir() if entry.is_dir() and not is_clutter(entry.name))


def _read_folders(root: Path) -> list[Row]:
    folders = _subfolders(root)
    splits = {folder: _SPLITS[folder.name.lower()] for folder in folders if folder.name.lower() in _SPLITS}
    if splits and (others := [folder for folder in folders if folder not in splits and find_pictures(folder)]):
        raise LeafidError(f"{others[0]} lies beside {next(iter(splits)).name}/: move it into a split's folder, or away")
    rows = []
    for parent, split in (splits or {root: ""}).items():
        loose = [each for each in parent.iterdir() if each.suffix.lower() in SUFFIXES and not is_clutter(each.name)]
        if loose and _subfolders(parent):
            say(f"Left out {len(loose)} picture(s) in {parent} that lie in no species' folder")
        for folder in _subfolders(parent):
            pictures = find_pictures(folder)
            if not pictures and split in ("", "train"):
                raise LeafidError(f"{folder} has no pictures: add some, or remove the folder")
            rows += [Row(path, _tidy(folder.name), split) for path in pictures]
    return rows


def _read_list(path: Path) -> list[Row]:
    try:
        text = path.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError as error:
        raise LeafidError(f"{path} is not a UTF-8 picture list: save it as 'CSV UTF-8'") from error
    rows = []
    for line, cells in _records(path, text):
        if not cells.get("path") or not cells.get("label"):
            raise LeafidError(f"{path}, line {line}: a row needs both a path and a label")
        split = cells.get("split", "").lower()
        if split and split not in _SPLITS:
            raise LeafidError(f"{path}, line {line}: the split is {cells['split']!r}; use train, val or test")
        rows.append(
            Row(
                path.parent / cells["path"].replace("\\", "/"),
                _tidy(cells["label"]),
                _SPLITS.get(split, ""),
                _tidy(cells.get("group", "")),
                _tidy(cells.get("kind", "")),
            )
        )
    return rows


def _records(path: Path, text: str) -> Iterator[tuple[int, dict[str, str]]]:
    """The line number and cells of each row below the header, which also settles the delimiter."""
    for delimiter in _DELIMITERS:
        reader = csv.reader(io.StringIO(text), delimiter=delimiter, skipinitialspace=True)
        try:
            lines = [(reader.line_num, [cell.strip() for cell in cells]) for cells in reader]
        except csv.Error as error:
            raise LeafidError(f"{path}, line {reader.line_num}: {error}; look for an unclosed quote") from error
        header: list[str] = []
        for line, cells in lines:
            names = [cell.lower() for cell in cells]
            if {"path", "label"} <= set(names):
                header = names
                if twice := [name for name in _COLUMNS if header.count(name) > 1]:
                    raise LeafidError(f"{path}, line {line}: two columns are named {twice[0]}; remove one")
            elif header and any(cells):
                if any(cells[len(header) :]):
                    raise LeafidError(f"{path}, line {line}: more cells than columns; quote names with {delimiter!r}")
                record = dict(zip(header, cells, strict=False))
                if "\n" in record.get("path", "") + record.get("label", ""):
                    raise LeafidError(f"{path}, line {line}: a cell spans lines; look for an unclosed quote above")
                yield line, record
        if header:
            return
    raise LeafidError(f"{path} is not a picture list: it needs a header row with the columns path and label")


def _read_imageclef(root: Path) -> list[Row]:
    """Pictures with an XML record of the same name; a test picture's label lies in a sibling folder."""
    files = [path for path in sorted(root.rglob("*.xml")) if not is_clutter(path.name)]
    records = {path: record for path in files if (record := _imageclef_record(path))}
    pictures = {path.with_suffix(".xml"): path for path in find_pictures(root)} if records else {}
    elsewhere = {path.name: record for path, record in records.items() if path not in pictures}
    rows = []
    for beside, path in pictures.items():
        if found := records.get(beside) or elsewhere.get(beside.name):
            label, group, kind = found
            folders = [part.lower() for part in path.relative_to(root).parts[:-1]]
            rows.append(Row(path, label, next((_SPLITS[name] for name in folders if name in _SPLITS), ""), group, kind))
    return rows


def _imageclef_record(path: Path) -> tuple[str, str, str] | None:
    try:
        record = ElementTree.parse(path)
    except ElementTree.ParseError as error:
        raise LeafidError(f"{path} is damaged ({error}): mend or remove it") from error
    name_2011 = f"{record.findtext('Taxon/Genus', '')} {record.findtext('Taxon/Species', '')}"
    label = _tidy(record.findtext("ClassId") or name_2011)
    if not label:
        return None
    return label, record.findtext("IndividualPlantId", "").strip(), record.findtext("Type", "").strip()

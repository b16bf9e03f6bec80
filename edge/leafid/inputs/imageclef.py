"""Reads the official folders of ImageCLEF 2011 and 2012."""

from pathlib import Path
from xml.etree import ElementTree

from leafid.inputs.folders import Folder
from leafid.inputs.names import tidy
from leafid.inputs.row import Row
from leafid.inputs.splits import split_named, strictest
from leafid.messages import listed, say


def read_imageclef(root: Folder) -> list[Row]:
    """Pictures with an XML record of the same name; a test picture's label lies in a sibling folder.

    There are no rows unless most pictures have such a record, since annotation tools leave XML files too.
    """
    files = [path for folder in root.walk() for path in folder.sidecars if path.suffix.lower() == ".xml"]
    records = {path.with_suffix(""): record for path in files if (record := _record(path))}
    pictures = root.all_pictures()
    stems = {path.with_suffix("") for path in pictures}
    elsewhere = {stem.name: record for stem, record in records.items() if stem not in stems and record[0]}
    if 2 * sum(stem in records or stem.name in elsewhere for stem in stems) <= len(stems):
        return []
    rows, unlabelled = [], []
    for path in pictures:
        label, group, kind = elsewhere.get(path.stem, ("", "", ""))
        if (beside := records.get(path.with_suffix(""))) and beside[0]:
            label, group, kind = beside
        split = strictest(map(split_named, path.relative_to(root.path).parts[:-1]))
        if label:
            rows.append(Row(path, label, split, group, kind))
        else:
            unlabelled.append(str(path))
    if rows and unlabelled:
        say(f"Left out {len(unlabelled)} picture(s) without a readable XML record of the species: {listed(unlabelled)}")
    return rows


def _record(path: Path) -> tuple[str, str, str] | None:
    """The label, which may be empty, the plant and the kind; None for any other XML file."""
    try:
        record = ElementTree.parse(path).getroot()
    except (ElementTree.ParseError, ValueError, LookupError, OSError):
        return None
    if record.tag != "Image":
        return None
    name_2011 = f"{record.findtext('Taxon/Genus', '')} {record.findtext('Taxon/Species', '')}"
    label = tidy(record.findtext("ClassId") or name_2011)
    return label, record.findtext("IndividualPlantId", "").strip(), record.findtext("Type", "").strip()

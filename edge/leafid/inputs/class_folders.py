"""Reads a folder for each species, with split folders above or below them."""

from collections.abc import Iterator
from dataclasses import replace

from leafid.errors import LeafidError
from leafid.inputs.folders import Folder
from leafid.inputs.names import tidy
from leafid.inputs.row import Row
from leafid.inputs.splits import split_hinted, split_named, strictest
from leafid.messages import listed, say


def read_class_folders(root: Folder) -> list[Row]:
    """The rows of `species/…`, `split/species/…` or `species/split/…`. Any other folder in a species is a group."""
    if lists := [str(path) for path in root.sidecars if split_hinted(path.stem) == "test" or "split" in path.stem]:
        say(
            f"Only folders decide the split here, not {listed(lists)}: to follow a list, give it in place of the folder"
        )
    return _without_false_groups(list(_rows_below(_unwrapped(root), "")))


def _without_false_groups(rows: list[Row]) -> list[Row]:
    """`species/images/…` names no plants: all pictures lie in subfolders of one name."""
    return rows if len({row.group for row in rows}) > 1 else [replace(row, group="") for row in rows]


def _splits_within(parent: Folder) -> list[tuple[Folder, str]]:
    """Each subfolder and the split that it stands for. `leaves-test` is one only beside the likes of `leaves-train`."""
    hints = {split_hinted(folder.path.name) for folder in parent.folders}
    recognise = split_hinted if "train" in hints and len(hints - {""}) > 1 else split_named
    if [folder.path.name for folder in parent.folders] == [parent.path.name]:
        # Unpacking often doubles a folder.
        recognise = split_hinted
    return [(folder, recognise(folder.path.name) or split_named(folder.path.name)) for folder in parent.folders]


def _unwrapped(root: Folder) -> Folder:
    """Unpacking an archive leaves one folder, or several nested ones, around `train/species`."""
    inner = root
    while len(inner.folders) == 1 and not inner.pictures and not split_named(inner.folders[0].path.name):
        inner = inner.folders[0]
    return inner if any(split and folder.folders for folder, split in _splits_within(inner)) else root


def _rows_below(parent: Folder, split: str) -> Iterator[Row]:
    if parent.pictures and (parent.folders or split):
        say(f"Left out {len(parent.pictures)} picture(s) in {parent.path} that lie in no species' folder")
    subfolders = _splits_within(parent)
    first_split = next((folder for folder, own in subfolders if own), None)
    for folder, own in subfolders:
        if own:
            yield from _rows_below(folder, strictest([split, own]))
        elif not folder.all_pictures():
            if split in ("", "train") and not first_split:
                raise LeafidError(f"{folder.path} has no pictures: add some, or remove the folder")
        elif first_split and not split:
            raise LeafidError(
                f"{folder.path} lies beside {first_split.path.name}/: move it into a split's folder, or away"
            )
        else:
            yield from sorted(_rows_of_species(folder, _label(folder), split), key=lambda row: row.path)


def _rows_of_species(folder: Folder, label: str, split: str, group: str = "") -> Iterator[Row]:
    yield from (Row(path, label, split, group) for path in folder.pictures)
    for subfolder, own in _splits_within(folder):
        # A folder that holds nothing but further folders, and stands alone, only wraps the plants.
        wraps = len(folder.folders) == 1 and not (folder.pictures or subfolder.pictures)
        name = "" if own or wraps else tidy(subfolder.path.name.encode(errors="replace").decode())
        yield from _rows_of_species(subfolder, label, strictest([split, own]), group or name)


def _label(folder: Folder) -> str:
    try:
        folder.path.name.encode()
    except UnicodeEncodeError as error:
        raise LeafidError(f"the name of {folder.path} is not in UTF-8, so it names no species: rename it") from error
    return tidy(folder.path.name)

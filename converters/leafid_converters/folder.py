"""Writes a ladder's folder. It replaces and removes only what a conversion wrote."""

from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

from leafid.errors import LeafidError
from leafid.files import swap_files
from leafid.model.file import MARKER, read_model
from leafid.model.ladder import RECOMMENDED_FILE, rung_file, rungs_in


def earlier_ladder(folder: Path) -> list[str]:
    """The names of the ladder that stands in a folder, `model.tflite` first. It refuses to take other files for it."""
    paths = [*folder.glob(RECOMMENDED_FILE), *rungs_in(folder)]
    for path in paths:
        if MARKER.encode() not in path.read_bytes():
            raise LeafidError(f"{path} is not leafid's, and would be replaced: move it, or give --out another folder")
        if path.name != RECOMMENDED_FILE and _is_renamed(path):
            raise LeafidError(f"{path} was renamed to look like a rung: give it another name, or --out another folder")
    return [path.name for path in paths]


def _is_renamed(path: Path) -> bool:
    # A damaged rung is what converting again is meant to mend.
    with suppress(LeafidError):
        return path.name != rung_file(read_model(path).settings.branches)
    return False


def write_ladder(folder: Path, rungs: Mapping[str, bytes], model: bytes) -> None:
    """`model.tflite` leaves first and arrives last, so wherever it stands, its whole ladder stands beside it."""
    swap_files(folder, earlier_ladder(folder), {**rungs, RECOMMENDED_FILE: model})

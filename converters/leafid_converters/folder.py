"""Writes a ladder's folder. It replaces and removes only what a conversion wrote."""

import shutil
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path

from leafid.errors import LeafidError
from leafid.files import write_together
from leafid.model.file import FRAME_MARKER, MARKER, read_model
from leafid.model.ladder import (
    FRAME_FILE,
    RECOMMENDED_FILE,
    SWAP_FOLDER,
    fast_file,
    fast_models_in,
    rung_file,
    rungs_in,
)


def earlier_ladder(folder: Path, with_frame: bool = False) -> list[str]:
    """The names of the ladder that stands in a folder, `model.tflite` first. It refuses to take other files for it."""
    frames = [path for path in folder.glob(FRAME_FILE) if with_frame or FRAME_MARKER.encode() in path.read_bytes()]
    paths = [*folder.glob(RECOMMENDED_FILE), *frames, *fast_models_in(folder), *rungs_in(folder)]
    for path in paths:
        if MARKER.encode() not in path.read_bytes():
            raise LeafidError(f"{path} is not leafid's, and would be replaced: move it, or give --out another folder")
        if path.name != RECOMMENDED_FILE and _is_renamed(path):
            raise LeafidError(f"{path} was renamed, and would be replaced: rename it, or give --out another folder")
    return [path.name for path in paths]


def _is_renamed(path: Path) -> bool:
    # A damaged rung is what converting again is meant to mend.
    with suppress(LeafidError):
        settings = read_model(path).settings
        return path.name != (fast_file(settings.fast) if settings.fast else rung_file(settings.branches))
    return False


def write_ladder(folder: Path, rungs: Mapping[str, bytes], model: bytes) -> None:
    """`model.tflite` leaves first and arrives last, so wherever it stands, its whole ladder stands beside it."""
    swap_files(folder, earlier_ladder(folder, FRAME_FILE in rungs), {**rungs, RECOMMENDED_FILE: model})


def swap_files(folder: Path, old: Sequence[str], new: Mapping[str, bytes]) -> None:
    """Replace one set of a folder's files with another, so that no moment shows files of both.

    Old files leave in their order, and new ones arrive in theirs. Any error puts the old set back. After a kill or a
    power cut, what has left lies in `SWAP_FOLDER`.
    """
    swap = folder / SWAP_FOLDER
    leaving, arriving = swap / "old", swap / "new"
    for staging in (leaving, arriving):
        staging.mkdir(parents=True, exist_ok=True)
    moves = [(folder / name, leaving / name) for name in old] + [(arriving / name, folder / name) for name in new]
    begun: list[tuple[Path, Path]] = []
    try:
        write_together({arriving / name: content for name, content in new.items()})
        for source, target in moves:
            begun.append((source, target))
            source.replace(target)
    except BaseException:
        for source, target in reversed(begun):
            if not source.exists():
                target.replace(source)
        shutil.rmtree(arriving)
        with suppress(OSError):
            leaving.rmdir()
            swap.rmdir()
        raise
    shutil.rmtree(swap)

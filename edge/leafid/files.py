"""Writes that a crash or a full disk cannot leave half done."""

import os
import shutil
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

from leafid.errors import LeafidError

SWAP_FOLDER = ".swap"


def _sync(file: BinaryIO) -> None:
    file.flush()
    os.fsync(file.fileno())


@contextmanager
def replacing(path: Path) -> Iterator[BinaryIO]:
    """A file that takes the place of `path` once it is whole and on the disk."""
    partial = path.with_name(f".{path.name}.partial")
    try:
        with partial.open("wb") as file:
            yield file
            _sync(file)
        partial.replace(path)
    except OSError as error:
        error.filename = error.filename or path
        raise
    finally:
        partial.unlink(missing_ok=True)


def check_writable(path: Path) -> None:
    """Make a file's folder, and fail now if the file could not be written after long work."""
    if path.is_dir():
        raise LeafidError(f"{path} is a folder: give the name of a file")
    path.parent.mkdir(parents=True, exist_ok=True)
    tempfile.TemporaryFile(dir=path.parent).close()


def write_atomically(path: Path, content: bytes) -> None:
    """Replace `path` with `content`, or leave it as it was."""
    write_together({path: content})


def write_together(contents: Mapping[Path, bytes]) -> None:
    """Replace several files, none of them before all are on the disk."""
    with ExitStack() as stack:
        for path, content in contents.items():
            file = stack.enter_context(replacing(path))
            file.write(content)
            _sync(file)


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

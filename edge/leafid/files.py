"""Writes that a crash or a full disk cannot leave half done."""

import filecmp
import itertools
import os
import re
import shutil
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

# What Windows, or a memory card, allows in no name; and Windows' names for devices.
_UNSAFE = re.compile(r'[<>:"/\\|?*\x00-\x1f]|^\.|[. ]$|^(?=(con|prn|aux|nul|com\d|lpt\d)(\.|$))', re.IGNORECASE)
_LONGEST_NAME_BYTES = 200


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


def folder_name(label: str) -> str:
    """A label as the name of one visible folder, on any system."""
    return _UNSAFE.sub("_", label.encode(errors="replace")[:_LONGEST_NAME_BYTES].decode(errors="ignore"))


def _numbered(path: Path) -> Iterator[Path]:
    return itertools.chain([path], (path.with_stem(f"{path.stem} ({number})") for number in itertools.count(2)))


def write_new(path: Path, content: bytes) -> Path:
    """Write to `path`, or where that is taken, to the first free name with a number added. It gives that name."""
    path.parent.mkdir(parents=True, exist_ok=True)
    for free in _numbered(path):
        with suppress(FileExistsError):
            # This claims the name, even against another process.
            free.touch(exist_ok=False)
            break
    try:
        write_atomically(free, content)
    except BaseException:
        free.unlink()
        raise
    return free


def copy_into(folder: Path, file: Path) -> None:
    """Copy a file with its dates, unless the folder has it already. Nothing there is replaced."""
    taken = itertools.takewhile(Path.exists, _numbered(folder / file.name))
    if not any(filecmp.cmp(file, other, shallow=False) for other in taken):
        copy = write_new(folder / file.name, file.read_bytes())
        # Some memory cards and shares refuse it.
        with suppress(OSError):
            shutil.copystat(file, copy)

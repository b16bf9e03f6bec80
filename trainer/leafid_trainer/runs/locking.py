"""Keeps two programs from writing into one folder."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from filelock import FileLock, Timeout

from leafid.errors import LeafidError


@contextmanager
def locked(folder: Path, rival: str) -> Iterator[None]:
    """Make the folder, and hold it. `rival` is what to call another program that has it."""
    folder.mkdir(parents=True, exist_ok=True)
    try:
        lock = FileLock(folder / ".lock").acquire(blocking=False)
    except Timeout as error:
        raise LeafidError(f"another {rival} is working in {folder}: wait for it, or give --out a new folder") from error
    with lock:
        yield

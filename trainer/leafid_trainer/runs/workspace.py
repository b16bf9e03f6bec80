"""Guards a run's folder while it is trained: one trainer at a time, and nothing replaced unasked."""

import json
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from leafid.errors import LeafidError
from leafid.files import write_atomically
from leafid.inputs.pictures import is_clutter
from leafid_trainer.runs.run import MANIFEST, UNFINISHED, Run, to_json

CACHE = "pictures.zip"
CHECKPOINT = "checkpoint.safetensors"
_PLAN = "plan.json"
_LOCK = ".lock"


@contextmanager
def workspace(folder: Path, plan: dict[str, Any], resume: bool, overwrite: bool) -> Iterator[Path | None]:
    """The folder for the cache and the checkpoint, or None where the run to resume is finished already.

    `plan` holds the options and a digest of the pictures. Work survives any error, and goes once the run is written.
    """
    work, plan = folder / UNFINISHED, json.loads(to_json(plan))
    if folder.is_file() or _holds_other_files(folder):
        raise LeafidError(f"{folder} holds other files: give --out a new folder")
    folder.mkdir(parents=True, exist_ok=True)
    try:
        lock = FileLock(folder / _LOCK).acquire(blocking=False)
    except Timeout as error:
        raise LeafidError(f"another trainer is working in {folder}: wait for it, or give --out a new folder") from error
    with lock:
        finished = Run.open(folder).manifest if (folder / MANIFEST).exists() else None
        begun = json.loads((work / _PLAN).read_bytes()) if (work / _PLAN).exists() else None
        if resume and (earlier := begun or finished):
            if differing := [name for name in plan if earlier[name] != plan[name]]:
                what = "other options" if "options" in differing else "other pictures"
                raise LeafidError(f"{folder} was started with {what}: repeat its command exactly, or use --overwrite")
        elif (finished or begun) and not overwrite:
            mend = "add --resume to finish it" if begun else "give --out a new folder"
            raise LeafidError(f"{folder} already holds a run: {mend}, or add --overwrite to replace it")
        else:
            _clear(work)
            work.mkdir()
            write_atomically(work / _PLAN, to_json(plan))
        yield work if (work / _PLAN).exists() else None
        _clear(work)


def _holds_other_files(folder: Path) -> bool:
    present = {each.name for each in folder.glob("*") if not is_clutter(each.name)}
    work = {each.name for each in (folder / UNFINISHED).glob("*") if not is_clutter(each.name)}
    if not work <= {_PLAN, CACHE, CHECKPOINT}:
        return True
    return bool(present - {UNFINISHED}) and MANIFEST not in present and _PLAN not in work


def _clear(work: Path) -> None:
    # Without its plan, what is left can never be resumed by mistake.
    (work / _PLAN).unlink(missing_ok=True)
    if work.exists():
        shutil.rmtree(work)

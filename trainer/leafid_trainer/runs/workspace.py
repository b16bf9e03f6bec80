"""Guards a run's folder while it is trained: one trainer at a time, and nothing replaced unasked."""

import json
import re
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from leafid.errors import LeafidError
from leafid.files import write_atomically
from leafid.inputs.folders import is_clutter
from leafid_trainer.options import Options
from leafid_trainer.runs.locking import locked
from leafid_trainer.runs.records import Plan
from leafid_trainer.runs.run import MANIFEST, UNFINISHED, Run, stored_files, to_json

_PLAN = "plan.json"
_WORK_FILES = re.compile(
    r"plan\.json|pictures\.zip|(locator|teacher)\.tflite|(leaf|sharp|leafness|bank|checkpoint(-.+)?)\.safetensors"
)


@contextmanager
def workspace(folder: Path, plan: Plan, resume: bool, overwrite: bool) -> Iterator[Path | None]:
    """The folder for caches and checkpoints, or None where the run to resume is finished already.

    Work survives any error, and goes once the run is written.
    """
    work, plan = folder / UNFINISHED, json.loads(to_json(plan))
    if folder.is_file() or _holds_other_files(folder):
        raise LeafidError(f"{folder} holds other files: give --out a new folder")
    with locked(folder, "trainer"):
        begun = (work / _PLAN).exists()
        stored = (folder / MANIFEST).exists() or bool(stored_files(folder))
        if resume and (begun or stored) and not (why_not := _why_not_resumable(folder, plan)):
            yield work if begun else None
        else:
            if (begun or stored) and not overwrite:
                mend = "add --resume to finish it" if begun else "give --out a new folder"
                problem = why_not if resume else f"already holds a run: {mend}"
                raise LeafidError(f"{folder} {problem}, or add --overwrite to replace it")
            _clear(work)
            work.mkdir()
            write_atomically(work / _PLAN, to_json(plan))
            yield work
        _clear(work)


def _why_not_resumable(folder: Path, plan: Plan) -> str:
    try:
        begun = folder / UNFINISHED / _PLAN
        earlier: Plan = json.loads(begun.read_bytes()) if begun.exists() else Run.open(folder).manifest
        Options(**earlier["options"])
        same_pictures = earlier["collection"] == plan["collection"]
    except (LeafidError, ValueError, KeyError, TypeError):
        return "holds a run that is damaged, or from a newer leafid: give --out a new folder"
    if any(plan["options"][name] != value for name, value in earlier["options"].items()):
        return "was started with other options: repeat its command exactly"
    return "" if same_pictures else "was started with other pictures: repeat its command exactly"


def _holds_other_files(folder: Path) -> bool:
    present, work = (
        {each.name for each in parent.glob("*") if not is_clutter(each.name)}
        for parent in (folder, folder / UNFINISHED)
    )
    if not all(map(_WORK_FILES.fullmatch, work)):
        return True
    if _PLAN in work or stored_files(folder) or present <= {UNFINISHED}:
        return False
    # Many programs write a manifest.json, so only its start can show that what is left of one is ours.
    return not (MANIFEST in present and (folder / MANIFEST).read_bytes().startswith(b'{\n "format_version"'))


def _clear(work: Path) -> None:
    # Without its plan, what is left can never be resumed by mistake.
    (work / _PLAN).unlink(missing_ok=True)
    if work.exists():
        shutil.rmtree(work)

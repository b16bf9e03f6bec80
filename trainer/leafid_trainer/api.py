"""Growing, fitting and adding species. Inputs are checked before Keras is loaded."""

import hashlib
from collections.abc import Iterator, Sequence
from contextlib import closing
from dataclasses import asdict, replace
from itertools import chain
from operator import attrgetter
from pathlib import Path
from typing import Any

from leafid.augment.copies import Cropping
from leafid.errors import LeafidError
from leafid.inputs.collection import Row
from leafid.messages import say
from leafid_trainer import architectures
from leafid_trainer.architectures.base import Architecture
from leafid_trainer.data.intake import file_size, training_rows
from leafid_trainer.data.packing import pack_rows
from leafid_trainer.data.store import Packed, Store, write_store
from leafid_trainer.networks.backend import load_keras
from leafid_trainer.options import DEFAULT_TEACHER, Options
from leafid_trainer.runs.checkpoints import Checkpoints
from leafid_trainer.runs.records import Plan
from leafid_trainer.runs.run import Run
from leafid_trainer.runs.workspace import workspace
from leafid_trainer.teacher.weights import REVISIONS, check_teacher
from leafid_trainer.weights import shipped_locator

TeacherChoice = str | Path | bool | None
"""A name on the hub or a folder; True for the usual one, and False or None for none."""


def grow(
    data: str | Path,
    out: str | Path,
    *,
    arch: str = architectures.DEFAULT,
    seed: int = 0,
    pslm: bool = True,
    locate: bool = True,
    teacher: TeacherChoice = True,
    effort: float = 1.0,
    unlabelled: str | Path | None = None,
    resume: bool = False,
    overwrite: bool = False,
    **tuning: Any,
) -> Run:
    """Grow a network on a collection's training rows. `tuning` takes the fields of the classes in `options`.

    >>> grow("photos", "run", max_branches=6).rungs[-1]["validation_top1"]
    """
    options = Options(arch, seed, pslm, locate, tuning, DEFAULT_TEACHER, effort)
    return _train(Path(data), Path(out), options, None, teacher, unlabelled, resume, overwrite)


def fit(data: str | Path, out: str | Path, *, arch: str, pslm: bool = False, **settings: Any) -> Run:
    """Train one of the papers' fixed networks. It takes what `grow` takes."""
    return grow(data, out, arch=arch, pslm=pslm, **settings)


def add(
    run: str | Path | Run,
    data: str | Path,
    out: str | Path,
    *,
    teacher: TeacherChoice = True,
    effort: float | None = None,
    unlabelled: str | Path | None = None,
    resume: bool = False,
    overwrite: bool = False,
) -> Run:
    """Make a new run that also knows the species and pictures of `data`. The old run is only read.

    Teacher and effort are the old run's, unless they are given.
    """
    old = run if isinstance(run, Run) else Run.open(run)
    if Path(out).resolve().is_relative_to(old.folder.resolve()):
        raise LeafidError("the old run is left untouched: give --out a new folder outside it")
    options = old.options if effort is None else replace(old.options, effort=effort)
    return _train(Path(data), Path(out), options, old, teacher, unlabelled, resume, overwrite)


def _train(
    data: Path,
    out: Path,
    options: Options,
    old: Run | None,
    choice: TeacherChoice,
    unlabelled: str | Path | None,
    resume: bool,
    overwrite: bool,
) -> Run:
    architecture, unlabelled = architectures.create(options), None if unlabelled is None else Path(unlabelled)
    name, teacher = _teacher(architecture, options, choice, old)
    if unlabelled and not (teacher and architecture.weight_files):
        raise LeafidError(f"--unlabelled needs a teacher, and the architecture {architectures.DEFAULT}: leave it out")
    rows, counter, more = training_rows(data, out, unlabelled, old.species if old else [])
    plan: Plan = {
        "options": asdict(replace(options, teacher=name)),
        "collection": _digest([*rows, *counter, *more], old),
    }
    with workspace(out, plan, resume, overwrite) as work:
        if work is None:
            say(f"{out} is finished already")
            return Run.open(out)
        checkpoints = Checkpoints(work)
        if old:
            cropping = old.cropping
        else:
            locator = checkpoints.file("locator.tflite", shipped_locator) if options.locate else None
            cropping = Cropping(
                architecture.input_side, locator, architecture.crop_rule, architecture.new_scenes, options.seed
            )
        if not (cache := work / "pictures.zip").exists():
            answered = map(_as_counter_example, pack_rows(counter, data, cropping.locator))
            pictures = _after_old_pictures(old, chain(pack_rows(rows, data, cropping.locator), answered))
            write_store(cache, chain(pictures, pack_rows(more, unlabelled, cropping.locator) if unlabelled else ()))
        with closing(Store(cache)) as store:
            if lost := sorted({row.label for row in rows} - {entry.label for entry in store.entries}):
                raise LeafidError(
                    f"no picture of {lost[0]} could be read: mend the files named above, then use --overwrite"
                )
            load_keras()
            from leafid_trainer.training import train

            return train(store, cropping, architecture, plan, teacher, old, checkpoints)


def _teacher(
    architecture: Architecture, options: Options, choice: TeacherChoice, old: Run | None
) -> tuple[str | None, str | bytes | None]:
    """The name that the run records, and where the teacher is: on the hub, in a folder, or the old run's graph."""
    if isinstance(choice, str | Path):
        if not architecture.has_teacher:
            raise LeafidError(
                f"{options.architecture} stays as its paper has it, without a teacher: leave --teacher out"
            )
        check_teacher(str(choice))
        return str(choice) if str(choice) in REVISIONS else Path(choice).resolve().name, str(choice)
    if not (choice and architecture.has_teacher and options.teacher):
        return None, None
    if old and old.teacher:
        return options.teacher, old.teacher
    if options.teacher not in REVISIONS:
        say(f"The old run did not keep its teacher, {options.teacher}: give that folder with --teacher to use it")
        return None, None
    return options.teacher, options.teacher


def _digest(rows: Sequence[Row], old: Run | None) -> str:
    """Tells a resumed command whether its pictures are those that it began with."""
    facts = [
        (row.path.name, row.label, row.split, row.group, row.path.is_file() and file_size(row.path)) for row in rows
    ]
    return hashlib.sha256(ascii([facts, old and old.manifest["files"]]).encode()).hexdigest()


def _as_counter_example(picture: Packed | str) -> Packed | str:
    return picture if isinstance(picture, str) else (replace(picture[0], label="", answer=picture[0].label), picture[1])


def _after_old_pictures(old: Run | None, new: Iterator[Packed | str]) -> Iterator[Packed | str]:
    seen, identity = set(), attrgetter("key", "label", "answer")
    if old:
        with closing(old.open_pictures()) as store:
            seen = set(map(identity, store.entries))
            yield from map(store.packed, range(len(store.entries)))
    yield from (each for each in new if isinstance(each, str) or identity(each[0]) not in seen)

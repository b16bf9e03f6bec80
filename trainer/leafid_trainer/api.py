"""Growing, fitting and adding species. Inputs are checked before Keras is loaded."""

import hashlib
from collections.abc import Iterator, Sequence
from contextlib import closing
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

from leafid.errors import LeafidError
from leafid.inputs.collection import Row, read_collection
from leafid.messages import say
from leafid.model.file import OTHER_LABELS
from leafid_trainer.architectures import ARCHITECTURES
from leafid_trainer.augment.examples import Cropping
from leafid_trainer.data.store import Packed, Store, pack_rows, write_store
from leafid_trainer.networks.backend import load_keras
from leafid_trainer.options import Options
from leafid_trainer.runs.run import Run
from leafid_trainer.runs.workspace import CACHE, workspace
from leafid_trainer.weights import shipped_locator

MAX_SPECIES = 10_000
MAX_PICTURES = 1_000_000


def grow(
    data: str | Path,
    out: str | Path,
    *,
    arch: str = "gcnn",
    seed: int = 0,
    pslm: bool = True,
    locate: bool = True,
    resume: bool = False,
    overwrite: bool = False,
    **tuning: Any,
) -> Run:
    """Grow a network on a collection's training rows.

    `tuning` takes the fields of `GrowthConfig`, `BackpropConfig` and `TreeShape`.

    >>> grow("photos", "run", max_branches=6).rungs[-1]["validation_top1"]
    """
    return _train(Path(data), Path(out), Options(arch, seed, pslm, locate, tuning), None, resume, overwrite)


def fit(data: str | Path, out: str | Path, *, arch: str, pslm: bool = False, **settings: Any) -> Run:
    """Train one of the papers' fixed networks: `cnn`, `binary-tree` or `ternary-tree`. It takes what `grow` takes."""
    return grow(data, out, arch=arch, pslm=pslm, **settings)


def add(
    run: str | Path | Run, data: str | Path, out: str | Path, *, resume: bool = False, overwrite: bool = False
) -> Run:
    """Make a new run that also knows the species and pictures of `data`. The old run is only read."""
    old = run if isinstance(run, Run) else Run.open(run)
    if Path(out).resolve().is_relative_to(old.folder.resolve()):
        raise LeafidError("the old run is left untouched: give --out a new folder outside it")
    return _train(Path(data), Path(out), old.options, old, resume, overwrite)


def _train(data: Path, out: Path, options: Options, old: Run | None, resume: bool, overwrite: bool) -> Run:
    architecture = ARCHITECTURES[options.architecture](options)
    rows = [row for row in read_collection(data) if row.split != "test"]
    _check(data, rows, old.species if old else [])
    locator = shipped_locator() if options.locate else None
    cropping = (
        old.cropping
        if old
        else Cropping(architecture.input_side, locator, architecture.crop_rule, architecture.restages, options.seed)
    )
    root = data if data.is_dir() else data.parent
    plan = {"options": asdict(options), "collection": _digest(rows, old)}
    with workspace(out, plan, resume, overwrite) as work:
        if work is None:
            say(f"{out} is finished already")
            return Run.open(out)
        if not (cache := work / CACHE).exists():
            write_store(cache, _after_old_pictures(old, pack_rows(rows, root, cropping.locator)))
        load_keras()
        from leafid_trainer.growth.training import train

        with closing(Store(cache)) as store:
            if lost := sorted({row.label for row in rows} - {entry.label for entry in store.entries}):
                raise LeafidError(
                    f"no picture of {lost[0]} could be read: mend the files named above, then use --overwrite"
                )
            return train(store, cropping, architecture, options, old, work, plan)


def _check(data: Path, rows: Sequence[Row], known: Sequence[str]) -> None:
    species = {row.label for row in rows}.union(known)
    if not rows:
        raise LeafidError(f"{data} has only test rows: mark some as train")
    if len(species) < 2:
        raise LeafidError(f"{data} has only one species, {rows[0].label}: telling apart takes two or more")
    if len(species) > MAX_SPECIES or len(rows) > MAX_PICTURES:
        raise LeafidError(f"{data} is over the limit of {MAX_SPECIES:,} species or {MAX_PICTURES:,} pictures: split it")
    if reserved := species.intersection(OTHER_LABELS):
        raise LeafidError(f"a model answers {min(reserved)!r} by itself: rename that class, or leave it out")
    if untrained := sorted(species - {row.label for row in rows if row.split != "val"}.union(known)):
        raise LeafidError(f"{untrained[0]} has only val pictures: check its spelling, or add train pictures")
    if not any(row.path.is_file() for row in rows):
        raise LeafidError(f"none of the pictures exist, such as {rows[0].path}: paths count from the list's folder")


def _digest(rows: Sequence[Row], old: Run | None) -> str:
    """Tells a resumed command whether its pictures are those that it began with."""
    facts = [
        (row.path.name, row.label, row.split, row.group, row.path.is_file() and row.path.stat().st_size) for row in rows
    ]
    return hashlib.sha256(ascii([facts, old and old.manifest["files"]]).encode()).hexdigest()


def _after_old_pictures(old: Run | None, new: Iterator[Packed | str]) -> Iterator[Packed | str]:
    seen = set()
    if old:
        with closing(old.open_pictures()) as store:
            seen = {(entry.key, entry.label) for entry in store.entries}
            for entry, files in map(store.packed, range(len(store.entries))):
                yield replace(entry, split="val" if entry.split == "val" else ""), files
    yield from (each for each in new if isinstance(each, str) or (each[0].key, each[0].label) not in seen)

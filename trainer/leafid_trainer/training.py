"""From stored pictures to a finished run."""

import hashlib
from collections.abc import Callable, Sequence
from contextlib import closing
from dataclasses import asdict, replace

import numpy as np

from leafid.augment.copies import VALIDATION_COPIES, Cropping
from leafid.errors import LeafidError
from leafid.messages import say
from leafid_trainer.architectures.base import Architecture
from leafid_trainer.data.duplicates import copy_sets
from leafid_trainer.data.examples import Examples
from leafid_trainer.data.split import Split, make_split
from leafid_trainer.data.store import Entry, Store
from leafid_trainer.growth.engine import Engine
from leafid_trainer.growth.finishing import finish_rungs
from leafid_trainer.growth.framing import chosen_framing
from leafid_trainer.growth.opinions import estimate, second_opinions
from leafid_trainer.growth.samples import Samples
from leafid_trainer.growth.survey import find_series, species_told_by_background
from leafid_trainer.learning.feature_cache import FeatureCache
from leafid_trainer.learning.task import Task, task_of
from leafid_trainer.networks.graph import pack_arrays, pack_branches
from leafid_trainer.networks.hardware import describe_hardware
from leafid_trainer.options import Options
from leafid_trainer.progress import Progress
from leafid_trainer.report.summary import cautions, expectations
from leafid_trainer.runs.checkpoints import Checkpoints
from leafid_trainer.runs.keeping import kept_pictures
from leafid_trainer.runs.records import Contents, PictureRecord, Plan
from leafid_trainer.runs.run import Run, to_json, write_run
from leafid_trainer.teacher.teacher import obtained
from leafid_trainer.weights import shipped_weights

_MOST_NOTES = 10


def train(
    store: Store,
    cropping: Cropping,
    architecture: Architecture,
    plan: Plan,
    teacher: str | bytes | None,
    old: Run | None,
    checkpoints: Checkpoints,
) -> Run:
    """Grow on the store's pictures, from the branches of `old` if given, and write the run around the checkpoints."""
    say(describe_hardware())
    options, weights = Options(**plan["options"]), _starting_weights(architecture, old, checkpoints)
    architecture.start_from(weights)
    store.entries.sort(key=lambda entry: (not entry.label, entry.answer))
    count = sum(bool(entry.label) for entry in store.entries)
    copies = int(np.clip(architecture.most_crops // len(store.entries), VALIDATION_COPIES, architecture.copies))

    with closing(Progress()) as progress:
        find_series(Examples(store, cropping), count, architecture, progress)
        entries = store.entries[:count]
        split = _split(store, entries, options.seed, old)
        species, task = task_of(store, split.scored, options, architecture)
        first_pictures = architecture.growth.first_pictures if options.pslm else len(entries)
        samples = _first_samples(entries, task, split, first_pictures, old)
        told_by_background = species_told_by_background(Examples(store, cropping), entries)
        task = replace(task, told_by_background=np.searchsorted(species, told_by_background).tolist())
        if not old:
            cropping = chosen_framing(store, cropping, architecture, task, samples.training, progress)
        features = FeatureCache(Examples(store, cropping), copies, progress)
        engine = Engine(
            architecture, task, samples, features, checkpoints, options.effort, _lazily(teacher, checkpoints)
        )
        stop = engine.grow(old.branches if old else [], old.student_rungs[-1]["validation_error"] if old else 0)
        say(f"Growth stopped: {stop}")
        if options.pslm:
            say(f"PSLM stopped: {engine.history.rounds[-1 - engine.teacher_is_rung]['pslm_stop']}")
        ladder = finish_rungs(engine, split)
        guesses, scores = second_opinions(engine, ladder, split)

    pictures = _picture_records(entries, split, samples, species[guesses].tolist(), scores.round(3).tolist())
    weights |= {"locator": cropping.locator} if cropping.locator else {}
    weights |= {"teacher": engine.teacher.graph} if engine.teacher_is_rung and engine.teacher else {}
    contents: Contents = {
        **plan,
        "species": species.tolist(),
        "crops": {
            "side": cropping.side,
            "rule": asdict(cropping.rule),
            "restages": cropping.new_scenes,
            "copies": copies,
        },
        "stop": stop,
        "rungs": ladder.rungs,
        "rounds": engine.history.rounds,
        "estimate": estimate(ladder.layers[-1], split, entries, task.labels),
        "told_by_background": told_by_background,
        "pictures": {
            "validation": int(split.validation.sum()),
            "training": len(samples.in_use),
            "unused": len(samples.reserve),
            "judged": len(task.scored),
            "unlabelled": len(engine.task.labels) - len(entries),
        },
        "single_group_species": split.single_group,
        "conflicts": [[entries[index].name for index in members] for members in split.conflicts],
        "leaked": [entries[index].name for index in np.flatnonzero(split.leaked)],
        "skipped": store.skipped,
        "origins": {name: hashlib.sha256(content).hexdigest()[:12] for name, content in weights.items()},
    }
    network, branch_arrays = pack_branches(engine.history.top.branches)
    arrays = pack_arrays(branch_arrays | ladder.arrays())
    files = {"weights": arrays, "network": to_json(network), "split": to_json(pictures)} | weights
    run = write_run(checkpoints.folder.parent, contents, files, kept_pictures(store, pictures, options.seed))
    _say_outcome(run)
    return run


def _say_outcome(run: Run) -> None:
    notes = cautions(run)
    for note in notes[:_MOST_NOTES]:
        say(f"Note: {note}")
    if len(notes) > _MOST_NOTES:
        say(f"`trainer report` has {len(notes) - _MOST_NOTES} more notes")
    say(f"Wrote {run.folder}: {len(run.rungs)} rung(s). {expectations(run)}")


def _split(store: Store, entries: Sequence[Entry], seed: int, old: Run | None) -> Split:
    """Split the labelled `entries`. Of the others behind them, the store keeps those that are no copies."""
    copies, inherited = copy_sets(store.fingerprints()), 0
    if old:
        with closing(old.open_pictures()) as kept:
            inherited = sum(bool(entry.label) for entry in kept.entries)
    split = make_split(entries, copies[: len(entries)], seed, inherited)
    if not split.validation.any():
        raise LeafidError("no picture can be set aside for validation: give at least three different ones a species")
    learned = {entry.label for entry, aside in zip(entries, split.validation, strict=True) if not aside}
    if untrained := sorted({entry.label for entry in entries} - learned):
        raise LeafidError(f"every picture of {untrained[0]} is a val picture or a copy of one: add others")
    say(f"{len(entries)} pictures of {len(learned)} species, {split.validation.sum()} of them set aside for validation")
    firsts = np.sort(np.unique(copies, return_index=True)[1])
    others = [store.entries[index] for index in firsts[firsts >= len(entries)]]
    if repeated := len(store.entries) - len(entries) - len(others):
        say(f"Left out {repeated} unlabelled picture(s) or counter-example(s) that repeat others")
    store.entries = [*entries, *others]
    return split


def _starting_weights(architecture: Architecture, old: Run | None, checkpoints: Checkpoints) -> dict[str, bytes]:
    """The files that branches come from: the old run's, or those that the package had when this run began."""
    if old:
        return old.starting_weights(architecture)
    return {
        name: checkpoints.file(f"{name}.safetensors", lambda name=name: shipped_weights(name))  # type: ignore[misc]
        for name in architecture.weight_files
    }


def _lazily(teacher: str | bytes | None, checkpoints: Checkpoints) -> Callable[[], bytes] | None:
    """An easy collection needs no teacher, and so no download."""
    if teacher is None:
        return None
    return lambda: (
        teacher if isinstance(teacher, bytes) else checkpoints.file("teacher.tflite", lambda: obtained(teacher))
    )


def _first_samples(entries: Sequence[Entry], task: Task, split: Split, count: int, old: Run | None) -> Samples:
    samples = Samples.starting_with(
        count, task.labels, ~split.validation, [e.group or e.series for e in entries], task.seed
    )
    if old:
        learned = {picture["key"] for picture in old.split if picture["role"] == "training"}
        samples.used |= np.array([entry.key in learned for entry in entries]) & ~split.validation
    return samples


def _picture_records(
    entries: Sequence[Entry], split: Split, samples: Samples, guesses: Sequence[str], scores: Sequence[float]
) -> list[PictureRecord]:
    return [
        {
            "key": entry.key,
            "collection": entry.collection,
            "name": entry.name,
            "label": entry.label,
            "group": entry.group,
            "role": "validation" if split.validation[index] else "training" if samples.used[index] else "unused",
            "scored": bool(split.scored[index]),
            "guess": guesses[index],
            "score": scores[index],
        }
        for index, entry in enumerate(entries)
    ]

"""From stored pictures to a finished run."""

from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

import numpy as np

from leafid.errors import LeafidError
from leafid.messages import percent, say
from leafid_trainer.architectures.base import Architecture
from leafid_trainer.augment.examples import VALIDATION_COPIES, Cropping, Examples
from leafid_trainer.data.duplicates import copy_sets
from leafid_trainer.data.split import Split, make_split
from leafid_trainer.data.store import Entry, Packed, Store
from leafid_trainer.growth import algorithms
from leafid_trainer.growth.finishing import finish_rungs, kept_pictures, second_opinions
from leafid_trainer.growth.journal import Journal
from leafid_trainer.growth.network import Task
from leafid_trainer.growth.samples import Samples
from leafid_trainer.learning.feature_cache import FeatureCache
from leafid_trainer.networks.graph import pack_branches
from leafid_trainer.networks.hardware import describe_hardware
from leafid_trainer.options import Options
from leafid_trainer.report.summary import cautions
from leafid_trainer.runs.run import Run, pack_arrays, to_json, write_run
from leafid_trainer.runs.workspace import CHECKPOINT

_MOST_NOTES = 10
_STORED_SPLIT = {"validation": "val", "training": "train", "unused": ""}


def train(
    store: Store,
    cropping: Cropping,
    architecture: Architecture,
    options: Options,
    old: Run | None,
    work: Path,
    plan: dict[str, Any],
) -> Run:
    """Grow on the store's pictures, from the branches of `old` if given, and write the run around `work`."""
    say(describe_hardware())
    entries, rule = store.entries, architecture.rule
    species, labels = np.unique([entry.label for entry in entries], return_inverse=True)
    split = make_split(entries, copy_sets(store.fingerprints()), options.seed)
    if not split.validation.any():
        raise LeafidError("no picture can be set aside for validation: give at least three different ones a species")
    if len(untrained := np.setdiff1d(labels, labels[~split.validation])):
        raise LeafidError(f"every picture of {species[untrained[0]]} is a val picture or a copy of one: add others")
    say(f"{len(entries)} pictures of {len(species)} species, {split.validation.sum()} of them set aside for validation")

    plants = np.unique(["", *(entry.group for entry in entries)], return_inverse=True)[1][1:] - 1
    task = Task(architecture, labels, plants, split.judged(entries), options.seed, rejects=options.locate)
    samples = _first_samples(store, task, split, options, old)
    copies = int(np.clip(architecture.most_crops // len(entries), VALIDATION_COPIES, architecture.copies))
    if old:
        # Growth is needed only where the new species leave the network worse than it was.
        rule = replace(rule, error_target=max(rule.error_target, old.rungs[-1]["validation_error"]))
    journal = Journal(work / CHECKPOINT, task, samples)
    with journal.progress:
        network = journal.start(FeatureCache(Examples(store, cropping), copies), old.branches if old else [])
        stop = algorithms.grow(network, samples, rule, journal)
    say(f"Growth stopped: {stop}")
    if options.pslm:
        say(f"PSLM stopped: {journal.rounds[-1]['pslm_stop']}")

    rungs, arrays = finish_rungs(task, journal, samples.in_use, np.flatnonzero(samples.used | split.validation))
    guesses, scores = second_opinions(task, journal, arrays, samples.in_use, split.validation)
    roles = np.where(split.validation, "validation", np.where(samples.used, "training", "unused"))
    pictures = list(map(_picture_record, entries, roles.tolist(), species[guesses].tolist(), scores.round(3).tolist()))
    counts = {role: int(np.count_nonzero(roles == role)) for role in _STORED_SPLIT}
    manifest = plan | {
        "species": species.tolist(),
        "crops": {
            "side": cropping.side,
            "rule": asdict(cropping.rule),
            "restages": cropping.restages,
            "copies": copies,
        },
        "stop": stop,
        "rungs": rungs,
        "rounds": journal.rounds,
        "pictures": counts | {"judged": len(task.judged)},
        "single_group_species": split.single_group,
        "conflicts": [[entries[index].name for index in members] for members in split.conflicts],
        "skipped": store.skipped,
    }
    network_record, weights = pack_branches(journal.branches)
    files = {"weights": pack_arrays(weights | arrays), "network": to_json(network_record), "split": to_json(pictures)}
    files |= {"locator": cropping.locator} if cropping.locator else {}
    kept = (_with_role(store.packed(index), roles[index]) for index in kept_pictures(pictures, options.seed))
    run = write_run(work.parent, manifest, files, kept)
    notes = cautions(run)
    for note in notes[:_MOST_NOTES]:
        say(f"Note: {note}")
    if len(notes) > _MOST_NOTES:
        say(f"`trainer report` has {len(notes) - _MOST_NOTES} more notes")
    say(f"Wrote {run.folder}: {len(rungs)} rung(s), reaching {percent(rungs[-1]['validation_top1'])} on validation")
    return run


def _first_samples(store: Store, task: Task, split: Split, options: Options, old: Run | None) -> Samples:
    count = task.architecture.rule.first_pictures if options.pslm else len(task.labels)
    samples = Samples.starting_with(
        count, task.labels, ~split.validation, [e.group for e in store.entries], options.seed
    )
    if old:
        learned = {picture["key"] for picture in old.split if picture["role"] == "training"}
        samples.used |= np.array([entry.key in learned for entry in store.entries]) & ~split.validation
    return samples


def _picture_record(entry: Entry, role: str, guess: str, score: float) -> dict[str, Any]:
    known = {field: getattr(entry, field) for field in ("key", "name", "label", "group")}
    return known | {"role": role, "guess": guess, "score": score}


def _with_role(picture: Packed, role: str) -> Packed:
    entry, files = picture
    return replace(entry, split=_STORED_SPLIT[role]), files

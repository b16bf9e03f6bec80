"""What follows growth: each rung's output layers, a second opinion on each label, and the pictures to keep."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from scipy.special import softmax

from leafid_trainer.growth.journal import Journal
from leafid_trainer.growth.network import Task
from leafid_trainer.learning.output_layer import OutputLayer
from leafid_trainer.networks.building import multiply_adds
from leafid_trainer.networks.graph import Array, all_nodes, parameters
from leafid_trainer.runs.run import KEPT_PICTURES

_FOLDS = 4
_KEPT_DOUBTS = 10


def _trained_layer(task: Task, journal: Journal, branches: int) -> OutputLayer | None:
    recipe = task.architecture.recipe
    return journal.dense_layers.get(branches) if recipe and not recipe.refit else None


def finish_rungs(
    task: Task, journal: Journal, in_use: Array, everything: Array
) -> tuple[list[dict[str, Any]], dict[str, Array]]:
    """Each rung's figures, and its two output layers.

    All rungs learn from the pictures that PSLM ended with. The `held-out` layer has never seen a validation picture,
    and gives every estimate; the `final` layer has, and goes to the device.
    """
    reader, architecture = journal.reader, task.architecture
    names = [branch.output for branch in journal.branches]
    counts = range(len(architecture.first_network()), len(names) + 1)
    held_out = [
        reader.validate(_trained_layer(task, journal, n) or reader.discriminants.fit(names[:n], in_use), names[:n])
        for n in counts
    ]
    rungs = []
    arrays: dict[str, Array] = {}
    for count, validation in zip(counts, held_out, strict=True):
        final = _trained_layer(task, journal, count) or reader.discriminants.fit(names[:count], everything)
        features = reader.validation_features(names[:count])
        final = final.calibrated_like(validation.layer, features, task.labels[task.judged])
        branches, layers = journal.branches[:count], {"held-out": validation.layer, "final": final}
        if task.rejects and (probe := architecture.leaf_probe(branches)) is not None:
            layers = {role: layer.telling_leaves(probe, features) for role, layer in layers.items()}
        for role, layer in layers.items():
            arrays |= layer.packed(f"{role}/{count}")
        rungs.append(
            {
                "branches": count,
                "newest_branch": branches[-1].name,
                "parameters": parameters(branches, len(final.projection), final.species_count),
                "multiply_adds": multiply_adds(all_nodes(branches), architecture.input_side),
                "validation_top1": validation.top1,
                "validation_error": validation.error,
            }
        )
    return rungs, arrays


def second_opinions(
    task: Task, journal: Journal, arrays: Mapping[str, Array], in_use: Array, validation: Array
) -> tuple[Array, Array]:
    """For each picture, the species and score from a top-rung output layer that did not learn from it."""
    reader, names, labels = journal.reader, [branch.output for branch in journal.branches], task.labels
    held_out = OutputLayer.unpacked(f"held-out/{len(names)}", arrays)
    scores = np.zeros((len(labels), 2))

    def ask(layer: OutputLayer, pictures: Array) -> None:
        for some, features in reader.maps.features(names, pictures, 1):
            shares = softmax(layer.predict(features[:, 0])[0], axis=-1)
            scores[some] = np.column_stack([shares.argmax(axis=1), shares.max(axis=1)])

    ask(held_out, np.arange(len(labels)))
    if not _trained_layer(task, journal, len(names)):
        learned = np.union1d(in_use, np.flatnonzero(validation))
        # A species' only picture cannot be left out. Dealing in order of species spreads each over the folds.
        dealt = in_use[np.bincount(labels[learned])[labels[in_use]] > 1]
        dealt = dealt[np.argsort(labels[dealt], kind="stable")]
        for fold in (dealt[start::_FOLDS] for start in range(min(_FOLDS, len(dealt)))):
            ask(
                replace(reader.discriminants.fit(names, np.setdiff1d(learned, fold)), sharpness=held_out.sharpness),
                fold,
            )
    return scores[:, 0].astype(int), scores[:, 1]


def kept_pictures(pictures: Sequence[Mapping[str, Any]], seed: int) -> list[int]:
    """Up to `KEPT_PICTURES` of each species: its worst doubts for the report, then each role and plant in turn."""
    by_species: dict[str, list[tuple[float, int]]] = defaultdict(list)
    turns: Counter[tuple[str, ...]] = Counter()
    doubted = sorted(
        (i for i, each in enumerate(pictures) if each["guess"] != each["label"]), key=lambda i: -pictures[i]["score"]
    )
    first = set()
    for index in doubted:
        turns[pictures[index]["label"],] += 1
        if turns[pictures[index]["label"],] <= _KEPT_DOUBTS:
            first.add(index)
    for index in np.random.default_rng(seed).permutation(len(pictures)).tolist():
        label, role, group = (pictures[index][field] for field in ("label", "role", "group"))
        turns[label, role, group] += 1
        # Validation pictures are taken blind, since conversion scores its files on them.
        favoured = index in first and role != "validation"
        by_species[label].append((0 if favoured else turns[label, role, group] * (4 if role == "unused" else 1), index))
    return sorted(index for ranked in by_species.values() for _, index in sorted(ranked)[:KEPT_PICTURES])

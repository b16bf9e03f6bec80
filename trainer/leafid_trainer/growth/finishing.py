"""What follows growth: each rung's output layers, a second opinion on each label, and the pictures to keep."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np
from scipy.special import softmax

from leafid_trainer.growth.engine import Engine
from leafid_trainer.learning.calibration import calibrated_like, with_leaf_probe
from leafid_trainer.learning.fitting import Validation
from leafid_trainer.learning.output_layer import OutputLayer
from leafid_trainer.networks.building import multiply_adds
from leafid_trainer.networks.graph import Array, outputs, parameters, rung_nodes
from leafid_trainer.networks.tflite import graph_size
from leafid_trainer.runs.records import PictureRecord, Rung
from leafid_trainer.runs.run import KEPT_PICTURES
from leafid_trainer.teacher.features import NAME as TEACHER

_FOLDS = 4
_KEPT_DOUBTS = 10
# A run keeps one unused picture for so many of each other role.
_UNUSED_EVERY = 4


def finish_rungs(engine: Engine, validation: Array) -> tuple[list[Rung], dict[str, Array]]:
    """Each rung's figures, and its two output layers.

    All rungs learn from the pictures that PSLM ended with. The `held-out` layer has never seen a validation picture,
    and gives every estimate; the `final` layer has, and goes to the device.
    """
    architecture, task, fitter, top = engine.architecture, engine.task, engine.top_fitter, engine.history.top.branches
    in_use = np.union1d(engine.samples.in_use, engine.pseudo_labelled)
    ladder = [top[:count] for count in range(len(architecture.first_network()) or 1, len(top) + 1)]

    def layer_for(count: int, pictures: Array) -> OutputLayer:
        kept = None if architecture.refits else engine.history.dense_layer(count)
        return kept or fitter.fit(outputs(top[:count]), pictures)

    held_out = [fitter.validate(layer_for(len(branches), in_use), outputs(branches)) for branches in ladder]
    rungs: list[Rung] = []
    arrays: dict[str, Array] = {}
    for branches, checked in zip(ladder, held_out, strict=True):
        count, features = len(branches), fitter.validation_features(outputs(branches))
        final = layer_for(count, np.union1d(in_use, validation))
        layers = checked.layer, calibrated_like(final, checked.layer, features, task.labels[task.scored])
        if task.rejects and (probe := architecture.leaf_probe(branches)) is not None:
            layers = with_leaf_probe(layers[0], probe, features), with_leaf_probe(layers[1], probe, features)
        arrays |= _packed(count, *layers)
        rungs.append(
            {
                "branches": count,
                "newest_branch": branches[-1].name,
                "kind": "shipped" if architecture.is_shipped(branches[-1]) else "learned",
                "parameters": parameters(branches, len(final.projection), final.species_count),
                "multiply_adds": multiply_adds(rung_nodes(branches), architecture.input_side),
                "validation_top1": checked.top1,
                "validation_error": checked.error,
            }
        )
    if engine.teacher_is_rung:
        rung, teacher_arrays = _finish_teacher(engine, validation, rungs[-1], held_out[-1])
        return [*rungs, rung], arrays | teacher_arrays
    return rungs, arrays


def _finish_teacher(
    engine: Engine, validation: Array, below: Rung, earlier: Validation
) -> tuple[Rung, dict[str, Array]]:
    """It learns from every labelled picture, since it has seen them all."""
    assert engine.teacher
    fitter, training, count = engine.teacher.fitter, engine.samples.training, below["branches"] + 1
    checked = fitter.validate(fitter.fit([TEACHER], training), [TEACHER], earlier.scores)
    features, labels = fitter.validation_features([TEACHER]), engine.task.labels[engine.task.scored]
    final = fitter.fit([TEACHER], np.union1d(training, validation))
    final = calibrated_like(final, checked.layer, features, labels, earlier.scores[:, : features.shape[1]])
    size = graph_size(engine.teacher.graph)
    rung: Rung = {
        "branches": count,
        "newest_branch": TEACHER,
        "kind": "teacher",
        "parameters": below["parameters"] + size.weights + (len(final.projection) + 1) * final.species_count,
        "multiply_adds": below["multiply_adds"] + size.multiply_adds,
        "validation_top1": checked.top1,
        "validation_error": checked.error,
    }
    return rung, _packed(count, checked.layer, final)


def _packed(count: int, held_out: OutputLayer, final: OutputLayer) -> dict[str, Array]:
    return held_out.packed(f"held-out/{count}") | final.packed(f"final/{count}")


def second_opinions(engine: Engine, arrays: Mapping[str, Array], validation: Array) -> tuple[Array, Array]:
    """For each labelled picture, the species and score from a top-rung output layer that did not learn from it."""
    top, samples = engine.history.top.branches, engine.samples
    fitter, names, in_use, count = engine.top_fitter, outputs(top), samples.in_use, len(top)
    if engine.teacher_is_rung and engine.teacher:
        fitter, names, in_use, count = engine.teacher.fitter, [TEACHER], samples.training, count + 1
    # The teacher's stored layer is calibrated to stand beside another, so it is calibrated anew.
    held_out = fitter.validate(OutputLayer.unpacked(f"held-out/{count}", arrays), names).layer
    labels = engine.task.labels[: len(samples.used)]
    scores = np.zeros((len(labels), 2))

    def ask(layer: OutputLayer, pictures: Array) -> None:
        for some, features in fitter.source.features(names, pictures, 1):
            shares = softmax(layer.predict(features[:, 0])[0], axis=-1)
            scores[some] = np.column_stack([shares.argmax(axis=1), shares.max(axis=1)])

    ask(held_out, np.arange(len(labels)))
    if engine.architecture.refits or not engine.history.dense_layer(count):
        learned = np.union1d(in_use, validation)
        # A species' only picture cannot be left out. Dealing in order of species spreads each over the folds.
        dealt = in_use[np.bincount(labels[learned])[labels[in_use]] > 1]
        dealt = dealt[np.argsort(labels[dealt], kind="stable")]
        for fold in (dealt[start::_FOLDS] for start in range(min(_FOLDS, len(dealt)))):
            ask(replace(fitter.fit(names, np.setdiff1d(learned, fold)), sharpness=held_out.sharpness), fold)
    return scores[:, 0].astype(int), scores[:, 1]


def kept_pictures(pictures: Sequence[PictureRecord], seed: int) -> list[int]:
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
        label, role, group = pictures[index]["label"], pictures[index]["role"], pictures[index]["group"]
        turns[label, role, group] += 1
        # Validation pictures are taken blind, since conversion scores its files on them.
        favoured = index in first and role != "validation"
        by_species[label].append(
            (0 if favoured else turns[label, role, group] * (_UNUSED_EVERY if role == "unused" else 1), index)
        )
    return sorted(index for ranked in by_species.values() for _, index in sorted(ranked)[:KEPT_PICTURES])

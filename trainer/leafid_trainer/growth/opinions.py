"""What output layers make of pictures that they did not learn: the run's estimate, and a check of each label."""

from collections.abc import Sequence

import numpy as np

from leafid.learning.metrics import interval_over_plants
from leafid.learning.output_layer import OutputLayer, softmax
from leafid_trainer.data.split import Split
from leafid_trainer.data.store import Entry
from leafid_trainer.growth.engine import Engine
from leafid_trainer.growth.finishing import Ladder
from leafid_trainer.learning.calibration import sharpening
from leafid_trainer.learning.deployment import Deployed
from leafid_trainer.networks.graph import Array, outputs
from leafid_trainer.runs.records import Estimate
from leafid_trainer.teacher.features import NAME as TEACHER

_MOST_CALIBRATED = 2000
# The search for a temperature starts this far below the one that validation gave.
_SOFTEST = 0.5


def estimate(top: Deployed, split: Split, entries: Sequence[Entry], labels: Array) -> Estimate:
    pictures = np.array(list(top.cross_validated)) if top.cross_validated else np.flatnonzero(split.scored)
    validated = top.held_out.scores[:, 0].argmax(axis=1) == labels[np.flatnonzero(split.scored)]
    right = np.array(list(top.cross_validated.values())) if top.cross_validated else validated
    grouped = np.mean([bool(entries[index].group) for index in pictures.tolist()]) > 0.5
    return {
        "top1": float(right.mean()),
        "interval": interval_over_plants(right, split.units[pictures]),
        "pictures": len(pictures),
        "cross_validated": bool(top.cross_validated),
        "knows_plants": bool(grouped or split.given),
    }


def second_opinions(engine: Engine, ladder: Ladder, split: Split) -> tuple[Array, Array]:
    """For each labelled picture, the species and score from a layer that learned neither it nor its plant.

    A learned branch has seen the labels, wrong ones too, so the best rung without one is asked where there is any.
    """
    kinds = [rung["kind"] for rung in ladder.rungs]
    index = max((n for n, kind in enumerate(kinds) if kind != "learned"), default=len(kinds) - 1)
    deployed, branches = ladder.layers[index], engine.history.top.branches[: ladder.rungs[index]["branches"]]
    fitter, names, in_use = engine.top_fitter, outputs(branches), engine.samples.in_use
    if kinds[index] == "teacher" and engine.teacher:
        fitter, names, in_use = engine.teacher.fitter, [TEACHER], engine.samples.training
    labels, everything = engine.task.labels, np.arange(len(split.folds))
    trials = split.trials(labels, np.union1d(in_use, np.flatnonzero(split.validation))) if deployed.space else []
    asked = [(fitter.fit(names, learned), tried) for learned, tried in trials]
    asked.append((deployed.held_out.layer, np.setdiff1d(everything, [n for _, tried in trials for n in tried])))
    contrast = deployed.held_out.layer.sharpness * _length(deployed.held_out.layer)

    def logits(layer: OutputLayer, features: Array) -> Array:
        return np.asarray(layer.predict(features)[0] * (_SOFTEST * contrast / (layer.sharpness * _length(layer))))

    # One wrong label among a few validation pictures would make every score timid, so all pictures set the temperature.
    step = len(everything) // _MOST_CALIBRATED + 1
    sample = [
        (logits(layer, fitter.features(names, some[::step], 1)), some[::step]) for layer, some in asked if len(some)
    ]
    sampled_logits, sampled = map(np.concatenate, zip(*sample, strict=True))
    factor, found = sharpening(sampled_logits, labels[sampled]), np.zeros((len(everything), 2))
    for layer, pictures in asked:
        for some, features in fitter.source.features(names, pictures, 1):
            shares = softmax(factor * logits(layer, features[:, 0]))
            found[some] = np.column_stack([shares.argmax(axis=1), shares.max(axis=1)])
    return found[:, 0].astype(int), found[:, 1]


def _length(layer: OutputLayer) -> float:
    return float(np.linalg.norm(layer.weights)) + 1e-9

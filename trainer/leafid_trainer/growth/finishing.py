"""What follows growth: each rung's output layers and figures."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from leafid.graph.tflite import graph_size
from leafid_trainer.architectures.base import Architecture
from leafid_trainer.data.split import Split
from leafid_trainer.growth.engine import Engine
from leafid_trainer.growth.probing import probe_fitter
from leafid_trainer.learning.deployment import Deployed, Deployment, deployed_as_trained
from leafid_trainer.learning.fitting import LayerFitter
from leafid_trainer.networks.building import multiply_adds
from leafid_trainer.networks.graph import Array, Branch, outputs, parameters, rung_nodes
from leafid_trainer.runs.records import BranchKind, Rung
from leafid_trainer.teacher.features import NAME as TEACHER

# With fewer pictures, estimates and thresholds come from cross-validation.
_ENOUGH_PICTURES = 1000


@dataclass(frozen=True)
class Ladder:
    rungs: list[Rung]
    layers: list[Deployed]

    def arrays(self) -> dict[str, Array]:
        arrays: dict[str, Array] = {}
        for rung, deployed in zip(self.rungs, self.layers, strict=True):
            parts = {"held-out": deployed.held_out.layer, "final": deployed.final, "space": deployed.space}
            for role, part in parts.items():
                arrays |= part.packed(f"{role}/{rung['branches']}") if part else {}
        return arrays


def finish_rungs(engine: Engine, split: Split) -> Ladder:
    """An output layer is cheap, so it also learns from pictures that PSLM left out, up to as many as it picked."""
    architecture, fitter, top = engine.architecture, engine.top_fitter, engine.history.top.branches
    picked, validation = engine.samples.in_use, np.flatnonzero(split.validation)
    more = np.random.default_rng(engine.task.seed).permutation(engine.samples.reserve)[: len(picked)]
    in_use = np.unique(np.concatenate([picked, more, engine.pseudo_labelled]))
    ladder = [top[:count] for count in range(len(architecture.first_network()) or 1, len(top) + 1)]

    def trials(pictures: Array) -> list[tuple[Array, Array]]:
        if split.given or split.fair.sum() >= _ENOUGH_PICTURES:
            return []
        every = split.trials(engine.task.labels, np.union1d(pictures, validation))
        return [(learned, tried[split.fair[tried]]) for learned, tried in every if split.fair[tried].any()]

    layers = deploy_students(architecture, fitter, ladder, in_use, validation, trials(in_use))
    for index, branches in enumerate(ladder):
        if not architecture.refits and (dense := engine.history.dense_layer(len(branches))):
            layers[index] = deployed_as_trained(fitter, outputs(branches), dense)
    rungs = [
        _rung(
            deployed,
            len(branches),
            branches[-1].name,
            "shipped" if architecture.is_shipped(branches[-1]) else "learned",
            parameters(branches, len(deployed.final.projection), deployed.final.species_count),
            multiply_adds(rung_nodes(branches), architecture.input_side),
        )
        for branches, deployed in zip(ladder, layers, strict=True)
    ]
    if engine.teacher_is_rung and engine.teacher:
        training, size, below = engine.samples.training, graph_size(engine.teacher.graph), rungs[-1]
        deployment = Deployment(engine.teacher.fitter, [TEACHER], training, earlier=layers[-1].held_out.scores)
        layers += _deployed([deployment], 1, training, validation, trials(training))
        weights = (
            below["parameters"] + size.weights + (len(layers[-1].final.projection) + 1) * engine.task.species_count
        )
        work = below["multiply_adds"] + size.multiply_adds
        rungs.append(_rung(layers[-1], below["branches"] + 1, TEACHER, "teacher", weights, work))
    return Ladder(rungs, layers)


def deploy_students(
    architecture: Architecture,
    fitter: LayerFitter,
    ladder: Sequence[Sequence[Branch]],
    in_use: Array,
    validation: Array,
    trials: Sequence[tuple[Array, Array]],
) -> list[Deployed]:
    """A learned branch has seen the training pictures, so only the rungs before one can be cross-validated."""
    probes = probe_fitter(architecture, fitter, in_use)
    deployments = [Deployment(fitter, outputs(branches), in_use, probes(branches)) for branches in ladder]
    shipped = sum(all(map(architecture.is_shipped, branches)) for branches in ladder)
    return _deployed(deployments, shipped, in_use, validation, trials)


def _deployed(
    deployments: Sequence[Deployment],
    tried: int,
    in_use: Array,
    validation: Array,
    trials: Sequence[tuple[Array, Array]],
) -> list[Deployed]:
    """The first `tried` of them are cross-validated. All rungs share sums that follow the pictures, so those lead."""
    held_out, final = ([each.space(some) for each in deployments] for some in (in_use, np.union1d(in_use, validation)))
    folds = [([each.space(learned) for each in deployments[:tried]], left_out) for learned, left_out in trials]
    return [
        each.fit(held_out[n], final[n], [(spaces[n], left_out) for spaces, left_out in folds if n < tried])
        for n, each in enumerate(deployments)
    ]


def _rung(deployed: Deployed, branches: int, name: str, kind: BranchKind, weights: int, work: int) -> Rung:
    right = list(deployed.cross_validated.values())
    return {
        "branches": branches,
        "newest_branch": name,
        "kind": kind,
        "parameters": weights,
        "multiply_adds": work,
        "validation_top1": deployed.held_out.top1,
        "validation_error": deployed.held_out.error,
        "cross_validated_top1": sum(right) / len(right) if right else None,
        "refuses_others": deployed.refuses_others,
    }

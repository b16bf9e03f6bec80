"""Converts the last rung: the best student, and behind it the teacher with its own output layer."""

from dataclasses import replace

import numpy as np

from leafid.errors import LeafidError
from leafid.graph.splice import joined
from leafid.learning.output_layer import OutputLayer
from leafid.learning.space import SpeciesSpace
from leafid.model.file import Stage
from leafid.model.runtime import Network
from leafid_converters.verify.comparison import ConvertedRung
from leafid_converters.verify.data import VerificationData
from leafid_trainer.runs.run import Run
from leafid_trainer.teacher.dinov2 import INPUT_SIDE

_GRAPH = "teacher.tflite"
# Splicing changes no value, so a few crops show that the whole graph gives what its parts give.
_SPLICE_CHECKS = 4


def convert_teacher(run: Run, space: SpeciesSpace, student: ConvertedRung, data: VerificationData) -> ConvertedRung:
    """Its weights are int8 at any precision, since its output layer was fitted on what those give.

    It is slow, so it is verified on the validation pictures alone, without their augmented copies.
    """
    assert run.teacher
    rung, earlier = run.rungs[-1], student.outputs[:, 0]
    features, crops = data.through_teacher(run.teacher, _SPLICE_CHECKS)

    def converted(role: str) -> tuple[bytes, np.ndarray, np.ndarray]:
        layer = OutputLayer.unpacked(f"{role}/{rung['branches']}", run.arrays)
        tail = layer.graph(half=False, with_earlier=True)
        after = np.stack(list(map(Network(tail), features, earlier)))
        return tail, layer.probabilities(features, earlier), after

    (_, before, after), (tail, own_before, own_after) = converted("held-out"), converted("final")
    graph = joined(run.teacher, tail)
    if not np.allclose(list(map(Network(graph), crops, earlier)), own_after[: len(crops)], atol=1e-3):
        raise LeafidError("the teacher's graph gives other answers than its parts: grow the run with --no-teacher")
    comparison, own = data.compare(before, after), data.compare(own_before, own_after)
    top1, count = float(comparison.after.mean()), rung["branches"]
    stages = (
        replace(student.model.settings.all_stages[0], validation_share=0.0),
        Stage(count, _GRAPH, INPUT_SIDE, top1, teacher=run.options.teacher),
    )
    settings = replace(
        student.model.settings,
        branches=count,
        parameters=rung["parameters"],
        multiply_adds=rung["multiply_adds"],
        validation_top1=top1,
        stages=stages,
        cross_validated_top1=rung["cross_validated_top1"],
        refuses_others=rung["refuses_others"],
    )
    spaces = {**student.model.spaces, count: space.to_bytes()}
    model = replace(student.model, settings=settings, other_graphs={_GRAPH: graph}, spaces=spaces)
    return ConvertedRung(
        model, "teacher, int8", own if own.surely_lost else comparison, after[:, None], data.errors(after)
    )

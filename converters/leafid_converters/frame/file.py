"""Makes `frame.tflite`, and checks it against the runtime's own locate and crop."""

from contextlib import closing
from dataclasses import replace

import numpy as np

from leafid.bench.timing import padded_to
from leafid.errors import LeafidError
from leafid.graph.splice import with_metadata
from leafid.graph.tflite import unpack
from leafid.model.file import FRAME_MARKER, LABELS_FILE, ModelFile, labels_file, with_zip
from leafid.model.identifier import Identifier
from leafid.model.runtime import Network
from leafid_converters.frame.graph import FrameGraph
from leafid_converters.graph.metadata import classifier_metadata
from leafid_trainer.runs.run import Run

_MOST_CHECKED = 200
# Rounding alone turns a few close answers; a faulty graph turns most.
_LEAST_AGREEMENT, _TOLERATED_FRAMES = 0.9, 1


def frame_model(run: Run, model: ModelFile, size: tuple[int, int]) -> tuple[bytes, float]:
    """The file, and the share of the named answers that it shares with the model, less its teacher."""
    stages = tuple(stage for stage in model.settings.all_stages if not stage.teacher)
    student = replace(model, settings=replace(model.settings, stages=stages, branches=stages[-1].branches))
    metadata = classifier_metadata(f"{FRAME_MARKER}, {student.settings.branches} branches", "frame")
    graph = with_metadata(unpack(FrameGraph(student, *size).to_bytes()), metadata)
    network, identifier, agreed = Network(graph), Identifier(student), []
    with closing(run.open_pictures()) as store:
        for index in range(0, len(store.entries), len(store.entries) // _MOST_CHECKED + 1):
            frame = padded_to(store.read(index)[0], size)
            if label := identifier.identify(frame).label:
                agreed.append(int(network(frame).argmax()) == student.settings.species.index(label))
    share = float(np.mean(agreed)) if agreed else 1.0
    if share < _LEAST_AGREEMENT and agreed.count(False) > _TOLERATED_FRAMES:
        raise LeafidError(f"frame.tflite gives only {share:.0%} of the model's answers: convert without --frame")
    return with_zip(graph, {LABELS_FILE: labels_file(student.settings.species)}), share

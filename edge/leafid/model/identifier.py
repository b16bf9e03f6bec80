"""Frame in, label out."""

import threading
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal, NamedTuple

from numpy.typing import NDArray

from leafid.errors import LeafidError
from leafid.inputs.frames import Box, Frame, Pixels, Point, RgbFrame, as_frame
from leafid.messages import say
from leafid.model.file import OTHER_LABELS, ModelFile, Stage, read_model
from leafid.model.ladder import model_path
from leafid.model.locate import Cropper
from leafid.model.runtime import Network, UnsupportedGraph, runtime_name

CANDIDATES = 5
Verdict = Literal["named", "unknown", "no leaf"]


@dataclass(slots=True)
class Candidate:
    label: str
    score: float
    """The calibrated probability of this species, given that the leaf is one of the model's."""


@dataclass(slots=True)
class Result:
    label: str | None
    """The species, or None for "no leaf" and "unknown"."""
    verdict: Verdict
    candidates: list[Candidate]
    """Up to five species, best first, whatever the verdict."""
    box: tuple[Point, ...] | None
    """The four corners of the turned box, in the frame's pixels; None where no leaf stands out."""
    branches: int = 0
    """The rung that gave the answer."""

    def to_json(self) -> dict[str, Any]:
        """The fields that the commands print."""
        return {
            "label": self.label,
            "verdict": self.verdict,
            "candidates": [{"label": each.label, "score": round(each.score, 4)} for each in self.candidates],
            "box": self.box and [[round(x, 1), round(y, 1)] for x, y in self.box],
            "branches": self.branches,
        }


class Prediction(NamedTuple):
    output: NDArray[Any]
    """A probability for each species, then for "unknown" and "no leaf"."""
    branches: int
    sure: bool
    """Whether later stages are not needed."""


class Identifier:
    """Names the leaf in a picture. Threads may share one, and then take turns; one for each thread is faster.

    >>> result = Identifier("ladder/model.tflite").identify(rgb)
    >>> result.label, result.candidates[0].score
    """

    def __init__(self, model: str | Path | ModelFile | None = None, threads: int = 1) -> None:
        """`model` is a file or a ladder; without one, the starter model is used."""
        if threads < 1:
            raise LeafidError(f"threads is {threads}; it must be at least 1")
        self._file = file = model if isinstance(model, ModelFile) else read_model(model_path(model))
        self.settings, self._threads = file.settings, threads
        self.cropper = Cropper(self.settings.input_side, file.locator, self.settings.crop_rule)
        self._locator_tells_leaves = file.locator is not None and self.settings.no_leaf_below is None
        self.networks = [(stage, self._open(stage)) for stage in self.settings.all_stages if not stage.teacher]
        """Each stage before the teacher, with its graph."""
        self.teacher_stage = next((stage for stage in self.settings.stages if stage.teacher), None)
        self._teacher: Network | None = None
        self._teacher_lock = threading.Lock()

    def _open(self, stage: Stage) -> Network:
        network = Network(self._file.graph_of(stage), self._threads)
        if (network.side, network.outputs) != (stage.input_side, len(self.settings.species) + len(OTHER_LABELS)):
            raise LeafidError("the model's settings do not fit its graph: convert it again")
        return network

    def identify(self, picture: Pixels | Frame) -> Result:
        """Identify a uint8 RGB array of height x width x 3, a `BgrFrame` or a `YuvFrame`."""
        frame = as_frame(picture)
        box = self.cropper.locate(frame)
        return self.interpret(self.with_teacher(self.predict(frame, box), frame, box), box, frame.reduction)

    def identify_file(self, path: str | Path) -> Result:
        """Identify a picture file. The box is in the pixels of the full, upright picture."""
        # Pillow and libheif are slow to load, and a camera loop never needs them.
        from leafid.inputs.pictures import read_picture

        picture = read_picture(path)
        return self.identify(RgbFrame(picture.rgb, picture.reduction))

    def predict(self, frame: Frame, box: Box | None) -> Prediction:
        """Run the stages before the teacher, until one is sure."""
        for stage, network in self.networks:
            output = network(frame.crop(box, stage.input_side))
            if sure := bool(stage.exits(output)):
                break
        return Prediction(output, stage.branches, sure)

    def with_teacher(self, prediction: Prediction, frame: Frame, box: Box | None) -> Prediction:
        """The prediction where it is sure or there is no teacher, and otherwise the teacher's."""
        stage = None if prediction.sure else self.teacher_stage
        return self.ask_teacher(frame.crop(box, stage.input_side), prediction) if stage else prediction

    def teacher(self) -> Network | None:
        """The teacher's graph, which is large and so is loaded when first needed. None where it cannot run."""
        with self._teacher_lock:
            if self.teacher_stage and not self._teacher:
                try:
                    self._teacher = self._open(self.teacher_stage)
                except UnsupportedGraph:
                    self.teacher_stage = None
                    say(
                        f"{runtime_name()} cannot load this model's teacher, so it runs without, and is less accurate; "
                        "ai-edge-litert on a 64-bit system can"
                    )
        return self._teacher

    def ask_teacher(self, crop: Pixels, earlier: Prediction) -> Prediction:
        """The teacher's prediction, which takes the `earlier` one into account."""
        if (network := self.teacher()) is None:
            return earlier
        return Prediction(network(crop, earlier.output), self.settings.branches, True)

    def interpret(self, prediction: Prediction, box: Box | None, scale: float = 1.0) -> Result:
        """The result that a prediction stands for."""
        output, branches, _ = prediction
        species, known = self.settings.species, output[:-2]
        best = (-known).argsort(kind="stable")[:CANDIDATES].tolist()
        scores, total = output.tolist(), float(known.sum()) or 1.0
        candidates = [Candidate(species[index], scores[index] / total) for index in best]
        corners = box and box.corners(scale)
        if scores[best[0]] >= max(scores[-2:]):
            return Result(candidates[0].label, "named", candidates, corners, branches)
        if scores[-1] > scores[-2] or (self._locator_tells_leaves and box is None):
            return Result(None, "no leaf", candidates, None, branches)
        return Result(None, "unknown", candidates, corners, branches)

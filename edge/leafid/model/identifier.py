"""Frame in, label out."""

import threading
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray

from leafid.errors import LeafidError
from leafid.inputs.frames import Box, Frame, Pixels, as_frame
from leafid.messages import say
from leafid.model.file import OTHER_LABELS, ModelFile, Stage, read_model
from leafid.model.ladder import model_path
from leafid.model.locate import Cropper
from leafid.model.result import DEFAULT_MIN_SCORE, Candidate, Result, Verdict
from leafid.model.runtime import Network, UnsupportedGraph, runtime_name

CANDIDATES = 5
# Keeps one sure picture from outvoting all the others.
_LEAST_SHARE = 1e-3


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

    def __init__(
        self, model: str | Path | ModelFile | None = None, threads: int = 1, *, min_score: float = DEFAULT_MIN_SCORE
    ) -> None:
        """`model` is a file or a ladder; without one, the starter model is used.

        A leaf is named where both its best score and its familiarity reach `min_score`.
        """
        if not 0 <= min_score <= 1:
            raise LeafidError(f"min_score is {min_score}; it must lie from 0 to 1")
        if threads < 1:
            raise LeafidError(f"threads is {threads}; it must be at least 1")
        self._file = file = model if isinstance(model, ModelFile) else read_model(model_path(model))
        self.settings, self._threads, self.min_score = file.settings, threads, min_score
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
        return self.identify_box(frame, self.cropper.locate(frame))

    def identify_file(self, path: str | Path) -> Result:
        """Identify a picture file. The box is in the pixels of the full, upright picture."""
        return self.identify(_opened(path))

    def identify_box(self, frame: Frame, box: Box | None) -> Result:
        """Identify a leaf that is located already."""
        return self.interpret(self.with_teacher(self.predict(frame, box), frame, box), box, frame.reduction)

    def identify_all(self, picture: Pixels | Frame | str | Path) -> list[Result]:
        """A result for each leaf that lies apart from the others, largest first; none where there is no leaf."""
        frame = _opened(picture)
        boxes: Sequence[Box | None] = self.cropper.locate_all(frame)
        results = [self.identify_box(frame, box) for box in boxes or [None]]
        return [result for result in results if result.verdict != "no leaf"]

    def identify_together(self, pictures: Iterable[Pixels | Frame | str | Path]) -> Result:
        """One result, without a box, from several pictures of one plant. Those that show no leaf do not count."""
        return self.together([self.identify(_opened(picture)) for picture in pictures])

    def together(self, results: Sequence[Result]) -> Result:
        """The same from results that are at hand."""
        if not results:
            raise LeafidError("one answer from several pictures needs at least one picture")
        leaves = [result for result in results if result.verdict != "no leaf"]
        output, branches = joint_output(leaves or results), max(result.branches for result in results)
        return self.interpret(Prediction(output, branches, True), None, located=bool(leaves))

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
        output = network(crop, earlier.output)
        if output[:-2].max() < self.settings.stages[-1].turn_below * output[:-2].sum():
            both = np.sqrt(output) * np.sqrt(network(cv2.flip(crop, -1), earlier.output))
            output = both / both.sum()
        return Prediction(output, self.settings.branches, True)

    def interpret(self, prediction: Prediction, box: Box | None, scale: float = 1.0, located: bool = False) -> Result:
        """The result that a prediction stands for. `located` vouches for a leaf that has no box."""
        output, branches, _ = prediction
        species, scores = self.settings.species, output.tolist()
        best, total = (-output[:-2]).argsort(kind="stable")[:CANDIDATES].tolist(), sum(scores[:-2]) or 1.0
        candidates = [Candidate(species[index], scores[index] / total) for index in best]
        top, (unknown, no_leaf) = scores[best[0]], scores[-2:]
        familiarity = top / (top + max(unknown, no_leaf))
        verdict: Verdict = "named" if min(top / total, familiarity) >= self.min_score else "unknown"
        if no_leaf > max(top, unknown) or (self._locator_tells_leaves and unknown > top and not (box or located)):
            verdict, box = "no leaf", None
        label = candidates[0].label if verdict == "named" else None
        return Result(label, verdict, candidates, box and box.corners(scale), branches, familiarity, species, scores)


def joint_output(results: Sequence[Result]) -> NDArray[Any]:
    """Pictures of one plant share their faults, so their log scores are averaged, and not summed."""
    outputs = np.array([result.outputs for result in results]) + 1e-30
    species = outputs[:, :-2] / outputs[:, :-2].sum(axis=1, keepdims=True)
    shares = np.exp(np.log(species + _LEAST_SHARE * species.mean(axis=0)).mean(axis=0))
    odds = np.exp(np.log(outputs[:, -2:] / outputs[:, :-2].max(axis=1, keepdims=True)).mean(axis=0))
    output = np.append(shares, shares.max() * odds)
    return np.asarray(output / output.sum())


def _opened(picture: Pixels | Frame | str | Path) -> Frame:
    if not isinstance(picture, str | Path):
        return as_frame(picture)
    # Pillow and libheif are slow to load, and a camera loop never needs them.
    from leafid.inputs.pictures import read_picture

    return read_picture(picture).frame()

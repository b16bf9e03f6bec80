"""Frame in, label out."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from leafid.errors import LeafidError
from leafid.inputs.frames import Box, Frame, Pixels, Point, RgbFrame
from leafid.model.file import model_path, read_model
from leafid.model.locate import Cropper
from leafid.model.runtime import Network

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

    def to_json(self) -> dict[str, Any]:
        """The fields that the commands print."""
        return {
            "label": self.label,
            "verdict": self.verdict,
            "candidates": [{"label": each.label, "score": round(each.score, 4)} for each in self.candidates],
            "box": self.box and [[round(x, 1), round(y, 1)] for x, y in self.box],
        }


def as_frame(picture: Pixels | Frame) -> Frame:
    """Arrays are RGB; any other layout says so through its own class."""
    if isinstance(picture, np.ndarray):
        return RgbFrame(picture)
    if not isinstance(picture, Frame):
        raise LeafidError(f"a frame must be a NumPy array, not {type(picture).__name__}; for a file, use identify_file")
    return picture


class Identifier:
    """Names the leaf in a picture. Use one for each thread.

    >>> result = Identifier("ladder/model.tflite").identify(rgb)
    >>> result.label, result.candidates[0].score
    """

    def __init__(self, model: str | Path | None = None, threads: int = 1) -> None:
        """`model` is a file or a ladder; without one, the starter model is used."""
        if threads < 1:
            raise LeafidError(f"threads is {threads}; it must be at least 1")
        file = read_model(model_path(model))
        self.settings = file.settings
        self.network = Network(file.graph, threads)
        self.cropper = Cropper(self.settings.input_side, file.locator, self.settings.crop_rule)
        self._locator_tells_leaves = file.locator is not None and self.settings.no_leaf_below is None

    def identify(self, picture: Pixels | Frame) -> Result:
        """Identify a uint8 RGB array of height x width x 3, a `BgrFrame` or a `YuvFrame`."""
        frame = as_frame(picture)
        crop, box = self.cropper(frame)
        return self.interpret(self.network(crop), box, frame.reduction)

    def identify_file(self, path: str | Path) -> Result:
        """Identify a picture file. The box is in the pixels of the full, upright picture."""
        # Pillow and libheif are slow to load, and a camera loop never needs them.
        from leafid.inputs.pictures import read_picture

        picture = read_picture(path)
        return self.identify(RgbFrame(picture.rgb, picture.reduction))

    def interpret(self, output: NDArray[Any], box: Box | None, scale: float = 1.0) -> Result:
        """The result for the network's output: a probability for each species, then "unknown" and "no leaf"."""
        species = self.settings.species
        known = output[:-2]
        best = (-known).argsort(kind="stable")[:CANDIDATES].tolist()
        scores, total = output.tolist(), float(known.sum()) or 1.0
        candidates = [Candidate(species[index], scores[index] / total) for index in best]
        corners = box and box.corners(scale)
        if scores[best[0]] >= max(scores[-2:]):
            return Result(candidates[0].label, "named", candidates, corners)
        if scores[-1] > scores[-2] or (self._locator_tells_leaves and box is None):
            return Result(None, "no leaf", candidates, None)
        return Result(None, "unknown", candidates, corners)

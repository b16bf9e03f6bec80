"""Keeps the answer steady on video."""

from typing import Any

import cv2
from numpy.typing import NDArray

from leafid.inputs.frames import Frame, Pixels
from leafid.model.identifier import Identifier, Result, as_frame

_NEWEST_WEIGHT = 0.3
_HOLDER_BONUS = 1.6
_FRAMES_TO_FOLLOW = 4
_GLIMPSE_SIDE = 32
# The mean change of a glimpse's bytes, of 255, above which a frame shows another scene.
_CUT = 14


class SteadyIdentifier:
    """Identifies the frames of one video, in order.

    Scores are averaged over recent frames, and the present answer wins a near tie. Both start afresh at a cut,
    and once four frames in a row agree on another answer.
    """

    def __init__(self, identifier: Identifier) -> None:
        self._identifier = identifier
        self._glimpse: Pixels | None = None
        self._average: NDArray[Any] | None = None
        self._held = self._challenger = self._streak = 0

    def identify(self, picture: Pixels | Frame) -> Result:
        """The result for the next frame."""
        frame = as_frame(picture)
        crop, box = self._identifier.cropper(frame)
        output = self._identifier.network(crop)
        newest = int(output.argmax())
        self._streak = self._streak + 1 if newest == self._challenger else 1
        self._challenger = newest
        outvoted = newest != self._held and self._streak >= _FRAMES_TO_FOLLOW
        if self._is_cut(frame) or outvoted or self._average is None:
            self._average, self._held = output, newest
        self._average = self._average + _NEWEST_WEIGHT * (output - self._average)
        shown = self._average.copy()
        if shown.argmax() != self._held:
            shown[self._held] *= _HOLDER_BONUS
            self._held = int(shown.argmax())
        return self._identifier.interpret(shown, box, frame.reduction)

    def _is_cut(self, frame: Frame) -> bool:
        before, self._glimpse = self._glimpse, frame.crop(None, _GLIMPSE_SIDE)
        return before is None or cv2.norm(before, self._glimpse, cv2.NORM_L1) > _CUT * before.size

"""Skips the frames of a scene that does not change, so that a camera over an empty desk leaves the processor idle."""

from collections.abc import Callable
from dataclasses import replace

import cv2

from leafid.inputs.frames import Frame, Pixels
from leafid.model.result import Result

_GLIMPSE_SIDE = 32
# A scene is still while no byte of its glimpse changes by more than this. Noise beyond it only costs the saving.
_NOISE = 16
_PASSES_TO_SETTLE = 4
# The glimpse can miss a change of focus, so a frame is looked at after this many are skipped.
_MOST_SKIPPED = 30


class StillScene:
    def __init__(self, look: Callable[[Frame, bool], tuple[list[Result], bool]]) -> None:
        """`look` gives a frame's results, and whether they are final. It is told when it must look afresh."""
        self._look, self._results = look, list[Result]()
        self._glimpse: Pixels | None = None
        self._size, self._settled, self._skipped = (0, 0), 0, 0

    def results(self, frame: Frame) -> list[Result]:
        glimpse = frame.crop(None, _GLIMPSE_SIDE)
        if self._glimpse is None or frame.size != self._size or cv2.norm(glimpse, self._glimpse, cv2.NORM_INF) > _NOISE:
            self._glimpse, self._size, self._settled = glimpse, frame.size, 0
        if self._settled >= _PASSES_TO_SETTLE and self._skipped < _MOST_SKIPPED:
            self._skipped += 1
            return list(map(replace, self._results))
        before, (self._results, final) = self._results, self._look(frame, self._skipped >= _MOST_SKIPPED)
        same = [each.label for each in before] == [each.label for each in self._results]
        self._settled, self._skipped = self._settled + 1 if final and same else 0, 0
        return self._results

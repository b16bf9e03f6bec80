"""Follows a leaf that moves, so that the networks run only on frames that could change its answer."""

import math

import cv2

from leafid.inputs.frames import Box, Frame, Pixels, Point, mean_change

_SAMPLED_SIDE, _GLIMPSE_SIDE = 32, 8
# A leaf looks the same while the bytes of its upright glimpse stay this close on average, of 255.
_SAME_LOOK = 5
_MOST_SKIPPED = 7
# A leaf slides where it moves by this share of its length, and its step changes by less than that share of itself.
_LEAST_STEP, _STEADY_STEP = 0.03, 0.6
# Within this share of the frame from its edge, little of a leaf shows and its box jumps, so any short step is a slide.
_RIM, _SHORT_STEP = 0.2, 0.5


class Follower:
    def __init__(self) -> None:
        self._centre: Point | None = None
        self._step: Point = 0, 0
        self._glimpse: Pixels | None = None
        self._confirmed, self._skipped = False, 0

    def skips(self, frame: Frame, box: Box | None, final: bool) -> bool:
        """Whether the last answer can stand for this frame. `final` says whether that answer has stopped changing.

        It can while the leaf looks as it did, wherever it is now, and while the leaf slides across the frame's edge.
        Without a box, the whole frame stands for the leaf.
        """
        before, step_before, self._centre = self._centre, self._step, box and box.centre
        self._step = (box.centre[0] - before[0], box.centre[1] - before[1]) if box and before else (0, 0)
        crossing = box is not None and _crosses_edge(box, frame.size, self._step, step_before)
        self._confirmed &= (box is None) == (before is None)
        glimpse = None if crossing else _glimpse(frame, box)
        same = final and _look_alike(glimpse, self._glimpse)
        if self._skipped < _MOST_SKIPPED and (crossing or (same and self._confirmed)):
            self._skipped += 1
            return True
        self._glimpse, self._confirmed, self._skipped = glimpse, same, 0
        return False


def _crosses_edge(box: Box, size: tuple[int, int], step: Point, step_before: Point) -> bool:
    moved = math.hypot(*step)
    if moved <= _LEAST_STEP * box.length or all(0 <= x <= size[0] and 0 <= y <= size[1] for x, y in box.corners()):
        return False
    at_rim = any(abs(place / side - 0.5) > 0.5 - _RIM for place, side in zip(box.centre, size, strict=True))
    return math.dist(step, step_before) < _STEADY_STEP * moved or (at_rim and moved < _SHORT_STEP * box.length)


def _glimpse(frame: Frame, box: Box | None) -> Pixels:
    """The same whichever way the box points along its leaf."""
    small = cv2.resize(frame.crop(box, _SAMPLED_SIDE), (_GLIMPSE_SIDE,) * 2, interpolation=cv2.INTER_AREA)
    return cv2.addWeighted(small, 0.5, cv2.flip(small, -1), 0.5, 0)


def _look_alike(one: Pixels | None, other: Pixels | None) -> bool:
    return one is not None and other is not None and mean_change(one, other) < _SAME_LOOK

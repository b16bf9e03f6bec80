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
        appeared_or_left = (box is None) != (self._centre is None)
        crossing = self._slides(box) and box is not None and _overhangs(box, frame.size)
        self._confirmed &= not appeared_or_left
        glimpse = None if crossing else _glimpse(frame, box)
        same = final and _look_alike(glimpse, self._glimpse)
        if self._skipped < _MOST_SKIPPED and (crossing or (same and self._confirmed)):
            self._skipped += 1
            return True
        self._glimpse, self._confirmed, self._skipped = glimpse, same, 0
        return False

    def _slides(self, box: Box | None) -> bool:
        before, step_before, self._centre = self._centre, self._step, box and box.centre
        self._step = (box.centre[0] - before[0], box.centre[1] - before[1]) if box and before else (0, 0)
        step = math.hypot(*self._step)
        return bool(
            box and step > _LEAST_STEP * box.length and math.dist(self._step, step_before) < _STEADY_STEP * step
        )


def _overhangs(box: Box, size: tuple[int, int]) -> bool:
    return not all(0 <= x <= size[0] and 0 <= y <= size[1] for x, y in box.corners())


def _glimpse(frame: Frame, box: Box | None) -> Pixels:
    """The same whichever way the box points along its leaf."""
    small = cv2.resize(frame.crop(box, _SAMPLED_SIDE), (_GLIMPSE_SIDE,) * 2, interpolation=cv2.INTER_AREA)
    return cv2.addWeighted(small, 0.5, cv2.flip(small, -1), 0.5, 0)


def _look_alike(one: Pixels | None, other: Pixels | None) -> bool:
    return one is not None and other is not None and mean_change(one, other) < _SAME_LOOK

"""Finds the leaf and crops it upright. Training, conversion and the device all come through here."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import islice
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

from leafid.inputs.frames import Box, Frame, Pixels
from leafid.model.runtime import Network

MOST_LEAVES = 24
# Blobs that may turn out to be no leaf before the search for the largest one ends.
_MOST_TRIES = 3
# A blob is worth a close-up from this mask value and mass on. The close-up spans so many of its lengths, and at least
# this share of the frame's shorter side.
GLIMPSED, GLIMPSED_CELLS = 128, 1.0
CLOSE_UP_LENGTHS, LEAST_CLOSE_UP = 1.6, 0.25
# About a thumbnail's mean colour, which becomes grey, this doubles differences of hue and softens those of light.
VIVID, GREY = 2 * np.eye(3) - (2 - 0.6) / 3, 128


@dataclass(frozen=True)
class CropRule:
    """How a mask becomes a box. It travels in each model, so that any client can follow it."""

    faint: int = 77
    """Mask values up to this, of 255, are background."""
    sure: int = 230
    """The leaf's strongest value must reach this."""
    least_cells: float = 4.0
    """The least mass of a leaf, in fully covered cells of the mask."""
    least_share: float = 0.7
    """The leaf's least share of the whole mask's mass; below it, no single leaf stands out."""
    reach: float = 2.3
    """The box reaches this many standard deviations of the mask from its centre."""
    turned_from: float = 1.0
    """The box turns with a leaf that is at least this many times as long as wide. Otherwise it stays upright."""
    close_up_below: float = 0.0
    """A leaf that is shorter than this share of the frame's shorter side is located again, in a close-up."""
    second_look: bool = False
    """Whether a mask without a `sure` value is taken again in vivid colours, which brings out pale leaves."""


LEAF_RULE = CropRule(sure=160, least_share=0.0, close_up_below=0.42)
"""The rule of new runs. A field's default is what a file means that does not name it."""


def boxes_around(mask: NDArray[Any], width: float, height: float, rule: CropRule) -> Iterator[tuple[Box, bool]]:
    """Each blob's box, heaviest first, and whether it is surely a leaf. The uint8 mask spans `width` x `height`."""
    mask = cv2.threshold(mask, rule.faint, 0, cv2.THRESH_TOZERO)[1]
    count, numbers = cv2.connectedComponents(mask)
    blobs = iter([mask][: count - 1])
    if count > 2:
        masses = np.bincount(numbers.ravel().astype(np.intp), mask.ravel())
        if masses.max() < rule.least_share * masses.sum():
            return
        blobs = (mask * (numbers == number) for number in (-masses).argsort(kind="stable")[:-1])
    for blob in blobs:
        moments, peak = cv2.moments(blob), cv2.minMaxLoc(blob)[1]
        sure = moments["m00"] >= rule.least_cells * 255 and peak >= rule.sure
        if sure or (rule.close_up_below and moments["m00"] >= GLIMPSED_CELLS * 255 and peak >= GLIMPSED):
            yield _box(moments, width / mask.shape[1], height / mask.shape[0], rule), sure


def box_around(mask: NDArray[Any], width: float, height: float, rule: CropRule) -> Box | None:
    """The box of the largest leaf in a mask."""
    return next((box for box, sure in boxes_around(mask, width, height, rule) if sure), None)


def _box(moments: dict[str, float], cell_width: float, cell_height: float, rule: CropRule) -> Box:
    mass = moments["m00"]
    # A cell has a variance of its own, 1/12, which keeps a needle's box from collapsing.
    xx = (moments["mu20"] / mass + 1 / 12) * cell_width**2
    yy = (moments["mu02"] / mass + 1 / 12) * cell_height**2
    xy = moments["mu11"] / mass * cell_width * cell_height
    spread = math.hypot((xx - yy) / 2, xy)
    along, across, angle = (xx + yy) / 2 + spread, (xx + yy) / 2 - spread, math.atan2(2 * xy, yy - xx) / 2
    if along < rule.turned_from**2 * across:
        along, across, angle = yy, xx, 0
    long = rule.reach * math.sqrt(along)
    # Stretching only halfway to a square keeps a narrow leaf narrow, yet shows its margin.
    short = math.sqrt(long * rule.reach * math.sqrt(across))
    sin, cos = math.sin(angle), math.cos(angle)
    centre = ((moments["m10"] / mass + 0.5) * cell_width, (moments["m01"] / mass + 0.5) * cell_height)
    return Box(centre, (short * cos, -short * sin), (long * sin, long * cos))


class Cropper:
    """Turns frames into a network's input. Without a locator it takes the whole frame."""

    def __init__(self, side: int, locator: bytes | None, rule: CropRule) -> None:
        self._side, self._rule = side, rule
        self._locator = None if locator is None else Network(locator)

    def locate(self, frame: Frame) -> Box | None:
        """The largest leaf's box, or None where no leaf stands out."""
        return next(self._leaves(frame, self._rule, _MOST_TRIES), None)

    def locate_all(self, frame: Frame) -> list[Box]:
        """A box for each leaf that lies apart from the others, largest first."""
        boxes: list[Box] = []
        for box in self._leaves(frame, replace(self._rule, least_share=0), MOST_LEAVES):
            # Two parts of one leaf lead to the same close-up.
            if all(math.dist(box.centre, other.centre) > math.hypot(*box.right) / 2 for other in boxes):
                boxes.append(box)
        return boxes

    def mask(self, frame: Frame, part: Box | None) -> NDArray[Any]:
        """The locator's coarse view of where leaves are, in a part of the frame."""
        assert self._locator
        mask = self._locator(thumbnail := frame.crop(part, self._locator.side))[..., 0]
        if self._rule.second_look and mask.max() < self._rule.sure:
            vivid = cv2.transform(thumbnail, np.column_stack([VIVID, GREY - VIVID @ cv2.mean(thumbnail)[:3]]))
            mask = np.maximum(mask, self._locator(vivid)[..., 0])
        return mask

    def _leaves(self, frame: Frame, rule: CropRule, tries: int) -> Iterator[Box]:
        if self._locator is None or rule.sure > 255:
            return
        for box, sure in islice(boxes_around(self.mask(frame, None), *frame.size, rule), tries):
            if box.length < rule.close_up_below * min(frame.size):
                yield from filter(None, [self._in_close_up(frame, box)])
            elif sure:
                yield box

    def _in_close_up(self, frame: Frame, rough: Box) -> Box | None:
        half = max(CLOSE_UP_LENGTHS * rough.length, LEAST_CLOSE_UP * min(frame.size)) / 2
        mask = self.mask(frame, Box.square(rough.centre, 2 * half))
        found = (box for box, sure in boxes_around(mask, 2 * half, 2 * half, self._rule) if sure)
        if (box := min(found, key=lambda each: math.dist(each.centre, (half, half)), default=None)) is None:
            return None
        return box._replace(centre=(box.centre[0] + rough.centre[0] - half, box.centre[1] + rough.centre[1] - half))

    def __call__(self, frame: Frame) -> tuple[Pixels, Box | None]:
        """The crop, and the box that it was cut from."""
        box = self.locate(frame)
        return frame.crop(box, self._side), box

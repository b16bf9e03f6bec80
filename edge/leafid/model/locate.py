"""Finds the leaf and crops it upright. Training, conversion and the device all come through here."""

import math
from dataclasses import dataclass
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

from leafid.inputs.frames import Box, Frame, Pixels
from leafid.model.runtime import Network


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


def box_around(mask: NDArray[Any], width: int, height: int, rule: CropRule) -> Box | None:
    """The box of the one leaf in a uint8 mask that spans a `width` x `height` frame."""
    mask = cv2.threshold(mask, rule.faint, 0, cv2.THRESH_TOZERO)[1]
    count, blobs = cv2.connectedComponents(mask)
    if count > 2:
        masses = np.bincount(blobs.ravel(), mask.ravel())
        heaviest = masses.argmax()
        if masses[heaviest] < rule.least_share * masses.sum():
            return None
        mask = mask * (blobs == heaviest)
    moments = cv2.moments(mask)
    mass = moments["m00"]
    if mass < rule.least_cells * 255 or cv2.minMaxLoc(mask)[1] < rule.sure:
        return None

    cell_width, cell_height = width / mask.shape[1], height / mask.shape[0]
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
        """The leaf's box, or None where no single leaf stands out."""
        if self._locator is None:
            return None
        mask = self._locator(frame.crop(None, self._locator.side))[..., 0]
        return box_around(mask, *frame.size, self._rule)

    def __call__(self, frame: Frame) -> tuple[Pixels, Box | None]:
        """The crop, and the box that it was cut from."""
        box = self.locate(frame)
        return frame.crop(box, self._side), box

"""Frames, and how a turned box is cut from them."""

import math
from abc import ABC, abstractmethod
from typing import Any, NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray

from leafid.errors import LeafidError

Pixels = NDArray[Any]
"""uint8, height x width x 3, in RGB order."""
Point = tuple[float, float]

MAX_FRAME_SIDE = 32_000
_MOST_COPIED_BYTES_A_PIXEL = 100
# Training sees pictures of about this many pixels along a side, or fewer.
_LONGEST_SAMPLED = 640


class Box(NamedTuple):
    """A turned rectangle in a frame whose top left pixel covers (0, 0) to (1, 1)."""

    centre: Point
    right: Point
    """From the centre to the middle of the crop's right edge."""
    down: Point
    """From the centre to the middle of the crop's bottom edge, along the leaf."""

    @classmethod
    def whole(cls, width: float, height: float) -> "Box":
        """The box that is the frame itself."""
        return cls((width / 2, height / 2), (width / 2, 0), (0, height / 2))

    @classmethod
    def from_corners(cls, corners: tuple[Point, ...]) -> "Box":
        """The inverse of `corners`."""
        (x0, y0), (x1, y1), (x2, y2), _ = corners
        return cls(((x0 + x2) / 2, (y0 + y2) / 2), ((x1 - x0) / 2, (y1 - y0) / 2), ((x2 - x1) / 2, (y2 - y1) / 2))

    @classmethod
    def square(cls, centre: Point, side: float) -> "Box":
        return cls(centre, (side / 2, 0), (0, side / 2))

    @property
    def length(self) -> float:
        """Of its longer side."""
        return 2 * max(math.hypot(*self.right), math.hypot(*self.down))

    def scaled(self, across: float, down: float) -> "Box":
        """This box in a frame that is stretched by these factors."""
        return Box(*((x * across, y * down) for x, y in self))

    def corners(self, scale: float = 1.0) -> tuple[Point, ...]:
        """Top left, top right, bottom right and bottom left of the crop."""
        (x, y), (right_x, right_y), (down_x, down_y) = self
        return tuple(
            ((x + across * right_x + along * down_x) * scale, (y + across * right_y + along * down_y) * scale)
            for across, along in ((-1, -1), (1, -1), (1, 1), (-1, 1))
        )


def crop(frame: Pixels, box: Box | None, side: int) -> Pixels:
    """The box stretched to a square; the whole frame where there is no box."""
    if box is None:
        return cv2.resize(frame, (side, side))
    (x, y), (right_x, right_y), (down_x, down_y) = box
    reach_x, reach_y = abs(right_x) + abs(down_x) + 2, abs(right_y) + abs(down_y) + 2
    left, top = max(0, int(x - reach_x)), max(0, int(y - reach_y))
    around = frame[top : int(y + reach_y), left : int(x + reach_x)]
    if 0 < around.size <= _MOST_COPIED_BYTES_A_PIXEL * side**2:
        # A slanted walk misses the cache at every row. Copying the rows first brings them in at full speed.
        frame, x, y = around.copy(), x - left, y - top
    step, first = 2 / side, 1 / side - 1
    # OpenCV puts a pixel's centre at whole coordinates, half a pixel before ours.
    crop_to_frame = np.array(
        (
            (right_x * step, down_x * step, x + (right_x + down_x) * first - 0.5),
            (right_y * step, down_y * step, y + (right_y + down_y) * first - 0.5),
        )
    )
    flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
    return cv2.warpAffine(frame, crop_to_frame, (side, side), flags=flags, borderMode=cv2.BORDER_REPLICATE)


def mean_change(one: Pixels, other: Pixels) -> float:
    """By how much the bytes of two crops differ on average, of 255."""
    return float(cv2.norm(one, other, cv2.NORM_L1) / one.size)


class Frame(ABC):
    """A picture in a camera's own layout. Colours are converted after cropping, when few pixels are left."""

    size: tuple[int, int]
    """Width and height, upright."""
    reduction = 1.0
    """The pixels of the user's picture for each of this frame's, along a side."""
    seconds: float | None = None
    """When it was taken, counted from any start; None where that is not known."""

    @abstractmethod
    def crop(self, box: Box | None, side: int) -> Pixels:
        """The box as a square of RGB pixels; the whole frame where there is no box."""


class RgbFrame(Frame):
    """A uint8 array of height x width x 3."""

    def __init__(self, pixels: Pixels, reduction: float = 1.0) -> None:
        if not isinstance(pixels, np.ndarray):
            hint = "OpenCV gives None where it cannot read" if pixels is None else "for a file, use identify_file"
            raise LeafidError(f"a frame must be a NumPy array, not {type(pixels).__name__}; {hint}")
        if pixels.dtype != np.uint8 or pixels.ndim != 3 or pixels.shape[2] != 3 or not pixels.size:
            raise LeafidError(f"a frame must be uint8, height x width x 3; this is {pixels.dtype}, {pixels.shape}")
        self.size = pixels.shape[1], pixels.shape[0]
        self.reduction = reduction
        if max(self.size) > MAX_FRAME_SIDE:
            raise LeafidError(f"a frame's sides are limited to {MAX_FRAME_SIDE} pixels; shrink it first")
        # OpenCV would copy a reversed view, such as bgr[..., ::-1], at every call.
        self._pixels = pixels if pixels.strides[1:] == (3, 1) else np.ascontiguousarray(pixels)

    def crop(self, box: Box | None, side: int) -> Pixels:
        return crop(self._pixels, box, side)

    def rgb(self) -> Pixels:
        """The whole frame."""
        return self._pixels


class BgrFrame(RgbFrame):
    """An array in OpenCV's byte order."""

    def crop(self, box: Box | None, side: int) -> Pixels:
        return cv2.cvtColor(super().crop(box, side), cv2.COLOR_BGR2RGB)

    def rgb(self) -> Pixels:
        return cv2.cvtColor(super().rgb(), cv2.COLOR_BGR2RGB)


class Photo(RgbFrame):
    """A still picture. There is time to average its pixels before they are sampled, which steadies the answer."""

    def __init__(self, pixels: Pixels, reduction: float = 1.0) -> None:
        super().__init__(pixels, reduction)
        self._halvings = [self._pixels]
        while max(self._halvings[-1].shape) > _LONGEST_SAMPLED and min(self._halvings[-1].shape[:2]) > 1:
            height, width = (length // 2 for length in self._halvings[-1].shape[:2])
            even = self._halvings[-1][: 2 * height, : 2 * width]
            self._halvings.append(cv2.resize(even, (width, height), interpolation=cv2.INTER_AREA))

    def crop(self, box: Box | None, side: int) -> Pixels:
        if box is None:
            return crop(self._halvings[-1], None, side)
        level = min(max(0, math.ceil(math.log2(box.length / _LONGEST_SAMPLED))), len(self._halvings) - 1)
        return crop(self._halvings[level], box.scaled(0.5**level, 0.5**level), side)


def as_frame(picture: Pixels | Frame) -> Frame:
    """Arrays are RGB; any other layout says so through its own class."""
    return picture if isinstance(picture, Frame) else RgbFrame(picture)

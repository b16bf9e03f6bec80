"""Lifts a leaf off a desk, a floor or a hand, where no plain sheet lies behind it. Its masks are model-labelled.

The locator says roughly where the leaf is. That gives a histogram of the leaf's colours and one of its surroundings',
and each pixel near the leaf then goes to the side that its colour speaks for.
"""

from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

from leafid.augment.cutout import Mask, without_specks
from leafid.inputs.frames import Box, Pixels, RgbFrame
from leafid.model.locate import Cropper

_WINDOW_LENGTHS = 1.3
_BINS = 32
_ROUNDS = 2
# The least that place alone leaves open, near the leaf.
_LEAST_DOUBT = 0.08
# A mask is kept where colour alone puts this share of the leaf on its side, and it agrees this well with the locator.
_LEAST_SEPARATION, _LEAST_OVERLAP = 0.8, 0.6
_SURFACE_SIDE = 256


def lift_out(picture: Pixels, cropper: Cropper) -> Mask | None:
    """The largest leaf's mask, or None where no leaf stands out, or its colours are those of its surroundings."""
    frame = RgbFrame(picture)
    if (box := cropper.locate(frame)) is None:
        return None
    half = _WINDOW_LENGTHS * box.length / 2
    rough = cropper.mask(frame, Box.square(box.centre, 2 * half))
    cell = 2 * half / len(rough)
    left, top = (middle - half + cell / 2 - 0.5 for middle in box.centre)
    placed = cv2.warpAffine(rough.astype(np.float32) / 255, np.array([[cell, 0, left], [0, cell, top]]), frame.size)
    near = cv2.dilate((placed > 0.3).astype(np.uint8), np.ones((round(3 * cell) | 1,) * 2, np.uint8))
    odds = np.clip(placed, _LEAST_DOUBT, 1 - _LEAST_DOUBT)
    odds = near * odds / (1 - odds)
    levels = cv2.GaussianBlur(picture, (3, 3), 0) // (256 // _BINS)
    colours = (levels[..., 0].astype(np.int32) * _BINS + levels[..., 1]) * _BINS + levels[..., 2]
    around = cv2.dilate(near, np.ones((round(6 * cell) | 1,) * 2, np.uint8)) > 0
    inside = placed > 0.8
    outside = around & (placed < 0.15)
    for _ in range(_ROUNDS):
        if not (inside.any() and outside.any()):
            return None
        ratio = (_histogram(colours[inside]) / _histogram(colours[outside]))[colours]
        inside = cv2.GaussianBlur(ratio * odds / (1 + ratio * odds), (0, 0), max(1, cell / 8)) > 0.5
        outside = around & ~inside
    located = placed > 0.5
    if (inside & located).sum() <= _LEAST_OVERLAP * (inside | located).sum():
        return None
    if min(np.mean(ratio[inside] > 1), np.mean(ratio[outside] < 1)) < _LEAST_SEPARATION:
        return None
    return without_specks(inside.astype(np.uint8), holes=0.03, dust=0.15)


def _histogram(colours: NDArray[Any]) -> NDArray[Any]:
    counts = np.bincount(colours, minlength=_BINS**3).astype(np.float32) / len(colours)
    smooth = cv2.GaussianBlur(counts.reshape(_BINS, _BINS, _BINS), (3, 3), 0)
    return np.asarray(
        np.convolve(smooth.ravel(), np.array([0.25, 0.5, 0.25], np.float32), "same") + np.float32(0.02 / _BINS**3)
    )


def bare_surface(picture: Pixels, mask: Mask) -> Pixels:
    """What the leaf lay on, with its place filled from the surface beside it."""
    size = [max(1, side * _SURFACE_SIDE // max(mask.shape)) for side in mask.shape[::-1]]
    surface = cv2.resize(picture, size, interpolation=cv2.INTER_AREA)
    hole = cv2.dilate(cv2.resize(mask, size, interpolation=cv2.INTER_AREA), np.ones((11, 11), np.uint8)) > 0
    if hole.all():
        return np.full_like(surface, np.median(picture[mask < 255], axis=0) if (mask < 255).any() else 128)
    for step in range(_SURFACE_SIDE // 16, _SURFACE_SIDE, _SURFACE_SIDE // 16):
        for axis, shift in ((0, step), (0, -step), (1, step), (1, -step)):
            filled = hole & ~np.roll(hole, shift, axis)
            surface[filled], hole = np.roll(surface, shift, axis)[filled], hole & ~filled
        if not hole.any():
            break
    return surface

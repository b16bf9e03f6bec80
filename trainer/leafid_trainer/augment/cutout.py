"""Separates a leaf from a plain sheet by colour, so that augmentation can move it onto other backgrounds."""

from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

from leafid.inputs.frames import Pixels

Mask = NDArray[Any]
"""uint8, height x width: 255 on the leaf."""

_GRID = 48
_SHEET_TOLERANCE = 14
_SHADOW_DEPTH = 0.3
_LEAF_CONTRAST = 0.55


def cut_out(picture: Pixels) -> Mask | None:
    """The leaf's mask, or None where the picture is not of one leaf on a plain sheet."""
    sheet = _sheet(picture)
    if sheet is None:
        return None
    # In log ratios a shadow lowers all three channels alike, while a leaf also shifts the hue.
    red, green, blue = cv2.split(cv2.log((picture.astype(np.float32) + 20) / (sheet + 20)))
    hue_shift = cv2.max(cv2.max(red, green), blue) - cv2.min(cv2.min(red, green), blue)
    darkening = np.abs(red + green + blue) / 3
    contrast = cv2.blur(1.5 * hue_shift + np.maximum(darkening - _SHADOW_DEPTH, 0), (2, 2), anchor=(0, 0))
    strong = contrast[contrast > _LEAF_CONTRAST]
    if not 0.003 < strong.size / contrast.size < 0.9:
        return None
    mask = (contrast > max(0.35, 0.45 * float(np.median(strong)))).astype(np.uint8)
    outlines, _ = cv2.findContours(mask, cv2.RETR_CCOMP, cv2.CHAIN_APPROX_SIMPLE)
    areas = [cv2.contourArea(outline, oriented=True) for outline in outlines]
    largest = max(abs(area) for area in areas)
    # Dust goes, and glints within the blade are filled; holes wind the other way round than blobs.
    for outline, area in zip(outlines, areas, strict=True):
        if abs(area) < largest * (0.0005 if area > 0 else 0.02):
            cv2.drawContours(mask, [outline], 0, (int(area > 0),), cv2.FILLED)
    return np.asarray(mask * np.uint8(255)) if mask.any() else None


def _sheet(picture: Pixels) -> NDArray[Any] | None:
    """The sheet's smoothly lit colour at every pixel, fitted from the picture's rim."""
    small = cv2.resize(picture, (_GRID, _GRID)).reshape(-1, 3).astype(np.float32)
    y, x = (np.indices((_GRID, _GRID), np.float32) / (_GRID - 1) * 2 - 1).reshape(2, -1)
    terms = np.stack([np.ones_like(x), x, y, x * x, y * y, x * y], axis=1)
    rim = np.maximum(np.abs(x), np.abs(y)) > 0.9
    on_sheet = rim & (np.abs(small - np.median(small[rim], axis=0)).max(axis=1) < 3 * _SHEET_TOLERANCE)
    for _ in range(3):
        if on_sheet[rim].mean() < 0.4:
            return None
        fitted = terms @ np.linalg.lstsq(terms[on_sheet], small[on_sheet], rcond=1e-3)[0]
        on_sheet = np.abs(small - fitted).max(axis=1) < _SHEET_TOLERANCE
    if on_sheet[rim].mean() < 0.75:
        return None
    sheet: NDArray[Any] = fitted.clip(0, 255).reshape(_GRID, _GRID, 3).astype(np.float32)
    return cv2.resize(sheet, (picture.shape[1], picture.shape[0]))

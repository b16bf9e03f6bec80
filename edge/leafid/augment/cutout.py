"""Separates a leaf from a plain sheet by colour, so that augmentation can move it onto other backgrounds.

The sheet's colour is fitted as a quadratic in x and y. With r = log(pixel / sheet) for each channel, a shadow lowers
all three alike, while a leaf also shifts the hue:

    contrast = 1.5 · (max r - min r)  +  max(0, |mean r| - 0.3)
"""

from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

from leafid.inputs.frames import Pixels

Mask = NDArray[Any]
"""uint8, height x width: 255 on the leaf."""

# Added to pixel and sheet, so that noise in the dark gives no large ratio.
_DARK_OFFSET = 20
_HUE_WEIGHT = 1.5
_SHADOW_DEPTH = 0.3
# Contrast that is surely leaf, and the shares of the picture that may have it.
_LEAF_CONTRAST = 0.55
_LEAST_COVER, _MOST_COVER = 0.003, 0.9
# The outline lies at this share of the leaf's median contrast, and no lower than the least.
_OUTLINE_SHARE, _LEAST_OUTLINE = 0.45, 0.35
# As shares of the largest blob's area: smaller holes are glints, and smaller blobs are dust.
_GLINT, _DUST = 0.0005, 0.02

# The sheet is fitted on a thumbnail, starting from the rim beyond this share of the way from the middle.
_GRID, _RIM = 48, 0.9
_FITS = 3
# The grey levels by which a sheet may differ from its fit; the first guess, a flat colour, is allowed three times that.
_SHEET_TOLERANCE = 14
# The shares of the rim that must be sheet, during the fit and after it.
_RIM_TO_GO_ON, _RIM_TO_ACCEPT = 0.4, 0.75


def cut_out(picture: Pixels) -> Mask | None:
    """The leaf's mask, or None where the picture is not of one leaf on a plain sheet."""
    sheet = _sheet(picture)
    if sheet is None:
        return None
    red, green, blue = cv2.split(cv2.log((picture.astype(np.float32) + _DARK_OFFSET) / (sheet + _DARK_OFFSET)))
    hue_shift = cv2.max(cv2.max(red, green), blue) - cv2.min(cv2.min(red, green), blue)
    darkening = np.abs(red + green + blue) / 3
    contrast = cv2.blur(_HUE_WEIGHT * hue_shift + np.maximum(darkening - _SHADOW_DEPTH, 0), (2, 2), anchor=(0, 0))
    strong = contrast[contrast > _LEAF_CONTRAST]
    if not _LEAST_COVER < strong.size / contrast.size < _MOST_COVER:
        return None
    mask = (contrast > max(_LEAST_OUTLINE, _OUTLINE_SHARE * float(np.median(strong)))).astype(np.uint8)
    return without_specks(mask, _GLINT, _DUST)


def without_specks(mask: NDArray[Any], holes: float, dust: float) -> Mask | None:
    """A mask of 0 and 1, without the holes and blobs that are below these shares of the largest blob's area."""
    outlines, _ = cv2.findContours(mask, cv2.RETR_CCOMP, cv2.CHAIN_APPROX_SIMPLE)
    areas = [cv2.contourArea(outline, oriented=True) for outline in outlines]
    largest = max(abs(area) for area in areas)
    # Holes wind the other way round than blobs.
    for outline, area in zip(outlines, areas, strict=True):
        if abs(area) < largest * (holes if area > 0 else dust):
            cv2.drawContours(mask, [outline], 0, (int(area > 0),), cv2.FILLED)
    return np.asarray(mask * np.uint8(255)) if mask.any() else None


def _sheet(picture: Pixels) -> NDArray[Any] | None:
    """The sheet's smoothly lit colour at every pixel, fitted from the picture's rim."""
    small = cv2.resize(picture, (_GRID, _GRID)).reshape(-1, 3).astype(np.float32)
    y, x = (np.indices((_GRID, _GRID), np.float32) / (_GRID - 1) * 2 - 1).reshape(2, -1)
    terms = np.stack([np.ones_like(x), x, y, x * x, y * y, x * y], axis=1)
    rim = np.maximum(np.abs(x), np.abs(y)) > _RIM
    on_sheet = rim & (np.abs(small - np.median(small[rim], axis=0)).max(axis=1) < 3 * _SHEET_TOLERANCE)
    for _ in range(_FITS):
        if on_sheet[rim].mean() < _RIM_TO_GO_ON:
            return None
        fitted = terms @ np.linalg.lstsq(terms[on_sheet], small[on_sheet], rcond=1e-3)[0]
        on_sheet = np.abs(small - fitted).max(axis=1) < _SHEET_TOLERANCE
    if on_sheet[rim].mean() < _RIM_TO_ACCEPT:
        return None
    sheet: NDArray[Any] = fitted.clip(0, 255).reshape(_GRID, _GRID, 3).astype(np.float32)
    return cv2.resize(sheet, (picture.shape[1], picture.shape[0]))

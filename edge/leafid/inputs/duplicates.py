"""Finds copies of one picture, resized or saved again."""

from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

from leafid.inputs.frames import Pixels

FINGERPRINT_SIDE = 24
_NEIGHBOURS = 8
_EXACT_KD_TREE = {"algorithm": 4}
# Grey levels by which the fingerprints of two copies may differ: in any quarter of a side, and in any one cell.
_COARSE_TOLERANCE = 2.5
_FINE_TOLERANCE = 12


def fingerprint(rgb: Pixels) -> Pixels:
    """A tiny grey version of a whole picture."""
    return cv2.resize(cv2.cvtColor(rgb, cv2.COLOR_RGB2GRAY), (FINGERPRINT_SIDE,) * 2, interpolation=cv2.INTER_AREA)


def copy_pairs(some: Pixels, others: Pixels) -> tuple[NDArray[Any], NDArray[Any]]:
    """Indices into two stacks of fingerprints, which pair each of `some` with its nearest copies among `others`."""
    cell = FINGERPRINT_SIDE // 4
    ours, theirs = (
        prints.reshape(-1, 4, cell, 4, cell).mean(axis=(2, 4), dtype=np.float32).reshape(-1, 16)
        for prints in (some, others)
    )
    tree = cv2.flann.Index(theirs, _EXACT_KD_TREE)  # type: ignore[arg-type]
    near = tree.knnSearch(ours, min(_NEIGHBOURS, len(theirs)), params={})[0].astype(np.intp)
    first, column = np.nonzero(np.abs(ours[:, None] - theirs[near]).max(axis=2) < _COARSE_TOLERANCE)
    second = near[first, column]
    same = np.abs(some[first].astype(np.int16) - others[second]).max(axis=(1, 2)) <= _FINE_TOLERANCE
    return first[same], second[same]

"""The boxes that a locator would give for drawn frames, and the same boxes in the pictures behind those."""

from collections.abc import Sequence

import cv2
import numpy as np

from leafid.augment.cutout import Mask
from leafid.inputs.frames import Box
from leafid.model.locate import CropRule, box_around
from leafid_trainer.networks.graph import Array

_LOCATOR_ERROR = 0.045


def true_box(blade: Mask | None, shape: Sequence[int], rule: CropRule) -> Box:
    """The box that a perfect locator would give; the whole frame where there is no blade."""
    height, width = shape[:2]
    small = None if blade is None else cv2.resize(blade, (32, 32), interpolation=cv2.INTER_AREA)
    box = None if small is None else box_around(small, width, height, rule)
    return box or Box.whole(width, height)


def mislocated(box: Box, random: np.random.Generator) -> Box:
    """As a real locator might give it."""
    return _box(_matrix(box) @ (np.eye(3) + np.vstack([random.normal(0, _LOCATOR_ERROR, (2, 3)), np.zeros(3)])))


def before_pose(box: Box, pose: Array, widening: float = 1.0) -> Box:
    """A frame's box, in the picture that `pose` took into the frame."""
    return _box(np.linalg.solve(np.vstack([pose, (0, 0, 1)]), _matrix(box)) @ np.diag([widening, widening, 1]))


def _matrix(box: Box) -> Array:
    """From the square between -1 and 1 to the box."""
    return np.vstack([np.column_stack([box.right, box.down, box.centre]), (0, 0, 1)])


def _box(matrix: Array) -> Box:
    right, down, centre = (tuple(column) for column in matrix[:2].T)
    return Box(centre, right, down)

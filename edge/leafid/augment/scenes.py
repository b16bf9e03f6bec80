"""Augments a picture as a camera might have seen it: another pose, backdrop, light and focus."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

from leafid.augment.backdrops import any_backdrop, turned
from leafid.augment.cutout import Mask
from leafid.inputs.frames import Box, Pixels

_OWN_SHEET_SHARE = 0.25
_SURFACE_SHARE = 0.35
_NOISE_SIDE = 768
_MOST_ZOOM = 1.4


@dataclass(frozen=True)
class Scene:
    """The frame to fill, and what may lie behind the leaf."""

    size: tuple[int, int] = (352, 352)
    """Width and height."""
    fill: tuple[float, float] = (0.55, 0.95)
    """The range of the leaf's length, as a share of the frame's short side."""
    photos: Sequence[Pixels] = ()
    surfaces: Sequence[Pixels] = ()
    """What the collection's own leaves lay on. Every species is shown there, so that none is known by its desk."""
    own_sheet_share: float = _OWN_SHEET_SHARE


def augment(
    picture: Pixels, mask: Mask | None, random: np.random.Generator, scene: Scene
) -> tuple[Pixels, NDArray[Any]]:
    """A new frame, and the 2 x 3 matrix that took the picture's pixels into it.

    A picture without a mask keeps its own surroundings.
    """
    if mask is None:
        pose = _reframe(picture, random, scene.size)
        frame = cv2.warpAffine(picture, pose, scene.size, borderMode=cv2.BORDER_REFLECT)
    else:
        pose = _lay_down(mask, random, scene)
        if (step := int(abs(np.linalg.det(pose[:, :2])) ** -0.5)) > 2:
            # A camera averages what it cannot resolve.
            picture = cv2.blur(picture, (step | 1, step | 1))
        if random.random() > scene.own_sheet_share:
            frame = laid_on(_backdrop(random, scene), picture, mask, pose, random)
        else:
            sheet_colour = np.median(picture[[0, -1], ::8].reshape(-1, 3), axis=0).tolist()
            frame = cv2.warpAffine(picture, pose, scene.size, borderValue=sheet_colour)
    return expose(frame, random), pose


def _backdrop(random: np.random.Generator, scene: Scene) -> Pixels:
    if scene.surfaces and random.random() < _SURFACE_SHARE:
        return turned(random, scene.surfaces[int(random.integers(len(scene.surfaces)))], scene.size)
    return any_backdrop(random, scene.size, scene.photos)


def _turn(random: np.random.Generator, degrees: float) -> NDArray[Any]:
    """A rotation, mirrored half of the time, with the slight squeeze of a tilted camera."""
    rotation = cv2.getRotationMatrix2D((0, 0), degrees, 1)[:, :2]
    tilt = np.eye(2) + random.normal(0, 0.035, (2, 2))
    return np.asarray(rotation @ tilt @ np.diag([random.choice([-1, 1]), 1]))


def _quarter_turn(random: np.random.Generator) -> NDArray[Any]:
    """Near a multiple of 90 degrees, so that little from beyond a photo's edge comes into view."""
    return _turn(random, 90 * random.integers(4) + random.normal(0, 12))


def _lay_down(mask: Mask, random: np.random.Generator, scene: Scene) -> NDArray[Any]:
    length = min(scene.size) * random.uniform(*scene.fill)
    room = np.maximum(np.array(scene.size) - length, 0) / 2
    return pose_at(mask, random, length, np.array(scene.size) / 2 + random.uniform(-room, room))


def pose_at(
    mask: Mask, random: np.random.Generator, length: float, centre: NDArray[Any], degrees: float | None = None
) -> NDArray[Any]:
    """The 2 x 3 matrix that gives a cut-out this length and place; at any angle, unless one is given."""
    left, top, width, height = cv2.boundingRect(mask)
    linear = _turn(random, random.uniform(0, 360) if degrees is None else degrees) * length / max(width, height)
    return np.column_stack([linear, centre - linear @ (left + width / 2, top + height / 2)])


def _reframe(picture: Pixels, random: np.random.Generator, size: tuple[int, int]) -> NDArray[Any]:
    extent = np.array(picture.shape[1::-1])
    zoom, turn = random.uniform(1.0, _MOST_ZOOM), _quarter_turn(random)
    linear = zoom * np.diag(size) @ turn @ np.diag(1 / extent)
    centre = np.array(size) * (0.5 + random.uniform(-0.5, 0.5, 2) * (zoom - 1))
    return np.column_stack([linear, centre - linear @ extent / 2])


def random_part(box: Box, share: float, random: np.random.Generator) -> Box:
    """A turned part of a box, with at most this share of its side."""
    share /= random.uniform(1.0, _MOST_ZOOM)
    axes = np.column_stack([box.right, box.down])
    right, down = (share * axes @ _quarter_turn(random)).T.tolist()
    centre = box.centre + axes @ random.uniform(share - 1, 1 - share, 2)
    return Box(tuple(centre), tuple(right), tuple(down))


def laid_on(backdrop: Pixels, picture: Pixels, mask: Mask, pose: NDArray[Any], random: np.random.Generator) -> Pixels:
    """The backdrop with a cut-out on it, which may cast a shadow."""
    size = backdrop.shape[1::-1]
    leaf, mask = cv2.warpAffine(picture, pose, size, borderMode=cv2.BORDER_REPLICATE), cv2.warpAffine(mask, pose, size)
    if random.random() < 0.5:
        shift = np.column_stack([np.eye(2), random.normal(0, 0.012 * min(size), 2)])
        shadow = cv2.blur(cv2.warpAffine(mask, shift, size), (int(random.integers(3, 14)),) * 2)
        light = cv2.convertScaleAbs(shadow, alpha=-random.uniform(0.1, 0.55), beta=255)
        backdrop = cv2.multiply(backdrop, cv2.cvtColor(light, cv2.COLOR_GRAY2RGB), scale=1 / 255)
    alpha = cv2.GaussianBlur(mask, (3, 3), 0).astype(np.float32) / 255
    if random.random() < 0.6:
        # Pull the edge in, or a rim of the old sheet would give every pasted leaf away.
        alpha *= alpha * alpha
    return cv2.blendLinear(leaf, backdrop, alpha, 1 - alpha)


@cache
def _noise() -> NDArray[np.uint8]:
    return np.random.default_rng(0).normal(128, 32, (_NOISE_SIDE, _NOISE_SIDE, 3)).clip(0, 255).astype(np.uint8)


def expose(frame: Pixels, random: np.random.Generator) -> Pixels:
    """Vary white balance, saturation, exposure, focus and sensor noise."""
    height, width = frame.shape[:2]
    saturation = random.uniform(0.7, 1.3)
    mixing = np.diag(np.exp(random.normal(0, 0.07, 3))) @ (saturation * np.eye(3) + (1 - saturation) / 3)
    frame = cv2.transform(frame, mixing * np.exp(random.normal(0, 0.15)))
    haze = random.uniform(0, 0.12) * random.random()
    curve = haze + (1 - haze) * np.linspace(0, 1, 256) ** np.exp(random.normal(-0.05, 0.2))
    frame = cv2.LUT(frame, (curve * 255).round().astype(np.uint8))
    if random.random() < 0.5:
        frame = cv2.GaussianBlur(frame, (5, 5), sigmaX=random.uniform(0.3, 1.2), sigmaY=random.uniform(0.3, 1.2))
    if random.random() < 0.6:
        top, left = random.integers(_NOISE_SIDE - height), random.integers(_NOISE_SIDE - width)
        strength = random.uniform(0, 0.16)
        frame = cv2.addWeighted(frame, 1, _noise()[top : top + height, left : left + width], strength, -128 * strength)
    return frame

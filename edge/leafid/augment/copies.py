"""The crops that a model learns from: each picture as it is, then augmented copies of it."""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import cv2
import numpy as np

from leafid.augment.cutout import Mask
from leafid.augment.lifting import bare_surface, lift_out
from leafid.augment.scenes import Scene, augment, expose
from leafid.inputs.frames import Pixels, RgbFrame, crop
from leafid.model.locate import Cropper, CropRule
from leafid.parallel import in_parallel, per_thread

VALIDATION_COPIES = 3
"""A picture is validated as it is and in two augmentations, so that decisions also hold behind a camera."""
KEPT_SIDE = 512
_SURROUNDINGS = 1.35
_UNCROPPED_COPY = 5
_UNCROPPED_EVERY = 8
# A lifted leaf's outline is less true than one cut from a sheet, so this share of its copies keep their surroundings.
_UNLIFTED_SHARE = 0.25
_SMALL_SHARE, _SMALL_FILL = 0.15, (0.28, 0.55)
_SURFACES_A_SPECIES, _MOST_SURFACES = 6, 240
# A sheet with no channel darker than this is white, which the drawn backdrops cover.
_WHITE = 170


@dataclass(frozen=True)
class Cropping:
    """All that decides what a run's crops look like."""

    side: int
    locator: bytes | None
    rule: CropRule
    new_scenes: bool
    seed: int


@dataclass(frozen=True)
class Original:
    picture: Pixels
    mask: Mask | None
    lifted: bool
    """Whether the mask comes from the locator, and not from a plain sheet."""


class Copier:
    """Makes crops through the device's own locate-and-crop code."""

    def __init__(self, cropping: Cropping, scene: Scene | None = None) -> None:
        self._cropping, self._scene = cropping, scene or Scene()
        self.cropper = per_thread(lambda: Cropper(cropping.side, cropping.locator, cropping.rule))

    def original(self, picture: Pixels, mask: Mask | None) -> Original:
        """`mask` is the one from a plain sheet, if any."""
        if mask is not None or not (self._cropping.new_scenes and self._cropping.locator):
            return Original(picture, mask, False)
        return Original(picture, lift_out(picture, self.cropper()), True)

    def own_scene(self, labels: Sequence[str], read: Callable[[int], tuple[Pixels, Mask | None]]) -> Scene:
        """A scene with what a few leaves of each species lay on, where that is not white paper."""
        if not (self._cropping.locator and self._cropping.new_scenes):
            return Scene()
        seen, turns = Counter[str](), {}
        for index in np.random.default_rng(self._cropping.seed).permutation(len(labels)).tolist():
            turns[index] = seen[labels[index]] = seen[labels[index]] + 1
        chosen = sorted((index for index in turns if turns[index] <= _SURFACES_A_SPECIES), key=turns.__getitem__)

        def surface(index: int) -> Pixels | None:
            leaf = self.original(*read(index))
            if leaf.mask is None or (not leaf.lifted and min(cv2.mean(leaf.picture, ~leaf.mask)[:3]) > _WHITE):
                return None
            return bare_surface(leaf.picture, leaf.mask)

        return Scene(surfaces=[each for each in in_parallel(surface, chosen[:_MOST_SURFACES]) if each is not None])

    def copies(self, original: Original, key: int, copies: range) -> Pixels:
        """Some copies of one picture; copy 0 is the picture as it is. Each depends only on `key`, number and seed."""
        side, crops, plain = self._cropping.side, [], self.cropper()(RgbFrame(original.picture))[0]
        for copy in copies:
            random = np.random.default_rng([self._cropping.seed, key, copy])
            if copy == 0:
                crops.append(plain)
            elif self._cropping.locator is None:
                crops.append(nudged(plain, random, side // 10))
            elif not self._cropping.new_scenes:
                crops.append(nudged(plain, random, side // 50))
            elif copy % _UNCROPPED_EVERY == _UNCROPPED_COPY:
                # This is what the network sees where the locator finds nothing, or a client has no locator.
                crops.append(expose(crop(original.picture, None, side), random))
            else:
                crops.append(self.in_new_scene(original, random))
        return np.stack(crops)

    def in_new_scene(self, original: Original, random: np.random.Generator) -> Pixels:
        scene, mask = self._scene, original.mask
        if random.random() < _SMALL_SHARE:
            scene = replace(scene, fill=_SMALL_FILL)
        if original.lifted:
            scene, mask = replace(scene, own_sheet_share=0), None if random.random() < _UNLIFTED_SHARE else mask
        return self.cropper()(RgbFrame(augment(original.picture, mask, random, scene)[0]))[0]


def kept_part(picture: Pixels, cropper: Cropper) -> Pixels:
    """What is learned from: the leaf and a rim around it, so that a small leaf in a large photo keeps its detail."""
    if max(picture.shape) <= KEPT_SIDE:
        return picture
    if box := cropper.locate(RgbFrame(picture)):
        reach = max(_SURROUNDINGS * float(np.hypot(*box.down)), KEPT_SIDE / 2)
        (left, right), (top, bottom) = ((max(0, round(x - reach)), round(x + reach)) for x in box.centre)
        picture = picture[top:bottom, left:right]
    scale = min(1, KEPT_SIDE / max(picture.shape))
    size = [max(1, round(side * scale)) for side in picture.shape[1::-1]]
    return cv2.resize(picture, size, interpolation=cv2.INTER_AREA)


def nudged(picture: Pixels, random: np.random.Generator, reach: int) -> Pixels:
    """Shifted, and mirrored half of the time."""
    side, mirror = len(picture), random.choice([1, -1])
    shift_x, shift_y = random.integers(-reach, reach + 1, 2)
    matrix = np.array([[mirror, 0, shift_x + (side - 1) * (mirror < 0)], [0, 1, shift_y]], np.float64)
    return cv2.warpAffine(picture, matrix, (side, side), flags=cv2.INTER_NEAREST, borderMode=cv2.BORDER_REFLECT)

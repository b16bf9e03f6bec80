"""The crops that a network learns from: each picture as it is, then augmented copies of it."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cache, lru_cache

import cv2
import numpy as np

from leafid.inputs.frames import Box, Pixels, RgbFrame, crop
from leafid.model.locate import Cropper, CropRule
from leafid.parallel import in_parallel, per_thread
from leafid_trainer.augment.scenes import Scene, augment, expose, random_part
from leafid_trainer.data.store import Store

VALIDATION_COPIES = 3
"""A picture is validated as it is and in two augmentations, so that decisions also hold behind a camera."""
_UNCROPPED_COPY = 5
_UNCROPPED_EVERY = 8
# Of the patches of a photo that has a box, the share that come from within it.
_BOXED_SHARE = 0.5
_DECODED_PICTURES = 800


@dataclass(frozen=True)
class Cropping:
    """All that decides what a run's crops look like."""

    side: int
    locator: bytes | None
    rule: CropRule
    new_scenes: bool
    seed: int


class Examples:
    """Makes crops through the device's own locate-and-crop code. A crop depends only on picture, copy and seed."""

    def __init__(self, store: Store, cropping: Cropping) -> None:
        self.store, self.side, self.cropping = store, cropping.side, cropping
        self._cropper = per_thread(lambda: Cropper(cropping.side, cropping.locator, cropping.rule))
        self._read_often = lru_cache(_DECODED_PICTURES)(store.read)
        self._box_often = cache(self.box)

    def box(self, index: int) -> Box | None:
        """The box of a picture as it is."""
        return self._cropper().locate(RgbFrame(self.store.read(index)[0]))

    def crops(self, wanted: Sequence[tuple[int, range]]) -> Iterator[Pixels]:
        """For each picture and range of copies, those crops as one batch. Copy 0 is the picture as it is."""
        return in_parallel(lambda request: self.copies(*request), wanted)

    def copies(self, index: int, copies: range) -> Pixels:
        """Some copies of one picture."""
        picture, mask = self.store.read(index)
        key, crops = int(self.store.entries[index].key, 16), []
        plain, locates = self._cropper()(RgbFrame(picture))[0], self.cropping.locator is not None
        for copy in copies:
            random = np.random.default_rng([self.cropping.seed, key, copy])
            if copy == 0:
                crops.append(plain)
            elif not locates:
                crops.append(_nudged(plain, random, self.side // 10))
            elif not self.cropping.new_scenes:
                crops.append(_nudged(plain, random, self.side // 50))
            elif copy % _UNCROPPED_EVERY == _UNCROPPED_COPY:
                # This is what the network sees where the locator finds nothing, or a client has no locator.
                crops.append(expose(crop(picture, None, self.side), random))
            else:
                crops.append(self._cropper()(RgbFrame(augment(picture, mask, random, Scene())[0]))[0])
        return np.stack(crops)

    def patch(self, index: int, side: int, random: np.random.Generator) -> Pixels:
        """A square from anywhere in a crop that is augmented anew."""
        picture, mask = self._read_often(index)
        if self.cropping.locator is None:
            whole = _nudged(crop(picture, None, self.side), random, self.side // 10)
        elif mask is not None:
            whole = self._cropper()(RgbFrame(augment(picture, mask, random, Scene())[0]))[0]
        else:
            # A photo keeps its surroundings, so only the patch itself need be drawn.
            box = self._box_often(index) if random.random() < _BOXED_SHARE else None
            part = random_part(box or Box.whole(*picture.shape[1::-1]), side / self.side, random)
            return expose(crop(picture, part, side), random)
        top, left = random.integers(self.side - side + 1, size=2)
        return whole[top : top + side, left : left + side]


def _nudged(picture: Pixels, random: np.random.Generator, reach: int) -> Pixels:
    """Shifted, and mirrored half of the time."""
    side, mirror = len(picture), random.choice([1, -1])
    shift_x, shift_y = random.integers(-reach, reach + 1, 2)
    matrix = np.array([[mirror, 0, shift_x + (side - 1) * (mirror < 0)], [0, 1, shift_y]], np.float64)
    return cv2.warpAffine(picture, matrix, (side, side), flags=cv2.INTER_NEAREST, borderMode=cv2.BORDER_REFLECT)

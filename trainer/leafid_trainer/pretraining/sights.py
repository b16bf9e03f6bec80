"""Draws what the quick view learns from: a crop as a camera gives it, and the same view as the teacher is to see it.

The teacher's crop has no backdrop, odd light or blur, so the branches learn to look past those. A few thousand pictures
would be learned by heart, so leaves are also bent, recoloured and heaped, and photos are mixed.
"""

from collections.abc import Sequence
from dataclasses import replace

import cv2
import numpy as np

from leafid.augment.backdrops import any_backdrop, turned
from leafid.augment.cutout import without_specks
from leafid.augment.scenes import Scene, augment, expose, laid_on, pose_at, random_part
from leafid.inputs.frames import Box, Pixels, crop
from leafid.model.locate import CropRule
from leafid_trainer.architectures.gcnn import Gcnn
from leafid_trainer.networks.graph import Array
from leafid_trainer.pretraining.boxes import before_pose, mislocated, true_box
from leafid_trainer.pretraining.pool import Specimen
from leafid_trainer.pretraining.props import bent, other_thing, recoloured, waves

SIDE = Gcnn.input_side
_SIZE = (SIDE, SIDE)
_BENT_SHARE, _RECOLOURED_SHARE, _UNCROPPED_SHARE, _SHADED_SHARE, _TINTED_SHARE = 0.65, 0.2, 0.06, 0.5, 0.3
_SHEET_BRIGHTNESS = 245
_LARGEST_GLINT = 0.03


class Sights:
    """`odds` says how often each specimen is drawn, against others that have a mask as it does, or lack one."""

    def __init__(self, specimens: Sequence[Specimen], odds: Array, photos: Sequence[Pixels]) -> None:
        self._specimens, self._scene = [*map(_without_glints, specimens)], Scene((288, 288), (0.6, 1.0), photos)
        cut_out = np.array([each.mask is not None for each in specimens])
        self._leaf_odds, self._foliage_odds = odds * cut_out, odds * ~cut_out
        single = {self._part_of_a_leaf: 0.06, self._heap: 0.06} if cut_out.any() else {}
        foliage = {} if cut_out.all() else {self._foliage: 0.33, self._mixed_foliage: 0.08}
        self._shares = {self._no_leaf: 0.05} | single | foliage
        self._whole_leaf_share = 0.42 * cut_out.any()

    def pair(self, random: np.random.Generator) -> tuple[Pixels, Pixels]:
        """The student's crop and the teacher's."""
        shares = np.array([*self._shares.values(), self._whole_leaf_share])
        if (kind := random.choice(len(shares), p=shares / shares.sum())) == len(self._shares):
            seen, clean = self._whole_leaf(random)
        else:
            clean = list(self._shares)[kind](random)
            seen = expose(clean, random)
        if random.random() < _SHADED_SHARE:
            light = 1 + waves(random, _SIZE, int(random.integers(2, 7)), random.uniform(0, 0.2))
            seen = cv2.multiply(seen, cv2.merge([light] * 3), dtype=cv2.CV_8U)
        return seen, clean

    def _drawn(self, random: np.random.Generator, odds: Array) -> Specimen:
        return self._specimens[random.choice(len(odds), p=odds / odds.sum())]

    def _leaf(self, random: np.random.Generator) -> Specimen:
        leaf = self._drawn(random, self._leaf_odds)
        leaf = bent(leaf, random) if random.random() < _BENT_SHARE else leaf
        return recoloured(leaf, random) if random.random() < _RECOLOURED_SHARE else leaf

    def _whole_leaf(self, random: np.random.Generator) -> tuple[Pixels, Pixels]:
        leaf, size = self._leaf(random), self._scene.size
        assert leaf.mask is not None
        assert leaf.blade is not None
        frame, pose = augment(leaf.picture, leaf.mask, random, self._scene)
        box = true_box(cv2.warpAffine(leaf.blade, pose, size), frame.shape, CropRule())
        # A little wider, so that the teacher sees all that the student may.
        wider = before_pose(box, pose, 1.08)
        if random.random() < _UNCROPPED_SHARE:
            box = Box.whole(*size)
        alpha = crop(np.pad(leaf.mask[1:-1, 1:-1], 1), wider, SIDE).astype(np.float32) / 255
        sheet = np.full((*_SIZE, 3), _SHEET_BRIGHTNESS, np.uint8)
        clean = cv2.blendLinear(crop(leaf.picture, wider, SIDE), sheet, alpha, 1 - alpha)
        return crop(frame, mislocated(box, random), SIDE), clean

    def _part_of_a_leaf(self, random: np.random.Generator) -> Pixels:
        return self._strewn(random, 1, SIDE * random.uniform(1.1, 2.2))

    def _heap(self, random: np.random.Generator) -> Pixels:
        length = SIDE * random.uniform(0.15, 0.6)
        return self._strewn(random, int(random.uniform(1, 3.5) * SIDE / length) + 1, length)

    def _strewn(self, random: np.random.Generator, count: int, length: float) -> Pixels:
        """Copies of one leaf, among plants or on any surface."""
        leaf, among_plants = self._leaf(random), self._foliage_odds.any() and random.random() < 0.6
        assert leaf.mask is not None
        frame = self._foliage(random) if among_plants else any_backdrop(random, _SIZE, self._scene.photos)
        scale = min(1, 1.5 * length / max(cv2.boundingRect(leaf.mask)[2:]))
        picture, mask = (cv2.resize(each, None, fx=scale, fy=scale) for each in (leaf.picture, leaf.mask))
        for _ in range(count if mask.any() else 0):
            pose = pose_at(mask, random, length * random.uniform(0.7, 1.2), SIDE * random.uniform(0.15, 0.85, 2))
            frame = laid_on(frame, cv2.convertScaleAbs(picture, alpha=random.uniform(0.7, 1.4)), mask, pose, random)
        return frame

    def _foliage(self, random: np.random.Generator) -> Pixels:
        photo = self._drawn(random, self._foliage_odds).picture
        height, width = photo.shape[:2]
        whole = (
            Box.whole(width, height)
            if random.random() < 0.5
            else Box.square((width / 2, height / 2), min(height, width))
        )
        part = crop(photo, random_part(whole, min(1, random.uniform(0.5, 1.3)), random), SIDE)
        if random.random() < _TINTED_SHARE:
            mixing = np.eye(3) + random.normal(0, 0.2, (3, 3))
            part = cv2.transform(part, mixing + (1 - mixing.sum(axis=1, keepdims=True)) / 3)
        return part

    def _mixed_foliage(self, random: np.random.Generator) -> Pixels:
        photos = self._scene.photos
        other = (
            self._foliage(random)
            if random.random() < 0.6
            else turned(random, photos[int(random.integers(len(photos)))], _SIZE)
        )
        field = waves(random, _SIZE, int(random.integers(2, 7)), np.exp(random.uniform(-2, 2)))
        share = (0.6 + field[..., 0]).clip(0, 1)
        return cv2.blendLinear(self._foliage(random), other, share, 1 - share)

    def _no_leaf(self, random: np.random.Generator) -> Pixels:
        return crop(other_thing(random, self._scene), None, SIDE)


def _without_glints(leaf: Specimen) -> Specimen:
    """Gloss looks like a white sheet, and leaves holes in a mask that the teacher would take for damage."""
    return leaf if leaf.mask is None else replace(leaf, mask=without_specks(leaf.mask // 255, _LARGEST_GLINT, 0))

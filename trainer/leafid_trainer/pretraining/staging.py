"""Composes the frames that the locator learns from, each with the mask of its leaves."""

from collections.abc import Sequence

import cv2
import numpy as np

from leafid.augment.backdrops import any_backdrop, turned
from leafid.augment.cutout import Mask
from leafid.augment.scenes import Scene, augment, expose, laid_on, pose_at
from leafid.inputs.frames import Pixels
from leafid_trainer.networks.graph import Array
from leafid_trainer.pretraining.pool import Specimen
from leafid_trainer.pretraining.props import hand, recoloured, thing, wood_coloured

_FRAMES = ((192, 144), (192, 144), (224, 126), (160, 160))
_RECOLOURED_SHARE = 0.5
_WOOD_SHARE = 0.2
_HANDS = 400
_SHARES = {
    "one leaf": 0.46,
    "several": 0.14,
    "on a palm": 0.06,
    "pinched": 0.08,
    "among plants": 0.03,
    "as scanned": 0.07,
    "foliage": 0.03,
    "no leaf": 0.13,
}


def _is_foliage(picture: Pixels) -> bool:
    small = cv2.resize(picture, (16, 16), interpolation=cv2.INTER_AREA).astype(int)
    rim = np.concatenate([small[[0, -1]].reshape(-1, 3), small[:, [0, -1]].reshape(-1, 3)])
    return bool((2 * rim[:, 1] - rim[:, 0] - rim[:, 2] > 16).mean() > 0.5)


def _halved(leaf: Specimen) -> Specimen:
    mask, blade = (None if each is None else each[::2, ::2].copy() for each in (leaf.mask, leaf.blade))
    return Specimen(leaf.picture[::2, ::2].copy(), mask, blade)


class Stager:
    def __init__(self, specimens: Sequence[Specimen], photos: Sequence[Pixels]) -> None:
        self._photos, self._leaves = photos, [_halved(each) for each in specimens if each.mask is not None]
        self._foliage = [each.picture for each in specimens if each.mask is None and _is_foliage(each.picture)]
        self._hands = [hand(np.random.default_rng(seed)) for seed in range(_HANDS)]

    def frame(self, seed: int) -> tuple[Pixels, Mask]:
        """A frame, and where its leaves' blades are."""
        random = np.random.default_rng(seed)
        kind, size = random.choice(list(_SHARES), p=list(_SHARES.values())), _FRAMES[random.integers(len(_FRAMES))]
        blades, short = np.zeros(size[::-1], np.uint8), min(size)
        foliage = self._foliage[int(random.integers(len(self._foliage)))] if self._foliage else None
        if kind == "as scanned":
            leaf = self._leaf(random)
            assert leaf.blade is not None
            return expose(leaf.picture, random), leaf.blade
        if kind == "foliage" and foliage is not None:
            return augment(foliage, None, random, Scene(size))[0], blades
        frame = any_backdrop(random, size, self._photos)
        if random.random() < _WOOD_SHARE:
            frame = wood_coloured(frame, random)
        if kind == "among plants" and foliage is not None:
            frame = cv2.GaussianBlur(turned(random, foliage, size), (0, 0), random.uniform(2, 5))

        def put(specimen: Specimen, length: float, centre: Array, degrees: float | None = None) -> None:
            nonlocal frame
            assert specimen.mask is not None
            pose = pose_at(specimen.mask, random, length, centre, degrees)
            frame = laid_on(frame, specimen.picture, specimen.mask, pose, random)
            if specimen.blade is not None:
                np.maximum(blades, cv2.warpAffine(specimen.blade, pose, size), out=blades)

        def anywhere(length: float) -> Array:
            room = np.maximum(np.array(size) - 0.9 * length, 0) / 2
            return np.asarray(np.array(size) / 2 + random.uniform(-room, room))

        a_hand, length = self._hands[random.integers(_HANDS)], short * np.exp(random.uniform(np.log(0.16), np.log(1.2)))
        if random.random() < (0.6 if kind == "no leaf" else 0.1):
            other = a_hand if random.random() < 0.5 else thing(random, self._photos)
            put(other, short * random.uniform(0.3, 1.3), anywhere(short / 2))
        if kind == "several":
            length, places = short * random.uniform(0.16, 0.42), list[Array]()
            for centre in (anywhere(length) for _ in range(random.integers(3, 14))):
                if all(np.hypot(*(centre - other)) > 0.95 * length for other in places):
                    places.append(centre)
                    put(self._leaf(random), length * random.uniform(0.7, 1.1), centre)
        elif kind == "on a palm":
            length = short * random.uniform(0.25, 0.75)
            put(a_hand, length * random.uniform(1.8, 3.5), centre := anywhere(length))
            put(self._leaf(random), length, centre)
        elif kind != "no leaf":
            length = length if kind == "one leaf" and random.random() < 0.55 else short * random.uniform(0.4, 1.1)
            put(self._leaf(random), length, centre := anywhere(length))
            if kind in ("pinched", "among plants"):
                angle, span = random.uniform(0, 2 * np.pi), length * random.uniform(1, 2)
                away = (span / 2 + 0.25 * length) * np.array([np.sin(angle), np.cos(angle)])
                put(a_hand, span, centre + away, np.degrees(angle))
        return expose(frame, random), blades

    def _leaf(self, random: np.random.Generator) -> Specimen:
        leaf = self._leaves[int(random.integers(len(self._leaves)))]
        return recoloured(leaf, random) if random.random() < _RECOLOURED_SHARE else leaf

"""Draws what the public collections lack: hands, other things, and leaves of rare colours."""

from collections.abc import Sequence
from dataclasses import replace

import cv2
import numpy as np

from leafid.augment.backdrops import any_backdrop, turned
from leafid.augment.cutout import Mask
from leafid.augment.scenes import Scene, augment, expose
from leafid.inputs.frames import Pixels
from leafid_trainer.pretraining.pool import Specimen

_SIDE = 256
_MOST_BEND, _STRETCH = 0.045, 0.25
_PALE_SKIN, _DARK_SKIN = np.array([245, 200, 180]), np.array([85, 52, 38])
_WOOD_COLOURS = (15, 0.2, 0.3), (42, 0.75, 0.9)
# Each kind's share, and its ranges of hue in degrees, saturation and value.
_LEAF_COLOURS = {
    "blue-green": (0.24, ((125, 0.15, 0.2), (190, 0.7, 0.75))),
    "pale": (0.2, ((60, 0.1, 0.5), (150, 0.4, 0.88))),
    "bright": (0.1, ((55, 0.5, 0.5), (130, 0.9, 0.9))),
    "yellow or brown": (0.16, ((22, 0.4, 0.3), (58, 0.9, 0.95))),
    "dead": (0.16, ((15, 0.1, 0.18), (45, 0.75, 0.55))),
    "red or purple": (0.14, ((-40, 0.4, 0.2), (18, 0.9, 0.9))),
}


def waves(random: np.random.Generator, size: Sequence[int], cells: int, depth: float) -> Pixels:
    """A smooth field around 0, as height x width x 1."""
    field = random.normal(0, depth, (cells, cells)).astype(np.float32)
    return cv2.resize(field, size, interpolation=cv2.INTER_CUBIC)[..., None]


def recoloured(leaf: Specimen, random: np.random.Generator) -> Specimen:
    """The same veins and outline in another colour, with the uneven light of a leaf that is not pressed flat."""
    assert leaf.mask is not None
    shares, ranges = zip(*_LEAF_COLOURS.values(), strict=True)
    hue, saturation, value = random.uniform(*ranges[random.choice(len(shares), p=shares)])
    wanted = 255 * cv2.cvtColor(np.array([[[hue % 360, saturation, value]]], np.float32), cv2.COLOR_HSV2RGB)[0, 0]
    gain, mean = random.uniform(0.7, 1.3), np.array(cv2.mean(leaf.picture, leaf.mask)[:3])
    tinted = cv2.transform(leaf.picture, np.column_stack([gain * np.eye(3), wanted - gain * mean]))
    light = waves(random, leaf.mask.shape[::-1], int(random.integers(3, 9)), random.uniform(0, 22))
    tinted = cv2.add(tinted, cv2.merge([light] * 3), dtype=cv2.CV_8U)
    return replace(leaf, picture=cv2.copyTo(tinted, leaf.mask, leaf.picture.copy()))


def bent(leaf: Specimen, random: np.random.Generator) -> Specimen:
    """The same margin and veins on another outline: wider or narrower, and curved as a fresh leaf is."""
    assert leaf.mask is not None
    assert leaf.blade is not None
    height, width = leaf.mask.shape
    depth, stretch = random.uniform(0, _MOST_BEND), np.exp(np.abs(random.normal(0, _STRETCH, 2)))
    # Sampling from further out shrinks the leaf, which leaves it room to bend.
    places = (np.dstack(np.meshgrid(*[np.linspace(-0.55, 0.55, 9)] * 2)) * stretch + 0.5).astype(np.float32)
    places += np.dstack([waves(random, (9, 9), 4, depth) for _ in range(2)])
    coarse = cv2.warpAffine(
        places * np.array([width, height], np.float32),
        np.diag([(width - 1) / 8, (height - 1) / 8, 0])[:2],
        (width, height),
    )
    picture = cv2.remap(leaf.picture, coarse, None, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE)
    mask, blade = (cv2.remap(each, coarse, None, cv2.INTER_NEAREST) for each in (leaf.mask, leaf.blade))
    return replace(leaf, picture=picture, mask=mask, blade=blade) if mask.any() else leaf


def wood_coloured(backdrop: Pixels, random: np.random.Generator) -> Pixels:
    """Its pattern in the browns of a desk or of soil, where colour does not give a dead leaf away."""
    hsv = np.array([[random.uniform(*_WOOD_COLOURS)]], np.float32)
    grey = cv2.cvtColor(backdrop, cv2.COLOR_RGB2GRAY)
    contrast = min(1, random.uniform(6, 35) / (grey.std() + 1))
    shades = 1 + (np.arange(256) - grey.mean()) * contrast / 128
    palette = (255 * cv2.cvtColor(hsv, cv2.COLOR_HSV2RGB) * shades[:, None, None]).clip(0, 255).astype(np.uint8)
    return cv2.applyColorMap(grey, palette)


def hand(random: np.random.Generator) -> Specimen:
    """A hand with its fingers up, spread, closed or curled in."""
    mask, shade = np.zeros((_SIDE, _SIDE), np.uint8), np.zeros((_SIDE, _SIDE), np.float32)

    def add(part: Mask) -> None:
        # Each part is rounded by itself, which leaves dark creases between fingers.
        cv2.copyTo(1 - np.exp(-cv2.distanceTransform(part, cv2.DIST_L2, 3) / 5), part, shade)
        mask[part > 0] = 255

    def limb(start: Sequence[float], angle: float, length: float, width: float) -> Mask:
        end = np.add(start, length * np.array([np.sin(angle), -np.cos(angle)]))
        return cv2.line(np.zeros_like(mask), [*map(int, start)], [*map(int, end)], (255,), int(width))

    spread, curled = random.uniform(0, 0.28), random.random() < 0.5
    for number, length in enumerate((68, 80, 74, 56)):
        reach = length * (random.uniform(0.1, 0.3) if curled and random.random() < 0.55 else random.uniform(0.9, 1.1))
        add(limb((98 + 21 * number, 108), spread * (number - 1.5) + random.normal(0, 0.04), reach, 20))
    add(limb((100, 165), -random.uniform(0.1, 1.2), random.uniform(45, 65), 24))
    palm = limb((130, 170), np.pi + random.normal(0, 0.15), random.uniform(25, 120), random.uniform(50, 62))
    add(cv2.ellipse(palm, ((129, 142), (88, 104), 0), (255,), cv2.FILLED))
    skin = (_PALE_SKIN + random.random() ** 1.5 * (_DARK_SKIN - _PALE_SKIN)) * np.exp(random.normal(0, 0.04, 3))
    depth, size = random.uniform(0.15, 0.5), (_SIDE, _SIDE)
    light = 1 - depth * (1 - shade[..., None]) + waves(random, size, 7, 0.06) + waves(random, size, 60, 0.02)
    picture = np.where(mask[..., None], skin * light, random.uniform(120, 250))
    return Specimen(picture.clip(0, 255).astype(np.uint8), mask, None)


def thing(random: np.random.Generator, photos: Sequence[Pixels]) -> Specimen:
    """A box or a disc that is cut from a photo, often with limbs, as a tool has."""
    mask, middle = np.zeros((_SIDE, _SIDE), np.uint8), (_SIDE // 2, _SIDE // 2)
    body = (middle, tuple(random.uniform(40, 130, 2)), 0)
    if random.random() < 0.3:
        cv2.circle(mask, middle, int(body[1][0] / 2), (255,), cv2.FILLED)
    else:
        cv2.fillConvexPoly(mask, cv2.boxPoints(body).astype(np.int32), (255,))
    for angle in random.normal(0, 0.7, max(0, int(random.integers(-4, 4)))):
        tip = np.add(middle, random.uniform(70, 110) * np.array([np.sin(angle), np.cos(angle)]))
        cv2.line(mask, middle, tip.astype(int).tolist(), (255,), int(random.integers(12, 26)))
    return Specimen(turned(random, photos[int(random.integers(len(photos)))], (_SIDE, _SIDE)), mask, None)


def other_thing(random: np.random.Generator, scene: Scene) -> Pixels:
    """A frame without a leaf."""
    photo, choice = scene.photos[int(random.integers(len(scene.photos)))], random.random()
    if choice < 0.2:
        return photo
    if choice < 0.55:
        return augment(photo, None, random, scene)[0]
    if choice < 0.68:
        return expose(any_backdrop(random, scene.size, scene.photos), random)
    prop = hand(random) if choice < 0.88 else thing(random, scene.photos)
    return augment(prop.picture, prop.mask, random, Scene(fill=(0.5, 1.3), photos=scene.photos))[0]

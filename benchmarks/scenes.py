"""Lays scanned leaves on drawn surfaces. None of these surfaces is among those that training draws."""

from collections.abc import Callable, Iterator, Sequence

import cv2
import numpy as np

from leafid.augment.cutout import Mask, cut_out
from leafid.augment.scenes import laid_on, pose_at
from leafid.inputs.collection import Row
from leafid.inputs.frames import Pixels
from leafid.inputs.pictures import read_picture

SIZE = 640, 480
Leaf = tuple[str, Pixels, Mask]
Surface = Callable[[np.random.Generator], Pixels]


def _noise(random: np.random.Generator, rows: int, columns: int) -> np.ndarray:
    return cv2.resize(random.standard_normal((rows, columns), np.float32), SIZE, interpolation=cv2.INTER_CUBIC)


def _shaded(colour: Sequence[float], shade: np.ndarray) -> Pixels:
    return (np.array(colour) * shade[..., None]).clip(0, 255).astype(np.uint8)


def wood(random: np.random.Generator) -> Pixels:
    """Planks with growth rings and pores."""
    y = np.indices(SIZE[::-1])[0]
    rings = (y / 17 + 1.3 * _noise(random, 7, 4)) % 1
    return _shaded((168, 116, 66), 1.08 - 0.3 * rings**3 + 0.06 * _noise(random, 300, 24) - 0.4 * (y % 170 < 2))


def cloth(random: np.random.Generator) -> Pixels:
    y, x = np.indices(SIZE[::-1])
    return _shaded((70, 95, 160), 0.8 + 0.2 * (x // 40 % 2) + 0.2 * (y // 40 % 2) + 0.07 * _noise(random, 240, 320))


def stone(random: np.random.Generator) -> Pixels:
    return _shaded((150, 148, 142), 1 + 0.1 * _noise(random, 150, 200) + 0.08 * _noise(random, 9, 12))


def paper(random: np.random.Generator) -> Pixels:
    return _shaded((235, 233, 226), 1 + 0.02 * _noise(random, 2, 2))


def leaves_of(rows: Sequence[Row]) -> list[Leaf]:
    """Those that can be cut from their sheet."""
    pictures = [(row.label, read_picture(row.path).rgb) for row in rows]
    return [(label, picture, mask) for label, picture in pictures if (mask := cut_out(picture)) is not None]


def laid(frame: Pixels, leaf: Leaf, length: float, centre: Sequence[float], seed: int) -> Pixels:
    """The same seed gives the same turn and shadow."""
    (_, picture, mask), random = leaf, np.random.default_rng(seed)
    if (scale := 1.3 * length / max(cv2.boundingRect(mask)[2:])) < 1:
        picture, mask = (cv2.resize(each, None, None, scale, scale, cv2.INTER_AREA) for each in (picture, mask))
    return laid_on(frame, picture, mask, pose_at(mask, random, length, np.array(centre)), random)


def with_noise(frame: Pixels, random: np.random.Generator, levels: int = 3) -> Pixels:
    return (frame + random.integers(-levels, levels + 1, frame.shape, np.int16)).clip(0, 255).astype(np.uint8)


def single_frames(leaves: Sequence[Leaf], surface: Surface, lengths: tuple[int, int] = (240, 400)) -> list[Pixels]:
    frames = []
    for seed, leaf in enumerate(leaves):
        random = np.random.default_rng(seed)
        length = random.uniform(*lengths)
        centre = [random.uniform(0.55 * length, side - 0.55 * length) for side in SIZE]
        frames.append(with_noise(laid(surface(random), leaf, length, centre, seed), random))
    return frames


def sliding_clip(leaves: Sequence[Leaf], surface: Surface, length: int = 300) -> Iterator[Pixels]:
    """At 30 frames a second: each leaf slides in, rests for a second, and slides out."""
    random = np.random.default_rng(0)
    desk, (width, height) = surface(random), SIZE
    way = [*np.linspace(-length, width / 2, 20), *[width / 2] * 30, *np.linspace(width / 2, width + length, 20)]
    for seed, leaf in enumerate(leaves):
        yield from (with_noise(laid(desk, leaf, length, (x, height / 2), seed), random) for x in way)


def shaken_clip(leaf: Leaf, surface: Surface, length: int = 300) -> Iterator[Pixels]:
    """For two seconds, a leaf wanders by a few pixels a frame, as in a hand."""
    random, offset = np.random.default_rng(0), np.zeros(2)
    desk = surface(random)
    for _ in range(60):
        offset = 0.9 * offset + random.normal(0, 4, 2)
        yield with_noise(laid(desk, leaf, length, np.divide(SIZE, 2) + offset, 0), random)

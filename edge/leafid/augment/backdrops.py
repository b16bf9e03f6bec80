"""Draws what a leaf may lie on: sheets of any colour, and patterned surfaces."""

from collections.abc import Sequence

import cv2
import numpy as np

from leafid.inputs.frames import Pixels

_PATTERN_SIDE = 160
_FINE_SIDE = 256
_PHOTO_SHARE = 0.42
# Of sheets, patterns, materials and prints. The busiest teach the most.
_SHARES = 0.27, 0.1, 0.2, 0.43


def _colour(random: np.random.Generator, most_saturation: float) -> Pixels:
    saturation = random.uniform(0, most_saturation) * 255
    hsv = np.array([[[random.uniform(0, 180), saturation, 255 * random.uniform(0.02, 1) ** 0.4]]], np.uint8)
    return cv2.cvtColor(hsv, cv2.COLOR_HSV2RGB)


def sheet(random: np.random.Generator, size: tuple[int, int]) -> Pixels:
    """An unevenly lit sheet, `size` = (width, height). Most are pale, as most paper is."""
    colour = _colour(random, 0.25 if random.random() < 0.55 else 1.0)
    light = random.uniform(0.85, 1.05, (2, 2, 1))
    return cv2.resize((colour * light).clip(0, 255).astype(np.uint8), size)


def pattern(random: np.random.Generator, size: tuple[int, int]) -> Pixels:
    """Grain, weave or blotches in a few colours, like wood, cloth or stone."""
    side = _PATTERN_SIDE
    field = np.zeros((side, side), np.float32)
    for _ in range(3):
        cells = np.exp(random.uniform(np.log(3), np.log(side), 2)).astype(int)
        if random.random() < 0.6:
            cells[1] = cells[0]
        noise = random.standard_normal(cells, np.float32) * np.float32(random.uniform(0.2, 1))
        field += cv2.resize(noise, (side, side), interpolation=int(random.choice([cv2.INTER_CUBIC, cv2.INTER_NEAREST])))
    shades = cv2.normalize(field, np.empty(0), 0, 255, cv2.NORM_MINMAX, cv2.CV_8U)
    colours = np.vstack([_colour(random, 0.9) for _ in range(random.integers(2, 5))])
    return turned(random, cv2.applyColorMap(shades, cv2.resize(colours, (1, 256))), size)


def material(random: np.random.Generator, size: tuple[int, int]) -> Pixels:
    """Fine relief in muted colours: stripes, a weave, pebbles or grain."""
    side, kind = _FINE_SIDE, random.integers(4)

    def noise(rows: int, columns: int) -> Pixels:
        cells = random.standard_normal((rows, columns), np.float32)
        return cv2.resize(cells, (side, side), interpolation=cv2.INTER_CUBIC)

    period = np.float32(np.exp(random.uniform(np.log(4), np.log(50))))
    phases = np.arange(side, dtype=np.float32) * (2 * np.pi / period)
    if kind < 2:
        bend = noise(5, 5) * np.float32(random.uniform(0, 1.5))
        field = np.sin(phases + bend) + (np.sin(phases[:, None] + bend.T) if kind else 0)
        field = np.tanh(field * np.float32(random.uniform(0.5, 4)))
    elif kind == 2:
        cells = int(side / period) + 2
        field = np.abs(noise(cells, cells)) if random.random() < 0.5 else np.tanh(4 * noise(cells, cells) - 2)
    else:
        field = noise(int(random.integers(3, 12)), int(side / period * 3)) + noise(4, 20)
    grain = int(random.integers(60, 200))
    field = field + noise(grain, grain) * np.float32(random.uniform(0.05, 0.6)) + 0.3 * noise(6, 6)
    light = _colour(random, 0.6).astype(np.float32)
    dark = light * random.uniform(0.1, 0.8) if random.random() < 0.7 else _colour(random, 0.7)
    shades = cv2.normalize(field, np.empty(0), 0, 255, cv2.NORM_MINMAX, cv2.CV_8U)
    palette = np.linspace(dark[0], light[0], 256).astype(np.uint8)
    return turned(random, cv2.applyColorMap(shades, palette), size)


def print_pattern(random: np.random.Generator, size: tuple[int, int]) -> Pixels:
    """Crisp lines or patches in strong contrast: print, tiles, veined stone or gravel."""
    side, cells = max(size), np.exp(random.uniform(np.log(3), np.log(90), 2)).astype(int)
    if (choice := random.random()) < 0.65:
        cells[1] = cells[0] if choice < 0.4 else 1
    field = cv2.resize(random.standard_normal(cells, np.float32), (side, side), interpolation=cv2.INTER_CUBIC)
    if random.random() < 0.5:
        field = np.minimum(np.abs(field) * np.float32(random.uniform(1, 8)), 1)
    else:
        field = np.floor(field * np.float32(random.uniform(0.05, 1.5)))
    shades = cv2.normalize(field, np.empty(0), 0, 255, cv2.NORM_MINMAX, cv2.CV_8U)
    colours = np.vstack([_colour(random, float(random.choice([0.3, 1]))) for _ in range(random.choice([2, 2, 3, 6]))])
    colours[0] = colours[0] * random.uniform(0, 0.6)
    picture = cv2.applyColorMap(shades, cv2.resize(colours, (1, 256)))
    grain = random.normal(1, random.uniform(0, 0.25), (int(random.integers(40, 240)),) * 2).astype(np.float32)
    picture = cv2.multiply(picture, cv2.merge([cv2.resize(grain, (side, side))] * 3), dtype=cv2.CV_8U)
    return turned(random, picture, size)


def turned(random: np.random.Generator, photo: Pixels, size: tuple[int, int]) -> Pixels:
    """A part of a photo at any angle."""
    height, width = photo.shape[:2]
    zoom = max(size) / min(height, width) * random.uniform(0.7, 1.6)
    matrix = cv2.getRotationMatrix2D((width / 2, height / 2), random.uniform(0, 360), zoom)
    matrix[:, 2] += (np.array(size) - (width, height)) / 2
    return cv2.warpAffine(photo, matrix, size, borderMode=cv2.BORDER_REFLECT)


def any_backdrop(random: np.random.Generator, size: tuple[int, int], photos: Sequence[Pixels] = ()) -> Pixels:
    """A sheet, a pattern, or one of `photos` with its colours shuffled."""
    if not photos or random.random() > _PHOTO_SHARE:
        drawn = sheet, pattern, material, print_pattern
        return drawn[random.choice(len(drawn), p=_SHARES)](random, size)
    photo = photos[int(random.integers(len(photos)))]
    if random.random() < 0.5:
        photo = cv2.transform(photo, np.eye(3)[random.permutation(3)])
    return turned(random, photo, size)

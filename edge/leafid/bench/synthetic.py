"""Draws synthetic leaves, for timing where no pictures are given."""

import cv2
import numpy as np

from leafid.inputs.frames import Pixels

_OUTLINE_POINTS = 720


def draw_leaf(species: int, seed: int, size: tuple[int, int] = (640, 480), variety: float = 1.0) -> Pixels:
    """One leaf of an imaginary species on a sheet. `variety` scales how much leaves of one species differ."""
    traits, random = np.random.default_rng(species), np.random.default_rng([species, seed])

    def trait(low: float, high: float) -> float:
        return float(np.clip(traits.uniform(low, high) + random.normal(0, 0.05 * variety * (high - low)), low, high))

    breadth, taper, lobe_depth, tooth_depth = trait(0.25, 0.85), trait(-0.4, 0.4), trait(-0.2, 0.4), trait(-0.03, 0.07)
    lobes, teeth, veins = round(trait(5, 11)), round(trait(24, 60)), round(trait(4, 10))
    green = np.array([trait(30, 110), trait(80, 140), trait(20, 60)])

    angle = np.linspace(0, 2 * np.pi, _OUTLINE_POINTS)
    radius = (
        1
        - max(lobe_depth, 0) * np.abs(np.sin(lobes * angle / 2))
        - max(tooth_depth, 0) * (teeth * angle / 2 / np.pi % 1)
    )
    along = np.cos(angle)
    outline = (
        np.column_stack([breadth * np.sin(angle) * (1 + taper * along) * (1 - 0.3 * along**4), along]) * radius[:, None]
    )

    half_length = min(size) * random.uniform(0.26, 0.38)
    turn = cv2.getRotationMatrix2D((0, 0), random.uniform(0, 360), half_length)[:, :2]
    centre = np.array(size) / 2 + random.uniform(-0.06, 0.06, 2) * min(size)

    def placed(points: object) -> list[Pixels]:
        return [(np.asarray(points) @ turn + centre).round().astype(np.int32)]

    frame = cv2.resize((random.uniform(215, 250, 3) * random.uniform(0.9, 1, (2, 2, 1))).astype(np.uint8), size)
    pale, line = (green * 1.4).tolist(), max(1, round(half_length / 90))
    cv2.fillPoly(frame, placed(outline), green.tolist(), cv2.LINE_AA)
    cv2.polylines(frame, placed([(0, 0.9), (0, -1.2)]), False, pale, 2 * line, cv2.LINE_AA)
    for tip in outline[np.linspace(0.08 * _OUTLINE_POINTS, 0.38 * _OUTLINE_POINTS, veins).astype(int)] * 0.85:
        cv2.polylines(frame, placed([tip, (0, tip[1] - 0.25), tip * (-1, 1)]), False, pale, line, cv2.LINE_AA)
    return frame

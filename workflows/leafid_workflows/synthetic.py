"""Collections of synthetic leaves, for the demo and the tests."""

from pathlib import Path

import cv2

from leafid.bench.synthetic import draw_leaf


def write_collection(folder: Path, species: range, pictures: int, variety: float = 1.0, first_seed: int = 0) -> None:
    """Write a class folder of synthetic leaves for each species."""
    for index in species:
        class_folder = folder / f"synthetic {index + 1:02d}"
        class_folder.mkdir(parents=True, exist_ok=True)
        for seed in range(first_seed, first_seed + pictures):
            bgr = cv2.cvtColor(draw_leaf(index, seed, (400, 300), variety), cv2.COLOR_RGB2BGR)
            (class_folder / f"{seed:03d}.jpg").write_bytes(cv2.imencode(".jpg", bgr)[1].tobytes())

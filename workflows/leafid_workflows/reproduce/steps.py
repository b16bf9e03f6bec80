"""Steps that both reproductions take."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from leafid.bench.measure import camera_frames
from leafid.bench.plot import Series
from leafid.bench.timing import frame_and_network_ms
from leafid.errors import LeafidError
from leafid.inputs.collection import Row, read_collection
from leafid.model.identifier import Identifier
from leafid.model.ladder import RECOMMENDED_FILE, ladder_paths
from leafid_converters.ladder import convert
from leafid_trainer.runs.run import Run


def held_out_rows(data: Path) -> list[Row]:
    if rows := [row for row in read_collection(data) if row.split == "test"]:
        return rows
    raise LeafidError(f"{data} has no test rows: give a collection that is split into train and test")


def converted(run: Run, name: str, int8: bool = False, fuse: bool = True) -> list[Path]:
    """The rungs of a ladder in the run's folder, which is converted unless it is there already."""
    if not (run.folder / name / RECOMMENDED_FILE).exists():
        convert(run, run.folder / name, int8=int8, fuse=fuse)
    return ladder_paths(run.folder / name)


def median_ms(models: Sequence[Path], rows: Sequence[Row]) -> list[tuple[float, float]]:
    """For each model, the time of a whole frame and of its network alone."""
    times = frame_and_network_ms(list(map(Identifier, models)), camera_frames(rows), 10)
    return [(float(np.median(whole)), float(np.median(alone))) for whole, alone in times]


def curve_series(name: str, values: Sequence[float]) -> Series:
    return Series(name, [(step, value, "") for step, value in enumerate(values, 1)])


def markdown_table(rows: Sequence[Mapping[str, Any]]) -> str:
    lines = [list(rows[0]), ["---"] * len(rows[0]), *([str(cell) for cell in row.values()] for row in rows)]
    return "".join(f"| {' | '.join(line)} |\n" for line in lines)

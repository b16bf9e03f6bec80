"""What the benchmarks share. Runs and ladders stay in WORK, so a second call only measures."""

import argparse
import csv
import subprocess
import sys
import time
from collections.abc import Callable, Collection, Iterable
from dataclasses import dataclass
from pathlib import Path

from leafid.bench.evaluation import Evaluation, evaluate
from leafid.bench.timing import FRAMES_PER_TURN
from leafid.inputs.collection import Row, read_collection, rows_to_score
from leafid.inputs.folders import find_pictures
from leafid.inputs.frames import Pixels
from leafid.inputs.pictures import read_picture
from leafid.model.ladder import RECOMMENDED_FILE
from leafid_converters import convert
from leafid_trainer import Run, grow


@dataclass(frozen=True)
class Column:
    """One test that we and the peers take."""

    trained_on: str
    tested_on: str
    kind: str | None = None

    def rows(self, data: Path) -> list[Row]:
        return [row for row in rows_to_score(read_collection(data / self.tested_on)) if self.kind in (None, row.kind)]

    def training_rows(self, data: Path) -> list[Row]:
        return [row for row in read_collection(data / self.trained_on) if row.split != "test"]


COLUMNS = {
    "paper40": Column("paper40.csv", "paper40.csv"),
    "new-plants": Column("new-plants.csv", "new-plants.csv"),
    "field photos": Column("field.csv", "field.csv", "photograph"),
    "weeds": Column("weeds.csv", "weeds.csv"),
    "floors": Column("floors.csv", "floors.csv"),
    "beans": Column("beans.csv", "beans.csv"),
    "frames, paper": Column("paper40.csv", "frames.csv", "paper"),
    "frames, texture": Column("paper40.csv", "frames.csv", "texture"),
}


def timing_frames(data: Path) -> list[Pixels]:
    return [read_picture(path).rgb for path in find_pictures(data / "frames")[:FRAMES_PER_TURN]]


def folders(description: str | None) -> tuple[Path, Path]:
    return arguments(description)[:2]


def arguments(description: str | None, parts: Collection[str] = ()) -> tuple[Path, Path, list[str]]:
    """DATA, WORK, and those of a benchmark's `parts` that are to run."""
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("data", type=Path, help="the folder with paper40.csv and the other collections")
    parser.add_argument("work", type=Path, help="a folder for runs and ladders")
    parser.add_argument("--only", nargs="+", choices=list(parts), default=list(parts), help="run just these parts")
    given = parser.parse_args()
    given.work.mkdir(parents=True, exist_ok=True)
    return given.data.resolve(), given.work.resolve(), given.only


def run_parts(description: str | None, *parts: Callable[[Path, Path], None]) -> None:
    """Call those that `--only` names, or all, with DATA and WORK."""
    by_name = {each.__name__: each for each in parts}
    data, work, wanted = arguments(description, by_name)
    for name in wanted:
        by_name[name](data, work)


def int8_model(run: Run) -> Path:
    if not (model := run.folder / "ladder" / RECOMMENDED_FILE).exists():
        convert(run, model.parent, int8=True)
    return model


def trained(collection: Path, work: Path, seed: int = 0, pslm: bool = True) -> Run:
    return grow(
        collection, work / f"{collection.stem}-{seed}{'' if pslm else '-all'}", seed=seed, pslm=pslm, resume=True
    )


def scored(model: Path, collection: Path) -> Evaluation:
    return evaluate([model], rows_to_score(read_collection(collection)))[0]


def write_list(path: Path, rows: Iterable[Row]) -> Path:
    with path.open("w", encoding="utf-8", newline="") as file:
        lines = [(row.path, row.label, row.split, row.group) for row in rows]
        csv.writer(file).writerows([("path", "label", "split", "group"), *lines])
    return path


def timed_command(program: str, *arguments: object) -> tuple[float, float]:
    """The seconds and peak megabytes of a command, on Linux."""
    line = [str(Path(sys.executable).with_name(program)), *map(str, arguments)]
    # A child's peak starts at its parent's size, so a small process stands between.
    launcher = "import os, sys; _, status, usage = os.wait4(os.spawnv(os.P_NOWAIT, sys.argv[1], sys.argv[1:]), 0)"
    report = "print(usage.ru_maxrss); sys.exit(bool(status))"
    start = time.perf_counter()
    output = subprocess.check_output([sys.executable, "-S", "-c", f"{launcher}; {report}", *line])
    return time.perf_counter() - start, int(output.splitlines()[-1]) * 1024 / 1e6


def report(name: str, program: str, *arguments: object) -> float:
    seconds, megabytes = timed_command(program, *arguments)
    print(f"{name}: {seconds:.0f} s, {megabytes / 1000:.2f} GB", flush=True)
    return seconds

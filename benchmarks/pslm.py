"""PSLM against all pictures, and against a random subset of its size: the learned rung, and its training time."""

import time
from dataclasses import replace
from pathlib import Path
from statistics import fmean
from typing import Any
from unittest.mock import patch

import numpy as np

from benchmarks.common import arguments, scored, write_list
from leafid.inputs.collection import read_collection
from leafid.messages import percent, table
from leafid_converters import convert
from leafid_trainer import Run, grow
from leafid_trainer.growth.distilled import DistilledBranch

SEEDS = range(3)
# Seven shipped branches, one learned one, and the teacher.
_FORCED = {"min_branches": 8, "max_branches": 9}


def random_subset(collection: Path, like: Run, path: Path) -> Path:
    """The run's validation pictures, one other picture of each species, and others at random up to the run's count."""
    roles = {collection.parent / picture["name"]: picture["role"] for picture in like.split}
    rows = [row for row in read_collection(collection) if row.path in roles]
    others = [row for row in rows if roles[row.path] != "validation"]
    shuffled = [others[index] for index in np.random.default_rng(like.options.seed).permutation(len(others))]
    chosen = list(dict.fromkeys([*{row.label: row for row in shuffled}.values(), *shuffled]))
    aside = [replace(row, split="val") for row in rows if roles[row.path] == "validation"]
    return write_list(path, chosen[: like.manifest["pictures"]["training"]] + aside)


def timed_run(collection: Path, folder: Path, seed: int, pslm: bool) -> tuple[Run, float]:
    """A run, and the seconds that back-propagation took."""
    step, seconds = DistilledBranch.step, []

    def timed(*given: Any) -> float:
        start, loss = time.perf_counter(), step(*given)
        seconds.append(time.perf_counter() - start)
        return loss

    with patch.object(DistilledBranch, "step", timed):
        return grow(collection, folder, seed=seed, pslm=pslm, overwrite=True, **_FORCED), sum(seconds)


def learned_top1(run: Run, collection: Path) -> float:
    only = replace(
        run, manifest={**run.manifest, "rungs": run.student_rungs[-1:], "files": dict(run.manifest["files"])}
    )
    only.manifest["files"].pop("teacher", None)
    return scored(convert(only, run.folder / "learned", int8=True).model, collection)["top1"]


def main() -> None:
    data, work, names = arguments(__doc__, ["floors", "new-plants"])
    for collection in (data / f"{name}.csv" for name in names):
        runs: dict[str, list[tuple[Run, float]]] = {"PSLM": [], "--no-pslm": [], "random subset": []}
        for seed in SEEDS:
            folder = work / f"pslm-{collection.stem}-{seed}"
            runs["PSLM"].append(timed_run(collection, folder / "pslm", seed, True))
            runs["--no-pslm"].append(timed_run(collection, folder / "all", seed, False))
            subset = random_subset(collection, runs["PSLM"][-1][0], folder / "subset.csv")
            runs["random subset"].append(timed_run(subset, folder / "random", seed, False))
        rows = []
        for name, some in runs.items():
            top1 = [learned_top1(run, collection) for run, _ in some]
            pictures, seconds = (
                fmean(run.manifest["pictures"]["training"] for run, _ in some),
                fmean(s for _, s in some),
            )
            rows.append([name, round(pictures), round(seconds), percent(fmean(top1)), " ".join(map(percent, top1))])
        print(table([collection.name, "pictures", "back-propagation s", "top-1", "by seed"], rows), flush=True)


if __name__ == "__main__":
    main()

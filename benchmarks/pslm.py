"""PSLM against all pictures, and against a random subset of PSLM's size, on new-plants.csv."""

from dataclasses import replace
from pathlib import Path
from statistics import fmean

import numpy as np

from benchmarks.common import folders, int8_model, scored, trained, write_list
from leafid.inputs.collection import read_collection
from leafid.messages import percent, table
from leafid_trainer import Run

SEEDS = range(3)


def random_subset(collection: Path, like: Run, path: Path) -> Path:
    """The run's validation pictures, one other picture of each species, and others at random up to the run's count."""
    roles = {collection.parent / picture["name"]: picture["role"] for picture in like.split}
    rows = [row for row in read_collection(collection) if row.path in roles]
    others = [row for row in rows if roles[row.path] != "validation"]
    shuffled = [others[index] for index in np.random.default_rng(like.options.seed).permutation(len(others))]
    chosen = list(dict.fromkeys([*{row.label: row for row in shuffled}.values(), *shuffled]))
    aside = [replace(row, split="val") for row in rows if roles[row.path] == "validation"]
    return write_list(path, chosen[: like.manifest["pictures"]["training"]] + aside)


def main() -> None:
    data, work = folders(__doc__)
    collection = data / "new-plants.csv"
    runs = {"PSLM": [trained(collection, work, seed) for seed in SEEDS]}
    runs["--no-pslm"] = [trained(collection, work, seed, pslm=False) for seed in SEEDS]
    subsets = [random_subset(collection, run, work / f"subset{seed}.csv") for seed, run in enumerate(runs["PSLM"])]
    runs["random subset"] = [trained(subset, work, seed, pslm=False) for seed, subset in enumerate(subsets)]
    rows = []
    for name, some in runs.items():
        figures = [scored(int8_model(run), collection) for run in some]
        pictures = fmean(run.manifest["pictures"]["training"] + run.manifest["pictures"]["validation"] for run in some)
        means = (percent(fmean(each[field] for each in figures)) for field in ("top1", "top1_over_groups"))
        rungs = " ".join(str(len(run.rungs)) for run in some)
        rows.append([name, round(pictures), *means, " ".join(f"{100 * each['top1']:.1f}" for each in figures), rungs])
    print(table(["", "pictures learned", "top-1", "over plants", "by seed", "rungs"], rows))


if __name__ == "__main__":
    main()

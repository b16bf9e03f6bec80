"""What more work buys on weeds.csv: `--effort`, unlabelled pictures, and a larger teacher.

The unlabelled ones come from WORK/deep_weeds, which holds DeepWeeds' `data` and `labels/labels.csv`.
"""

import csv
import shutil
from pathlib import Path

import numpy as np

from benchmarks.common import COLUMNS, arguments
from benchmarks.ladders import grown, ladder_table

_UNLABELLED = 5000


def unlabelled(data: Path, work: Path) -> Path:
    """Weeds that were photographed before their species' last training picture. A file's name is its time."""
    folder, source = work / "unlabelled", work / "deep_weeds"
    if folder.exists():
        return folder
    names = sorted((row.path.name, row.label.lower()) for row in COLUMNS["weeds"].training_rows(data))
    last, labelled = {species: name for name, species in names}, {name for name, _ in names}
    with (source / "labels" / "labels.csv").open(encoding="utf-8", newline="") as file:
        earlier = {
            row["Filename"] for row in csv.DictReader(file) if row["Filename"] < last.get(row["Species"].lower(), "")
        }
    folder.mkdir()
    for name in np.random.default_rng(0).permutation(sorted(earlier - labelled))[:_UNLABELLED]:
        shutil.copyfile(source / "data" / name, folder / name)
    return folder


def main() -> None:
    data, work, wanted = arguments(__doc__, ["effort", "unlabelled", "base"])
    for name in wanted:
        if name == "unlabelled":
            options = ["--unlabelled", unlabelled(data, work)]
        else:
            options = ["--effort", 3] if name == "effort" else ["--teacher", "facebook/dinov2-base"]
        print(ladder_table(grown(data / "weeds.csv", work / f"weeds-{name}", *options), data, "weeds"), flush=True)


if __name__ == "__main__":
    main()

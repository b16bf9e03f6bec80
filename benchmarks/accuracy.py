"""Accuracy, rejection and calibration of the default int8 models, on test rows."""

from collections import Counter, defaultdict
from dataclasses import replace
from itertools import pairwise
from pathlib import Path

import cv2
import numpy as np

from benchmarks.common import folders, int8_model, scored, trained, write_list
from leafid import Identifier, SteadyIdentifier
from leafid.bench.evaluation import evaluate, figures_table
from leafid.inputs.collection import read_collection, rows_to_score
from leafid.inputs.folders import find_pictures
from leafid.inputs.frames import Pixels
from leafid.inputs.pictures import read_picture
from leafid.messages import percent, table
from leafid.model.ladder import ladder_paths
from leafid_converters import convert


def ladder_table(int8: Path, float32: Path, collection: Path) -> str:
    figures = evaluate([*ladder_paths(float32), *ladder_paths(int8)], rows_to_score(read_collection(collection)))
    count = len(figures) // 2
    rows = [[n + 1, percent(figures[n]["top1"]), percent(figures[count + n]["top1"])] for n in range(count)]
    return table(["branches", "float32", "int8"], rows)


def few_shot_list(folder: Path, count: int, path: Path) -> Path:
    """The first pictures of each species train; those from the eleventh on test."""
    by_species = defaultdict(list)
    for row in read_collection(folder):
        by_species[row.label].append(row)
    training = [replace(row, split="train") for rows in by_species.values() for row in rows[:count]]
    return write_list(
        path, training + [replace(row, split="test") for rows in by_species.values() for row in rows[10:]]
    )


def hand_held(model: Path, frames: list[Pixels]) -> str:
    """Each frame is held for 30 frames with shake and noise, then swapped for the next without a pause."""
    identifier, random = Identifier(model), np.random.default_rng(0)
    steady, changes, delays = SteadyIdentifier(identifier), Counter[str](), []
    for frame in frames:
        answers = defaultdict(list)
        for x, y, degrees in random.normal(0, (3, 3, 0.7), (30, 3)).cumsum(axis=0) / 2:
            matrix = cv2.getRotationMatrix2D((320, 240), degrees, 1)
            matrix[:, 2] += x, y
            shaken = cv2.warpAffine(frame, matrix, (640, 480), borderMode=cv2.BORDER_REFLECT)
            shaken = cv2.add(shaken, random.integers(0, 9, shaken.shape, np.uint8))
            answers["frame by frame"].append(identifier.identify(shaken).label)
            answers["steady"].append(steady.identify(shaken).label)
        changes.update({name: sum(a != b for a, b in pairwise(labels)) for name, labels in answers.items()})
        delays.append(
            next((n for n, pair in enumerate(zip(*answers.values(), strict=True)) if len(set(pair)) == 1), 30)
        )
    return f"changes of answer while holding: {dict(changes)}; most frames behind on a new leaf: {max(delays)}"


def main() -> None:
    data, work = folders(__doc__)
    swedish = [few_shot_list(data / "swedish", count, work / f"swedish{count}.csv") for count in (3, 10)]
    things = [read_picture(path).rgb for path in find_pictures(data / "not-leaves")]
    for collection in [data / "paper40.csv", data / "new-plants.csv", data / "field.csv", *swedish]:
        run = trained(collection, work)
        model = int8_model(run)
        identifier, figures = Identifier(model), scored(model, collection)
        print(f"\n{collection.name}: {identifier.settings.branches} of {len(run.rungs)} branches")
        print(figures_table(figures))
        print(f"calibration error {figures['calibration_error']:.3f}")
        print("not-leaves:", dict(Counter(identifier.identify(thing).verdict for thing in things)))
        if collection.stem != "field":
            if not (run.folder / "float32" / model.name).exists():
                convert(run, run.folder / "float32")
            print(ladder_table(model.parent, run.folder / "float32", collection))
        if collection.stem == "paper40":
            print("frames.csv:", figures_table(scored(model, data / "frames.csv")), sep="\n")
            print(hand_held(model, [read_picture(path).rgb for path in find_pictures(data / "frames")[:100]]))
            others = [row for row in read_collection(data / "new-plants.csv") if row.label not in run.species]
            print("the other species of new-plants.csv:", figures_table(evaluate([model], others)[0]), sep="\n")


if __name__ == "__main__":
    main()

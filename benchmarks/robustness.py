"""The default int8 models on things that they never learned, on shaky video, and from a few pictures."""

from collections import Counter, defaultdict
from dataclasses import replace
from itertools import pairwise
from pathlib import Path

import cv2
import numpy as np

from benchmarks.common import arguments, int8_model, scored, trained, write_list
from leafid import Identifier, SteadyIdentifier
from leafid.bench.evaluation import evaluate
from leafid.bench.scorecard import figures_table
from leafid.inputs.collection import read_collection
from leafid.inputs.folders import find_pictures
from leafid.inputs.frames import Pixels
from leafid.inputs.pictures import read_picture
from leafid.model.ladder import STARTER_MODEL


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
    data, work, parts = arguments(__doc__, ["paper40", "starter", "swedish"])
    things = [read_picture(path).rgb for path in find_pictures(data / "not-leaves")]

    def refusals(model: Path) -> dict[str, int]:
        identifier = Identifier(model)
        return dict(Counter(identifier.identify(thing).verdict for thing in things))

    if "paper40" in parts:
        run = trained(data / "paper40.csv", work)
        model, others = (
            int8_model(run),
            [r for r in read_collection(data / "new-plants.csv") if r.label not in run.species],
        )
        print("paper40 on not-leaves:", refusals(model))
        print("on the other species of new-plants.csv:", figures_table(evaluate([model], others)[0]), sep="\n")
        print(hand_held(model, [read_picture(path).rgb for path in find_pictures(data / "frames")[:100]]))
    if "starter" in parts:
        print("the starter model on not-leaves:", refusals(STARTER_MODEL))
        for name in ("field.csv", "other-camera.csv"):
            print(name, figures_table(scored(STARTER_MODEL, data / name)), sep="\n")
    for count in (3, 10) if "swedish" in parts else ():
        collection = few_shot_list(data / "swedish", count, work / f"swedish{count}.csv")
        print(collection.name, figures_table(scored(int8_model(trained(collection, work)), collection)), sep="\n")


if __name__ == "__main__":
    main()

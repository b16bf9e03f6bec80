"""Teaching against `trainer add`, a new species from a desk, several leaves in a frame, and the log."""

import csv
import math
import os
import shutil
from collections import Counter
from collections.abc import Sequence
from contextlib import closing
from dataclasses import replace
from pathlib import Path

import cv2
import numpy as np

from benchmarks import scenes
from benchmarks.common import COLUMNS, int8_model, run_parts, timed_command, write_list
from benchmarks.ladders import grown
from benchmarks.trust import ladder, results, share
from leafid import Identifier, Recorder, SteadyIdentifier, teach
from leafid.inputs.collection import Row, read_collection
from leafid.inputs.frames import Box, RgbFrame
from leafid.model.ladder import STARTER_MODEL
from leafid_trainer import Run, add


def _thirty(data: Path, work: Path) -> tuple[Run, list[Row], list[Row]]:
    """A run without every fourth species of paper40; their training rows; and all test rows."""
    rows = read_collection(data / "paper40.csv")
    new = sorted({row.label for row in rows})[::4]
    run = grown(write_list(work / "thirty.csv", (row for row in rows if row.label not in new)), work / "thirty")
    return run, [row for row in rows if row.label in new and row.split != "test"], COLUMNS["paper40"].rows(data)


def _figures(model: Path, rows: Sequence[Row]) -> str:
    pairs = list(zip(results(model, (row.path for row in rows)), rows, strict=True))
    top1 = share(each.candidates[0].label == row.label for each, row in pairs)
    return f"top-1 {top1}, named {share(each.label for each, _ in pairs)}"


def ten_species(data: Path, work: Path) -> None:
    run, new, tested = _thirty(data, work)
    collection, species = write_list(work / "ten.csv", new), {row.label for row in new}
    models = {
        "add": int8_model(add(run, collection, work / "added", resume=True)),
        "teach": teach(collection, work / "taught.tflite", int8_model(run)),
    }
    others = [r for r in read_collection(data / "new-plants.csv") if r.label not in {row.label for row in tested}]
    for name, model in models.items():
        print(
            f"{name}: all {_figures(model, tested)}; new {_figures(model, [r for r in tested if r.label in species])}"
        )
        print("  other species refused:", share(not each.label for each in results(model, (r.path for r in others))))


def from_nothing(data: Path, work: Path) -> None:
    for name, source in (("swedish", data / "swedish"), ("floors", data / "floors.csv")):
        rows = read_collection(source)
        species = sorted({row.label for row in rows})[:5]
        learned = [r for label in species for r in [r for r in rows if r.label == label and r.split != "test"][:10]]
        rest = [row for row in rows if row not in learned and row.split != "train"]
        for base in (None, "starter"):
            model = teach(write_list(work / f"five-{name}.csv", learned), work / "five.tflite", base)
            refused = share(not each.label for each in results(model, (r.path for r in rest if r.label not in species)))
            print(f"{name}, from {base}: {_figures(model, [r for r in rest if r.label in species])}; refused {refused}")


def teaching_time(data: Path, work: Path) -> None:
    """On one core."""
    rows = [replace(row, label="new") for row in read_collection(data / "floors.csv") if row.split == "train"][:10]
    collection, cores = write_list(work / "ten-pictures.csv", rows), os.sched_getaffinity(0)
    for model in (STARTER_MODEL, ladder(data, work, "paper40"), ladder(data, work, "weeds")):
        os.sched_setaffinity(0, [min(cores)])
        seconds, megabytes = timed_command("leafid", "teach", collection, "--model", model, "--out", work / "t.tflite")
        os.sched_setaffinity(0, cores)
        print(f"ten pictures for {model.parent.name}/{model.name}: {seconds:.1f} s, {megabytes:.0f} MB")


def desk_case(run: Run, new: Sequence[Row], tested: Sequence[Row], work: Path) -> None:
    """A species is added from eight frames on a wooden desk."""
    old = scenes.leaves_of([row for row in tested if row.label in run.species][::2])

    def right(model: Path, leaves: Sequence[scenes.Leaf], surface: scenes.Surface) -> str:
        found = map(Identifier(model).identify, scenes.single_frames(leaves, surface))
        return share(each.label == leaf[0] for each, leaf in zip(found, leaves, strict=True))

    print("old species on the desk, named rightly before:", right(int8_model(run), old, scenes.wood))
    for label in sorted({row.label for row in new})[:1]:
        (folder := work / f"desk-{label}" / label).mkdir(parents=True, exist_ok=True)
        shown, unseen = (scenes.leaves_of([row for row in rows if row.label == label]) for rows in (new, tested))
        for number, frame in enumerate(scenes.single_frames(shown[:8], scenes.wood)):
            cv2.imwrite(str(folder / f"{number}.jpg"), frame[..., ::-1])
        models = {
            "add": int8_model(add(run, folder.parent, work / f"desk-run-{label}", resume=True)),
            "teach": teach(folder.parent, work / "desk.tflite", int8_model(run)),
        }
        for name, model in models.items():
            surfaces = scenes.wood, scenes.paper, scenes.stone, scenes.cloth
            elsewhere = ", ".join(f"{each.__name__} {right(model, unseen, each)}" for each in surfaces)
            print(f"{name} {label}: old species on the desk {right(model, old, scenes.wood)}; the new on {elsewhere}")


def desk(data: Path, work: Path) -> None:
    desk_case(*_thirty(data, work), work)


def several_case(identifier: Identifier, leaves: Sequence[scenes.Leaf]) -> None:
    random, length = np.random.default_rng(0), 150
    cells = [(x, y) for x in (110, 320, 530) for y in (125, 355)]
    for surface in (scenes.paper, scenes.wood, scenes.stone):
        found, together, alone, extra = [], [], [], 0
        for _ in range(60):
            frame = bare = surface(random)
            places = random.permutation(cells)[: random.integers(3, 7)] + random.uniform(-12, 12, 2)
            laid = [(leaves[random.integers(len(leaves))], place, int(random.integers(2**31))) for place in places]
            for leaf, place, seed in laid:
                frame = scenes.laid(frame, leaf, length, place, seed)
                alone.append(identifier.identify(scenes.laid(bare, leaf, length, place, seed)).label == leaf[0])
            boxed = [(Box.from_corners(each.box).centre, each) for each in identifier.identify_all(frame) if each.box]
            for leaf, place, _ in laid:
                near = [each for centre, each in boxed if math.dist(centre, place) < length / 2]
                found.append(bool(near))
                together.append(bool(near) and near[0].label == leaf[0])
            extra += len(boxed) - sum(found[-len(laid) :])
        print(
            f"3 to 6 leaves on {surface.__name__}: found {share(found)} of {len(found)}, {extra} boxes too many;",
            f"named rightly {share(together)}, and alone {share(alone)}",
        )


def several(data: Path, work: Path) -> None:
    several_case(Identifier(ladder(data, work, "paper40")), scenes.leaves_of(COLUMNS["paper40"].rows(data)[::2]))


def log_case(identifier: Identifier, leaves: Sequence[scenes.Leaf], work: Path) -> None:
    for surface in (scenes.paper, scenes.wood):
        shutil.rmtree(folder := work / "log", ignore_errors=True)
        steady = SteadyIdentifier(identifier)
        with closing(Recorder(folder, identifier)) as recorder:
            for number, pixels in enumerate(scenes.sliding_clip(leaves, surface)):
                frame = RgbFrame(pixels)
                frame.seconds = number / 30
                recorder.watch(frame, [steady.identify(frame)])
        with (folder / "sightings.csv").open(encoding="utf-8-sig", newline="") as file:
            labels = [row["label"] for row in csv.DictReader(file)]
        right = (Counter(labels) & Counter(leaf[0] for leaf in leaves)).total()
        print(f"{len(leaves)} leaves slid over {surface.__name__}: {len(labels)} rows, {right} with the right name")


def log(data: Path, work: Path) -> None:
    log_case(Identifier(ladder(data, work, "paper40")), scenes.leaves_of(COLUMNS["paper40"].rows(data)[::33]), work)


if __name__ == "__main__":
    run_parts(__doc__, ten_species, from_nothing, teaching_time, desk, several, log)

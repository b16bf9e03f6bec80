"""Whether the default models refuse what they should, estimate honestly, find the leaf and answer stably."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from benchmarks.common import COLUMNS, run_parts, write_list
from benchmarks.ladders import default_run, grown
from benchmarks.scenes import leaves_of, single_frames, with_noise, wood
from leafid import Identifier, Result
from leafid.inputs.collection import Row, read_collection
from leafid.inputs.folders import find_pictures
from leafid.inputs.frames import Photo
from leafid.inputs.pictures import read_picture
from leafid.messages import percent
from leafid.model.batch import identify_files
from leafid.model.ladder import fast_models_in

_OUTDOORS = ("weeds", "floors", "beans")


def ladder(data: Path, work: Path, column: str) -> Path:
    return default_run(data, work, column).folder / "ladder"


def results(model: Path, paths: Iterable[Path]) -> list[Result]:
    return [each[0] for each in identify_files(list(paths), model) if isinstance(each, list)]


def share(values: Iterable[object]) -> str:
    return percent(float(np.mean([bool(each) for each in values])))


def no_leaf(data: Path, work: Path) -> None:
    for name in ("paper40", *_OUTDOORS, "field photos"):
        model = ladder(data, work, name)
        for folder in ("outdoors/hands", "not-leaves"):
            print(name, folder, dict(Counter(each.verdict for each in results(model, find_pictures(data / folder)))))
        own = results(model, (row.path for row in replace(COLUMNS[name], kind=None).rows(data)))
        print(name, 'own test pictures called "no leaf":', share(each.verdict == "no leaf" for each in own))


def few_swedish(data: Path, path: Path, first: int) -> tuple[Path, list[Row], list[Row]]:
    """A list of five species with 12 pictures each; their other pictures; and those of the other ten."""
    by_species = defaultdict(list)
    for row in read_collection(data / "swedish"):
        by_species[row.label].append(row)
    known = [f"leaf{number}" for number in range(first, first + 5)]
    others = [row for label, rows in by_species.items() if label not in known for row in rows]
    learned, tested = (
        [row for label in known for row in by_species[label][part]] for part in (slice(12), slice(12, 75))
    )
    return write_list(path, learned), tested, others


def refusal(data: Path, work: Path) -> None:
    def line(name: str, model: Path, known: Sequence[Row], others: Iterable[Path]) -> None:
        named, refused = results(model, (row.path for row in known)), results(model, others)
        expected = percent(Identifier(model).settings.refuses_others)
        figures = f"named {share(each.label for each in named)}, refused {share(not each.label for each in refused)}"
        print(f"{name}: {figures} ({expected} expected)")

    model, rows = ladder(data, work, "paper40"), COLUMNS["paper40"].rows(data)
    others = [row.path for row in read_collection(data / "new-plants.csv") if row.label not in {r.label for r in rows}]
    line("paper40", model, rows, others)
    line("paper40, its fastest model", fast_models_in(model)[-1], rows, others)
    line("frames, texture", model, COLUMNS["frames, texture"].rows(data), others)
    line("floors", ladder(data, work, "floors"), COLUMNS["floors"].rows(data), find_pictures(data / "swedish")[::3])
    line(
        "weeds", ladder(data, work, "weeds"), COLUMNS["weeds"].rows(data), find_pictures(data / "outdoors/other-plants")
    )
    for first in (1, 6, 11):
        collection, known, unlearned = few_swedish(data, work / f"swedish-from-{first}.csv", first)
        model = grown(collection, work / collection.stem).folder / "ladder"
        line(collection.stem, model, known, (row.path for row in unlearned))


def estimates(data: Path, work: Path) -> None:
    photos = [replace(row, group="") for row in read_collection(data / "field.csv") if row.kind == "photograph"]
    for collection in (*(data / f"{name}.csv" for name in _OUTDOORS), write_list(work / "photos.csv", photos)):
        run = grown(collection, work / f"{collection.stem}-0")
        rows = [row for row in read_collection(collection) if row.split == "test" and row.label in run.species]
        found = results(model := run.folder / "ladder", (row.path for row in rows))
        print(
            f"{collection.stem}: estimate {percent(run.manifest['estimate']['top1'])},",
            f"validation {percent(Identifier(model).settings.validation_top1)},",
            f"test {share(each.candidates[0].label == row.label for each, row in zip(found, rows, strict=True))}",
        )


def locator(data: Path, work: Path) -> None:
    identifier, floors = Identifier(ladder(data, work, "paper40")), COLUMNS["floors"].rows(data)
    print("floors boxed:", share(identifier.cropper.locate(read_picture(row.path).frame()) for row in floors))
    leaves = leaves_of(COLUMNS["paper40"].rows(data)[::2])
    found = list(map(identifier.identify, single_frames(leaves, wood, (110, 110))))
    right = share(each.label == leaf[0] for each, leaf in zip(found, leaves, strict=True))
    print(f"110 pixels on wood: named rightly {right};", dict(Counter(each.verdict for each in found)))


def stability(data: Path, work: Path) -> None:
    random = np.random.default_rng(0)
    for column in (*_OUTDOORS, "field photos"):
        identifier = Identifier(ladder(data, work, column))
        pictures = (read_picture(row.path).rgb for row in COLUMNS[column].rows(data))
        pairs = [[identifier.identify(Photo(e)).label for e in (rgb, with_noise(rgb, random, 1))] for rgb in pictures]
        print(
            f"{column}, one grey level of noise: the same name in {share(a == b for a, b in pairs if a and b)}",
            f"of those named both times; the same answer in {share(a == b for a, b in pairs)} of all",
        )


if __name__ == "__main__":
    run_parts(__doc__, no_leaf, refusal, estimates, locator, stability)

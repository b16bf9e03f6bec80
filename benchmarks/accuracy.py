"""Accuracy, rejection and calibration of the default int8 models, on test rows."""

from collections import Counter, defaultdict
from dataclasses import replace
from pathlib import Path

from benchmarks.common import folders, int8_model, scored, trained, write_list
from leafid import Identifier
from leafid.collection import read_collection, rows_to_score
from leafid.evaluation import evaluate, figures_table
from leafid.messages import percent, table
from leafid.model_file import ladder_paths
from leafid.pictures import find_pictures, read_picture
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
        if collection.stem in ("paper40", "new-plants"):
            if not (run.folder / "float32" / model.name).exists():
                convert(run, run.folder / "float32")
            print(ladder_table(model.parent, run.folder / "float32", collection))
        if collection.stem == "paper40":
            print("frames.csv:", figures_table(scored(model, data / "frames.csv")), sep="\n")
            others = [row for row in read_collection(data / "new-plants.csv") if row.label not in run.species]
            print("the other species of new-plants.csv:", figures_table(evaluate([model], others)[0]), sep="\n")


if __name__ == "__main__":
    main()

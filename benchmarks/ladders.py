"""What the default options grow on each collection, and how each rung and `model.tflite` score on its test rows."""

from pathlib import Path

from benchmarks.common import COLUMNS, arguments, report
from leafid.bench.evaluation import evaluate
from leafid.messages import percent, table
from leafid.model.ladder import RECOMMENDED_FILE, ladder_paths
from leafid_trainer import Run


def grown(collection: Path, folder: Path, *options: object) -> Run:
    """Through the commands, whose time and memory it prints, unless WORK holds their results."""
    if not (folder / "manifest.json").exists():
        report(f"grow {folder.name}", "trainer", "grow", collection, "--out", folder, "--overwrite", *options)
    if not (folder / "ladder" / RECOMMENDED_FILE).exists():
        report(f"convert {folder.name}", "convert", folder, "--int8", "--out", folder / "ladder")
    return Run.open(folder)


def ladder_table(run: Run, data: Path, column: str) -> str:
    """The teacher's rung is left out: it is slow, and `model.tflite` stands for it."""
    students, ladder = run.student_rungs, run.folder / "ladder"
    *figures, default = evaluate(
        [*ladder_paths(ladder)[: len(students)], ladder / RECOMMENDED_FILE], COLUMNS[column].rows(data)
    )
    rows = [
        [
            rung["branches"],
            rung["newest_branch"],
            round(rung["multiply_adds"] / 1e6),
            percent(each["top1"]),
            percent(each["rejected"]),
        ]
        for rung, each in zip(students, figures, strict=True)
    ]
    exits = ", ".join(f"{share:.0%} at {branches}" for branches, share in default["exits"].items())
    rows.append([RECOMMENDED_FILE, exits, "", percent(default["top1"]), percent(default["rejected"])])
    text = table([column, "newest branch", "M multiply-adds", "top-1", "rejected"], rows)
    return f"{text}\ntop-5 {percent(default['top5'])}, calibration error {default['calibration_error']:.3f}\n"


def main() -> None:
    data, work, columns = arguments(__doc__, COLUMNS)
    for name in columns:
        collection = data / COLUMNS[name].trained_on
        print(ladder_table(grown(collection, work / f"{collection.stem}-0"), data, name), flush=True)


if __name__ == "__main__":
    main()

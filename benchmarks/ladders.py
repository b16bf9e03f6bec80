"""What the default options grow on each collection, and how each rung and `model.tflite` score on its test rows."""

import json
from pathlib import Path

from benchmarks.common import COLUMNS, arguments, report
from leafid.bench.evaluation import Evaluation, evaluate
from leafid.messages import percent, table
from leafid.model.ladder import RECOMMENDED_FILE, fast_models_in, ladder_paths
from leafid_trainer import Run


def grown(collection: Path, folder: Path, *options: object) -> Run:
    """Through the commands, whose time and memory it prints, unless WORK holds their results."""
    if not (folder / "manifest.json").exists():
        seconds = report(f"grow {folder.name}", "trainer", "grow", collection, "--out", folder, "--overwrite", *options)
        folder.with_suffix(".seconds").write_text(f"{seconds:.0f}", encoding="ascii")
    if not (folder / "ladder" / RECOMMENDED_FILE).exists():
        report(f"convert {folder.name}", "convert", folder, "--int8", "--out", folder / "ladder")
    return Run.open(folder)


def default_run(data: Path, work: Path, column: str) -> Run:
    collection = data / COLUMNS[column].trained_on
    return grown(collection, work / f"{collection.stem}-0")


def training_seconds(run: Run) -> float:
    """Of a run from `grown`."""
    return float(run.folder.with_suffix(".seconds").read_text(encoding="ascii"))


def ladder_figures(run: Run, data: Path, column: str) -> dict[str, Evaluation]:
    """Of each file in the ladder, `model.tflite` last. They are kept beside it."""
    if not (record := run.folder / "ladder" / f"{column}.json").exists():
        paths = [*ladder_paths(record.parent), *fast_models_in(record.parent), record.with_name(RECOMMENDED_FILE)]
        figures = zip(paths, evaluate(paths, COLUMNS[column].rows(data)), strict=True)
        record.write_text(json.dumps({path.name: each for path, each in figures}), encoding="utf-8")
    return dict(json.loads(record.read_text(encoding="utf-8")))


def ladder_table(run: Run, data: Path, column: str) -> str:
    figures = ladder_figures(run, data, column)
    rows = [
        [
            rung["branches"],
            rung["newest_branch"],
            round(rung["multiply_adds"] / 1e6),
            percent(each["top1"]),
            percent(each["rejected"]),
        ]
        for rung, each in zip(run.rungs, figures.values(), strict=False)
    ]
    for name, each in list(figures.items())[len(rows) :]:
        exits = ", ".join(f"{share:.0%} at {branches}" for branches, share in each["exits"].items())
        rows.append([name, exits, "", percent(each["top1"]), percent(each["rejected"])])
    default = figures[RECOMMENDED_FILE]
    text = table([column, "newest branch", "M multiply-adds", "top-1", "rejected"], rows)
    return f"{text}\ntop-5 {percent(default['top5'])}, calibration error {default['calibration_error']:.3f}\n"


def main() -> None:
    data, work, columns = arguments(__doc__, COLUMNS)
    for name in columns:
        print(ladder_table(default_run(data, work, name), data, name), flush=True)


if __name__ == "__main__":
    main()

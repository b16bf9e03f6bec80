"""Both tree CNNs on CIFAR-10."""

from pathlib import Path
from typing import Any

from leafid.bench.evaluation import evaluate
from leafid.bench.plot import plot_svg
from leafid.messages import percent
from leafid_trainer.api import fit
from leafid_trainer.runs.run import Run
from leafid_workflows.reproduce.cifar import as_class_folders
from leafid_workflows.reproduce.steps import converted, curve_series, held_out_rows, markdown_table, median_ms

# The paper's accuracy and parameter count, and a setting with that count. Width is cheapest where the maps are small.
_PAPER: dict[str, tuple[str, str, dict[str, Any]]] = {
    "binary-tree": ("71.04 %", "479,402", {}),
    "ternary-tree": ("81.14 %", "about 1.8 M", {"filters": (32, 32), "merged_filters": (192, 256)}),
}


def reproduce(data: Path, out: Path, epochs: tuple[int, int], bfloat16: bool) -> str:
    """Train, convert and score both trees, write their plots, and give the table as Markdown."""
    out.mkdir(parents=True, exist_ok=True)
    pictures = as_class_folders(data, out / "cifar10")
    rows, table = held_out_rows(pictures), []
    for (arch, (accuracy, parameters, shape)), steps in zip(_PAPER.items(), epochs, strict=True):
        run = fit(
            pictures, out / arch, arch=arch, locate=False, resume=True, max_steps=steps, bfloat16=bfloat16, **shape
        )
        _plot_curves(run, out)
        models = [*converted(run, "float32"), *converted(run, "int8", int8=True)]
        in_float, in_int8 = evaluate(models, rows)
        table.append(
            {
                "Network": arch,
                "Epochs": len(run.manifest["rounds"][0]["curve"]),
                "Test top-1": percent(in_float["top1"]),
                "Paper": accuracy,
                "Parameters": f"{run.rungs[0]['parameters']:,}",
                "Paper's parameters": parameters,
                "int8 top-1": percent(in_int8["top1"]),
                "int8 kB": round(models[1].stat().st_size / 1000),
                "int8 ms": f"{median_ms(models[1:], rows)[0][1]:.2f}",
            }
        )
    (out / "table.md").write_text(text := markdown_table(table), encoding="utf-8")
    return text


def _plot_curves(run: Run, out: Path) -> None:
    curve, arch = run.manifest["rounds"][0]["curve"], run.options.architecture
    for measure in ("loss", "accuracy"):
        sides = {"training": measure, "validation": f"validation_{measure}"}
        series = [curve_series(name, [point[field] for point in curve]) for name, field in sides.items()]
        (out / f"{arch}-{measure}.svg").write_text(
            plot_svg(series, f"{arch} on CIFAR-10", "epoch", measure), encoding="utf-8"
        )

"""The growing CNN's Table 1 and Figures 6 and 7."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import accumulate
from pathlib import Path
from typing import Any

import cv2
import numpy as np

from leafid.bench.evaluation import evaluate
from leafid.bench.plot import Series, plot_svg
from leafid.inputs.collection import Row, read_collection
from leafid.inputs.frames import RgbFrame
from leafid.inputs.pictures import read_picture
from leafid.messages import percent
from leafid.model.locate import Cropper
from leafid_trainer.api import fit, grow
from leafid_trainer.networks.backend import load_keras
from leafid_trainer.networks.graph import PIXELS, all_nodes
from leafid_trainer.runs.run import Run
from leafid_workflows.reproduce.baselines import score_baselines
from leafid_workflows.reproduce.steps import converted, curve_series, held_out_rows, markdown_table, median_ms

# Table 1 of the paper: recognition rate in percent, seconds a picture, parameters.
PAPER: dict[str, tuple[float, float, int | None]] = {
    "CNN": (80.34, 0.53, 2621),
    "CNN+PSLM": (82.05, 0.51, 2621),
    "HSV+SVM": (65.11, 0.29, None),
    "PHOG+SVM": (78.10, 0.31, None),
    "HSV+PHOG+SVM": (83.04, 0.41, None),
    "GCNN 5": (66.53, 0.43, 906),
    "GCNN 5+PSLM": (71.85, 0.41, 906),
    "GCNN 6": (79.71, 0.49, 1087),
    "GCNN 6+PSLM": (81.06, 0.48, 1087),
    "GCNN 7": (86.42, 0.61, 1266),
    "GCNN 7+PSLM": (87.22, 0.60, 1266),
    "GCNN 8": (87.68, 0.78, 1447),
    "GCNN 8+PSLM": (87.89, 0.78, 1447),
    "GCNN 9": (87.94, 0.95, 1626),
    "GCNN 9+PSLM": (88.14, 0.95, 1626),
}
LITERAL: dict[str, Any] = {
    "error_target": 0.2,
    "stall_speed": 0.05,
    "class_error": 0.3,
    "learning_rate": 0.0002,
    "output_gain": 1.0,
    "optimizer": "sgd",
    "batch": 1,
    "anneal": False,
    "refit": False,
    "step_pictures": 0,
}
_BRANCHES = range(5, 10)
_TILE = 104


@dataclass
class _Measured:
    accuracies: list[float] = field(default_factory=list)
    frame_ms: float = 0.0
    fused_ms: float | None = None
    separate_ms: float | None = None
    separate_frame_ms: float = 0.0
    parameters: int | None = None


def reproduce(data: Path, out: Path, seeds: int) -> str:
    """Write the table and the figures into `out`, and give the table as Markdown."""
    rows, measured = held_out_rows(data), {name: _Measured() for name in PAPER}
    timed: dict[str, tuple[Path, Path]] = {}
    for seed, pslm in ((seed, pslm) for seed in range(seeds) for pslm in (False, True)):
        tag, common = "+PSLM" * pslm, {"seed": seed, "pslm": pslm, "resume": True}
        cnn = fit(data, out / f"cnn{tag}-{seed}", arch="cnn", **common)  # type: ignore[arg-type]
        gcnn = grow(data, out / f"gcnn{tag}-{seed}", arch="paper", min_branches=_BRANCHES[-1], **common)  # type: ignore[arg-type]
        for run, names in ((cnn, [f"CNN{tag}"]), (gcnn, [f"GCNN {count}{tag}" for count in _BRANCHES])):
            models = converted(run, "float32")[-len(names) :]
            for name, figures, rung in zip(names, evaluate(models, rows), run.rungs[-len(names) :], strict=True):
                measured[name].accuracies.append(figures["top1"] or 0.0)
                measured[name].parameters = rung["parameters"]
            if seed == 0:
                unfused = converted(run, "separate", fuse=False)[-len(names) :]
                timed |= dict(zip(names, zip(models, unfused, strict=True), strict=True))
        if seed == 0 and pslm:
            _feature_maps(gcnn, rows[0], out / "figure-6.png")
            _error_curves(gcnn, out / "figure-7.svg")

    literal = grow(data, out / "literal", arch="paper", resume=True, **LITERAL)
    literal_top1 = evaluate(converted(literal, "float32")[-1:], rows)[0]["top1"]
    default = converted(grow(data, out / "default", resume=True), "int8", int8=True)
    training = [row for row in read_collection(data) if row.split != "test"]
    for name, (accuracies, ms) in score_baselines(training, rows, seeds).items():
        measured[name] = _Measured(accuracies, ms)
    times = median_ms([*(model for pair in timed.values() for model in pair), *default], rows)
    for name, fused, separate in zip(timed, times[::2], times[1::2], strict=False):
        measured[name].frame_ms, measured[name].fused_ms = fused
        measured[name].separate_frame_ms, measured[name].separate_ms = separate

    ladder = zip(times[2 * len(timed) :], evaluate(default, rows), strict=True)
    _trade_off(measured, [(ms[0], 100 * (each["top1"] or 0.0), str(n)) for n, (ms, each) in enumerate(ladder, 1)], out)
    text = markdown_table([_table_row(name, figures) for name, figures in measured.items()])
    text += f"\nThe paper's literal settings: {percent(literal_top1)} at {literal.rungs[-1]['branches']} branches.\n"
    (out / "table.md").write_text(text, encoding="utf-8")
    return text


def _table_row(name: str, figures: _Measured) -> dict[str, Any]:
    rate, seconds, parameters = PAPER[name]
    return {
        "Method": name,
        "Top-1 %": f"{100 * np.mean(figures.accuracies):.1f} ± {100 * np.std(figures.accuracies):.1f}",
        "Paper %": f"{rate:.2f}",
        "Frame ms": f"{figures.frame_ms:.3f}",
        "Network ms": f"{figures.fused_ms:.3f}" if figures.fused_ms else "-",
        "Unfused ms": f"{figures.separate_ms:.3f}" if figures.separate_ms else "-",
        "Paper ms": round(1000 * seconds),
        "Parameters": figures.parameters or "-",
        "Paper's, 5 classes": parameters or "-",
    }


def _trade_off(measured: dict[str, _Measured], default: Sequence[tuple[float, float, str]], out: Path) -> None:
    def point(name: str, note: str = "") -> tuple[float, float, str]:
        return measured[name].frame_ms, 100 * float(np.mean(measured[name].accuracies)), note

    series = [Series("leafid's default ladder, int8", default)]
    grown = {f"GCNN {n}+PSLM": str(n) for n in _BRANCHES}
    unfused = [(measured[name].separate_frame_ms, *point(name, note)[1:]) for name, note in grown.items()]
    series += [Series("GCNN+PSLM, fused", list(map(point, grown))), Series("GCNN+PSLM, unfused", unfused)]
    series += [Series(name, [point(name)]) for name in measured if not name.startswith("GCNN")]
    plot = plot_svg(
        series, "Time against accuracy", "median ms a 640x480 frame (points: branches)", "test top-1, %", log_x=True
    )
    (out / "trade-off.svg").write_text(plot, encoding="utf-8")


def _feature_maps(run: Run, row: Row, path: Path) -> None:
    """One row of tiles for each layer."""
    # Where every run is finished already, nothing has loaded Keras yet.
    load_keras()
    from leafid_trainer.learning.feature_cache import forward_pass

    cropping, nodes = run.cropping, all_nodes(run.branches)
    crop = Cropper(cropping.side, cropping.locator, cropping.rule)(RgbFrame(read_picture(row.path).rgb))[0]
    names = [node.name for node in nodes]
    layers = {"input": ["grey"]} | {
        layer.upper(): [name for name in names if name.startswith(layer) and name.count("_") == 1]
        for layer in ("c1", "s1", "c2", "s2")
    }
    wanted = [name for layer in layers.values() for name in layer]
    maps = dict(zip(wanted, next(forward_pass(nodes, {PIXELS: crop.shape}, wanted)([[crop]])), strict=True))
    pitch = _TILE + 8
    sheet = np.full((pitch * len(layers), pitch * (1 + len(run.branches))), 255, np.uint8)
    for top, (title, layer) in zip(range(4, len(sheet), pitch), layers.items(), strict=True):
        cv2.putText(sheet, title, (12, top + _TILE // 2), cv2.FONT_HERSHEY_SIMPLEX, 0.7, (0,), 1, cv2.LINE_AA)
        for name in layer:
            left = pitch * int(name.partition("_")[2] or 1)
            shades = cv2.normalize(maps[name], np.empty(0), 0, 255, cv2.NORM_MINMAX, cv2.CV_8U)
            sheet[top : top + _TILE, left : left + _TILE] = cv2.resize(
                shades, (_TILE, _TILE), interpolation=cv2.INTER_NEAREST
            )
    path.write_bytes(cv2.imencode(".png", sheet)[1].tobytes())


def _error_curves(run: Run, path: Path) -> None:
    curves = [each["curve"] for each in run.manifest["rounds"] if each["branches"] <= 7]
    points = [point for curve in curves for point in curve]
    series = [
        curve_series("RMSE, training", [(2 * point["loss"]) ** 0.5 for point in points]),
        curve_series("misclassification rate, training", [1 - point["accuracy"] for point in points]),
        curve_series("misclassification rate, validation", [1 - point["validation_accuracy"] for point in points]),
    ]
    marks = [steps + 0.5 for steps in accumulate(map(len, curves[:-1]))]
    plot = plot_svg(series, "Growing to 7 branches", "step of training (dashed: a branch is added)", "error", marks)
    path.write_text(plot, encoding="utf-8")

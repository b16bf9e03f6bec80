"""Time against accuracy for each rung of a ladder."""

import json
import re
from collections.abc import Sequence
from contextlib import suppress
from importlib.metadata import entry_points
from itertools import islice
from pathlib import Path
from typing import Any

import cv2
import numpy as np
from PIL import Image, ImageOps

from leafid.bench.evaluation import evaluate
from leafid.bench.machine import describe_device, memory_mb
from leafid.bench.plot import Series, plot_svg
from leafid.bench.timing import FRAME_SIZE, FRAMES_PER_TURN, frame_and_network_ms, synthetic_frames
from leafid.errors import LeafidError, PictureError
from leafid.files import write_atomically
from leafid.inputs.collection import Row, read_collection, rows_to_score
from leafid.inputs.frames import Pixels
from leafid.inputs.pictures import read_picture
from leafid.messages import percent, printable, table
from leafid.model.file import RECOMMENDED_FILE, ladder_paths, read_model
from leafid.model.identifier import Identifier

Report = dict[str, Any]
"""The JSON that `leafid bench` prints; docs/devices.md lists its fields."""

_TURNS = 25
_COLUMNS = {
    "p50 ms": "p50_ms",
    "p95 ms": "p95_ms",
    "network p50": "network_p50_ms",
    "network p95": "network_p95_ms",
}


def bench(ladder: Path, data: Path | None = None, threads: int = 1, target: str | None = None) -> Report:
    """Measure a ladder here, or on `target`. Accuracy is always scored here, so no picture leaves this machine."""
    paths = ladder_paths(ladder)
    rungs = [describe_rung(path) for path in paths]
    rows = [] if data is None else rows_to_score(read_collection(data))
    if rows:
        for rung, figures in zip(rungs, evaluate(paths, rows), strict=True):
            if figures["top1"] is None:
                raise LeafidError(f"{data} has none of the ladder's species: give the collection that it learned")
            rung |= {"top1": figures["top1"], "top5": figures["top5"]}
    report = _measure_here(paths, rows, threads) if target is None else _measure_on(target, paths, threads)
    report["rungs"] = [measured | rung for rung, measured in zip(rungs, report["rungs"], strict=True)]
    return report | {"threads": threads, "accuracy_on": f"{data.resolve().name}" if data else "validation pictures"}


def describe_rung(path: Path) -> dict[str, Any]:
    """The fields of a rung that need no measuring."""
    settings, recommended = read_model(path).settings, path.with_name(RECOMMENDED_FILE)
    return {
        "branches": settings.branches,
        "file": path.name,
        "recommended": recommended.is_file() and recommended.read_bytes() == path.read_bytes(),
        "size_kb": round(path.stat().st_size / 1000),
        "multiply_adds": settings.multiply_adds,
        "top1": settings.validation_top1,
    }


def camera_frames(rows: Sequence[Row]) -> list[Pixels]:
    """Pictures from all through the rows, each padded to a camera's frame."""
    frames = []
    for row in islice(rows, 0, None, max(1, len(rows) // FRAMES_PER_TURN)):
        with suppress(PictureError):
            picture = Image.fromarray(read_picture(row.path).rgb)
            frames.append(np.asarray(ImageOps.pad(picture, FRAME_SIZE, color=picture.getpixel((0, 0)))))  # type: ignore[arg-type]
    return frames[:FRAMES_PER_TURN]


def _measure_here(paths: Sequence[Path], rows: Sequence[Row], threads: int) -> Report:
    # OpenCV would otherwise crop on every core.
    cv2.setNumThreads(threads)
    real = camera_frames(rows)
    frames = real or synthetic_frames()
    identifiers = [Identifier(path, threads) for path in paths]
    times = frame_and_network_ms(identifiers, frames, _TURNS * FRAMES_PER_TURN // len(frames))
    device = describe_device()
    rungs = []
    for path, pair in zip(paths, times, strict=True):
        percentiles = np.percentile(pair, (50, 95), axis=1).T.ravel()
        rung = dict(zip(_COLUMNS.values(), percentiles.round(4).tolist(), strict=True))
        rungs.append(rung | {"memory_mb": memory_mb(path, threads)})
    return {
        "device": device,
        "timed": f"whole 640x480 frames of {'test pictures' if real else 'synthetic leaves'}",
        "rungs": rungs,
    }


def _measure_on(target: str, paths: Sequence[Path], threads: int) -> Report:
    scheme, separator, address = target.partition("://")
    for reach in entry_points(group="leafid.targets", name=scheme) if separator else ():
        report: Report = reach.load()(address, paths, threads)
        return report
    raise LeafidError("--on takes ssh://[USER@]HOST[:PORT] or adb://SERIAL")


def read_report(path: Path) -> Report:
    """A report that `leafid bench` or the web page saved."""
    try:
        report: Report = json.loads(path.read_bytes())
        report_table(report)
        report_plot([report])
    except (ValueError, KeyError, TypeError, AttributeError) as error:
        raise LeafidError(f"{path} is not a result of `leafid bench`: give its JSON file") from error
    return report


def report_table(*reports: Report) -> str:
    """One table for the rungs of all reports, and below it what was measured where."""

    def figure(value: float | None, digits: int) -> str:
        return "-" if value is None else f"{value:.{digits}f}"

    columns = {
        title: field
        for title, field in (_COLUMNS | {"network mean": "network_mean_ms"}).items()
        if any(rung.get(field) for report in reports for rung in report["rungs"])
    }
    rows = [
        [
            *([report["device"]["name"]] if len(reports) > 1 else []),
            f"{'*' if rung.get('recommended') else ''}{rung['branches']}",
            *(figure(rung.get(field), 3) for field in columns.values()),
            percent(rung["top1"]),
            rung["size_kb"],
            figure(rung.get("memory_mb"), 0),
        ]
        for report in reports
        for rung in report["rungs"]
    ]
    header = [*(["device"] if len(reports) > 1 else []), "branches", *columns, "top-1", "kB", "memory MB"]
    return "\n".join([table(header, rows), "", "* the recommended rung", *map(_caption, reports)])


def _caption(report: Report) -> str:
    device = report["device"]
    facts = [report["timed"], f"{report['threads']} thread(s)", f"accuracy on {report['accuracy_on']}"]
    if device.get("temperature_c") is not None:
        facts.append(f"{device['temperature_c']:.0f} °C")
    if device.get("throttling") is not None:
        facts.append(", ".join(device["throttling"]) or "no throttling")
    return printable(f"{device['name']}: {'; '.join(facts)}")


def report_plot(reports: Sequence[Report]) -> str:
    """The time-against-accuracy plot, as SVG."""
    series = []
    for report in reports:
        field = "p50_ms" if report["rungs"][0]["p50_ms"] else "network_mean_ms"
        name = report["device"]["name"] + ("" if field == "p50_ms" else " (network alone, mean)")
        series.append(
            Series(name, [(rung[field], 100 * rung["top1"], str(rung["branches"])) for rung in report["rungs"]])
        )
    scored_on = ", ".join(sorted({report["accuracy_on"] for report in reports}))
    return plot_svg(
        series,
        f"Time against accuracy on {scored_on}",
        "median ms a frame (points: branches)",
        "top-1, %",
        log_x=len(series) > 1,
    )


def save_report(report: Report, others: Sequence[Report], folder: Path, target: str | None) -> tuple[Path, Path]:
    """Write the JSON and the plot, named after the target so that one device's results do not replace another's."""
    name = "-".join(["bench", *re.findall(r"\w+", target or "")])
    record, plot = folder / f"{name}.json", folder / f"{name}.svg"
    folder.mkdir(parents=True, exist_ok=True)
    write_atomically(record, json.dumps(report, indent=2).encode())
    write_atomically(plot, report_plot([report, *others]).encode())
    return record, plot

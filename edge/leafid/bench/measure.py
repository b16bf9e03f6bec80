"""Measures time against accuracy for each rung of a ladder, and for its early-exit models."""

import tempfile
import zlib
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from importlib.metadata import entry_points
from itertools import accumulate, islice, zip_longest
from pathlib import Path

import cv2
import numpy as np

from leafid.bench.evaluation import evaluate, independent_test_rows
from leafid.bench.figures import Evaluation
from leafid.bench.machine import describe_device, memory_mb
from leafid.bench.records import EarlyExit, Exit, Measurement, Report, RungFacts, RungReport, Times, mean_ms
from leafid.bench.timing import FRAME_SIZE, FRAMES_PER_TURN, frame_and_network_ms, padded_to, synthetic_frames
from leafid.errors import LeafidError, PictureError
from leafid.inputs.collection import Row, read_collection
from leafid.inputs.frames import Pixels
from leafid.inputs.pictures import read_picture
from leafid.model.file import ModelFile, read_model
from leafid.model.identifier import Identifier
from leafid.model.ladder import RECOMMENDED_FILE, fast_models_in, ladder_paths, model_path

_TURNS = 25
Route = tuple[int, ...]
"""The rungs that a frame passes."""


def bench(ladder: Path, data: Path | None = None, threads: int = 1, target: str | None = None) -> Report:
    """Measure a ladder here, or on `target`. Accuracy is always scored here, so no picture leaves this machine."""
    paths = ladder_paths(ladder)
    files = [path for path in (model_path(ladder), *fast_models_in(ladder)) if path.is_file()]
    cascades = {path: model for path in files if _exits_early(model := read_model(path, lazily=True))}
    facts, evaluations = [describe_rung(path) for path in paths], []
    rows = [] if data is None else independent_test_rows(read_collection(data))[0]
    if rows:
        evaluations = evaluate([*paths, *cascades], rows)
        for rung, figures in zip(facts, evaluations, strict=False):
            if figures["top1"] is None or figures["top5"] is None:
                raise LeafidError(f"{data} has none of the ladder's species: give the collection that it learned")
            rung["top1"], rung["top5"] = figures["top1"], figures["top5"]
    with tempfile.TemporaryDirectory() as folder:
        exits = _exit_models(cascades.values(), Path(folder))
        timed = [*paths, *exits.values()]
        measured = _measure_here(timed, rows, threads) if target is None else _measure_on(target, timed, threads)
    times = measured["rungs"]
    exit_times = dict(zip(exits, times[len(paths) :], strict=True))
    early = {
        path: _early_exit(path, model, exit_times, scored)
        for (path, model), scored in zip_longest(cascades.items(), evaluations[len(paths) :])
    }
    rungs: list[RungReport] = [{**each, **rung} for rung, each in zip(facts, times, strict=False)]
    return {
        "device": measured["device"],
        "timed": measured["timed"],
        "rungs": rungs,
        "early_exit": early.pop(model_path(ladder), None),
        "fast": list(early.values()),
        "threads": threads,
        "accuracy_on": data.resolve().name if data else "validation pictures",
    }


def describe_rung(path: Path) -> RungFacts:
    """The fields of a rung that need no measuring."""
    model, default = read_model(path), path.with_name(RECOMMENDED_FILE)
    recommended = False
    with suppress(LeafidError):
        other = read_model(default)
        recommended = (other.graph, other.settings.branches) == (model.graph, model.settings.branches)
    return {
        "branches": model.settings.branches,
        "file": path.name,
        "recommended": recommended,
        "checksum": zlib.crc32(model.graph),
        "size_kb": round(path.stat().st_size / 1000),
        "multiply_adds": model.settings.multiply_adds,
        "top1": model.settings.validation_top1,
    }


def _exits_early(model: ModelFile) -> bool:
    return any(stage.exit_from for stage in model.settings.stages)


def _routes(cascade: ModelFile) -> list[Route]:
    return list(accumulate((stage.branches,) for stage in cascade.settings.stages))


def _exit_models(cascades: Iterable[ModelFile], folder: Path) -> dict[Route, Path]:
    """A model for each exit, which always leaves there. Any device can time these without our pictures."""
    paths: dict[Route, Path] = {}
    for cascade in cascades:
        for index, route in enumerate(_routes(cascade)):
            if route not in paths:
                paths[route] = folder / f"{len(paths)}.tflite"
                paths[route].write_bytes(cascade.leaving_at(index).to_bytes())
    return paths


def _early_exit(path: Path, cascade: ModelFile, times: Mapping[Route, Times], scored: Evaluation | None) -> EarlyExit:
    exits: list[Exit] = [
        {
            "branches": stage.branches,
            "share": scored["exits"].get(str(stage.branches), 0.0) if scored else stage.validation_share,
            "mean_ms": mean_ms(times[route]),
        }
        for stage, route in zip(cascade.settings.stages, _routes(cascade), strict=True)
    ]
    return {
        "file": path.name,
        "top1": (scored["top1"] or 0.0) if scored else cascade.settings.validation_top1,
        "mean_ms": round(sum(each["share"] * each["mean_ms"] for each in exits), 4),
        "exits": exits,
    }


def as_camera_frame(path: Path) -> Pixels:
    """A picture, padded to a camera's frame."""
    return padded_to(read_picture(path).rgb, FRAME_SIZE)


def camera_frames(rows: Sequence[Row]) -> list[Pixels]:
    """Pictures from all through the rows."""
    frames = []
    for row in islice(rows, 0, None, max(1, len(rows) // FRAMES_PER_TURN)):
        with suppress(PictureError):
            frames.append(as_camera_frame(row.path))
    return frames[:FRAMES_PER_TURN]


def _measure_here(paths: Sequence[Path], rows: Sequence[Row], threads: int) -> Measurement:
    # OpenCV would otherwise crop on every core.
    cv2.setNumThreads(threads)
    real = camera_frames(rows)
    frames = real or synthetic_frames()
    identifiers = [Identifier(path, threads) for path in paths]
    times = frame_and_network_ms(identifiers, frames, _TURNS * FRAMES_PER_TURN // len(frames))
    device = describe_device()
    rungs: list[Times] = [
        {
            "mean_ms": round(float(whole.mean()), 4),
            "p50_ms": round(float(np.percentile(whole, 50)), 4),
            "p95_ms": round(float(np.percentile(whole, 95)), 4),
            "network_p50_ms": round(float(np.percentile(alone, 50)), 4),
            "network_p95_ms": round(float(np.percentile(alone, 95)), 4),
            "memory_mb": memory_mb(path, threads),
        }
        for path, (whole, alone) in zip(paths, times, strict=True)
    ]
    timed = f"whole 640x480 frames of {'test pictures' if real else 'synthetic leaves'}"
    return {"device": device, "timed": timed, "rungs": rungs}


def _measure_on(target: str, paths: Sequence[Path], threads: int) -> Measurement:
    scheme, separator, address = target.partition("://")
    for reach in entry_points(group="leafid.targets", name=scheme) if separator else ():
        measured: Measurement = reach.load()(address, paths, threads)
        return measured
    raise LeafidError("--on takes ssh://[USER@]HOST[:PORT] or adb://SERIAL")

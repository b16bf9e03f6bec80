"""Times models side by side."""

import time
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageOps

from leafid.bench.synthetic import draw_leaf
from leafid.errors import LeafidError
from leafid.inputs.frames import Pixels, RgbFrame
from leafid.model.file import read_model
from leafid.model.identifier import Identifier
from leafid.model.ladder import ladder_paths
from leafid.model.result import DEFAULT_MIN_SCORE

FRAME_SIZE = (640, 480)
FRAMES_PER_TURN = 20
_LONGEST_PASS_SECONDS = 0.1

Contestant = tuple[Callable[[Any], object], Sequence[Any]]
"""A function, and the inputs that it is called on in each turn."""


def synthetic_frames() -> list[Pixels]:
    """Frames that all differ, each with a synthetic leaf."""
    return [draw_leaf(index, index, FRAME_SIZE) for index in range(FRAMES_PER_TURN)]


def padded_to(rgb: Pixels, size: tuple[int, int]) -> Pixels:
    """A picture as a camera's frame of this width and height."""
    picture = Image.fromarray(rgb)
    return np.asarray(ImageOps.pad(picture, size, color=picture.getpixel((0, 0))))  # type: ignore[arg-type]


def interleaved_ms(contestants: Sequence[Contestant], turns: int) -> list[NDArray[np.float64]]:
    """The milliseconds of every call of each contestant.

    They take turns, so that heat and other programs touch all alike. A turn starts with an untimed pass,
    or each would find the cache as the one before it left it. A slow contestant gets only the next few of its inputs.
    """
    times: list[list[float]] = [[] for _ in contestants]
    for _ in range(turns):
        for (function, inputs), record in zip(contestants, times, strict=True):
            warmed, deadline = [], time.perf_counter() + _LONGEST_PASS_SECONDS
            for index in range(len(record), len(record) + len(inputs)):
                warmed.append(inputs[index % len(inputs)])
                function(warmed[-1])
                if time.perf_counter() > deadline:
                    break
            for given in warmed:
                start = time.perf_counter()
                function(given)
                record.append(time.perf_counter() - start)
    return [1000 * np.array(record) for record in times]


def _networks_alone(identifier: Identifier, frames: Sequence[Pixels]) -> Contestant:
    """All of a model's graphs, on crops that are cut beforehand."""
    teacher, stages = identifier.teacher(), identifier.settings.all_stages

    def run(crops: Sequence[Pixels]) -> None:
        for (_, network), crop in zip(identifier.networks, crops, strict=False):
            output = network(crop)
        if teacher:
            teacher(crops[-1], output)

    located = [(frame, identifier.cropper.locate(frame)) for frame in map(RgbFrame, frames)]
    return run, [[frame.crop(box, stage.input_side) for stage in stages] for frame, box in located]


def frame_and_network_ms(
    identifiers: Sequence[Identifier], frames: Sequence[Pixels], turns: int
) -> list[tuple[NDArray[np.float64], NDArray[np.float64]]]:
    """For each identifier, the times of whole frames and of its networks alone, all interleaved."""
    whole = [(each.identify, frames) for each in identifiers]
    times = interleaved_ms([*whole, *(_networks_alone(each, frames) for each in identifiers)], turns)
    return list(zip(times[: len(whole)], times[len(whole) :], strict=True))


def best_within(
    ladder: Path, budget_ms: float, threads: int = 1, min_score: float = DEFAULT_MIN_SCORE
) -> tuple[Identifier, float]:
    """The most accurate rung whose 95th percentile fits the budget on this device, and that time.

    A model that exits early is timed as if no frame did, and may be cut short after any of its stages. Its
    teacher looks only once, since a second look would double the time of some frames.
    """
    models = [read_model(path) for path in ladder_paths(ladder)]
    if ladder.is_file():
        stages = tuple(replace(stage, turn_below=0.0) for stage in models[0].settings.all_stages)
        steady = replace(models[0], settings=replace(models[0].settings, stages=stages))
        models = [steady.leaving_at(index) for index in range(len(stages))]
    identifiers, frames = [Identifier(each, threads, min_score=min_score) for each in models], synthetic_frames()
    identifiers = [each for each in identifiers if not each.teacher_stage or each.teacher()] or identifiers
    times = [
        float(np.percentile(ms, 95)) for ms in interleaved_ms([(each.identify, frames) for each in identifiers], 3)
    ]
    fitting = [pair for pair in zip(identifiers, times, strict=True) if pair[1] <= budget_ms]
    if not fitting:
        raise LeafidError(
            f"no rung fits {budget_ms:g} ms here: the fastest takes {min(times):.2f} ms; raise --budget-ms"
        )
    return max(fitting, key=lambda pair: (pair[0].settings.validation_top1, -pair[1]))

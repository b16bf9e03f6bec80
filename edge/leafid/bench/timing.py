"""Times models side by side."""

import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from leafid.bench.synthetic import draw_leaf
from leafid.errors import LeafidError
from leafid.inputs.frames import Pixels, RgbFrame
from leafid.model.file import ladder_paths
from leafid.model.identifier import Identifier

FRAME_SIZE = (640, 480)
FRAMES_PER_TURN = 20

Contestant = tuple[Callable[[Any], object], Sequence[Any]]
"""A function, and the inputs that it is called on in each turn."""


def synthetic_frames() -> list[Pixels]:
    """Frames that all differ, each with a synthetic leaf."""
    return [draw_leaf(index, index, FRAME_SIZE) for index in range(FRAMES_PER_TURN)]


def interleaved_ms(contestants: Sequence[Contestant], turns: int) -> list[NDArray[np.float64]]:
    """The milliseconds of every call of each contestant.

    They take turns, so that heat and other programs touch all alike. A turn starts with an untimed pass,
    or each would find the cache as the one before it left it.
    """
    times: list[list[float]] = [[] for _ in contestants]
    for _ in range(turns):
        for (function, inputs), record in zip(contestants, times, strict=True):
            for given in inputs:
                function(given)
            for given in inputs:
                start = time.perf_counter()
                function(given)
                record.append(time.perf_counter() - start)
    return [1000 * np.array(record) for record in times]


def frame_and_network_ms(
    identifiers: Sequence[Identifier], frames: Sequence[Pixels], turns: int
) -> list[tuple[NDArray[np.float64], NDArray[np.float64]]]:
    """For each identifier, the times of whole frames and of its network alone, all interleaved."""
    whole = [(each.identify, frames) for each in identifiers]
    alone = [(each.network, [each.cropper(RgbFrame(frame))[0] for frame in frames]) for each in identifiers]
    times = interleaved_ms([*whole, *alone], turns)
    return list(zip(times[: len(whole)], times[len(whole) :], strict=True))


def best_within(ladder: Path, budget_ms: float, threads: int = 1) -> tuple[Identifier, float]:
    """The most accurate rung whose 95th percentile fits the budget on this device, and that time."""
    identifiers, frames = [Identifier(path, threads) for path in ladder_paths(ladder)], synthetic_frames()
    times = [
        float(np.percentile(ms, 95)) for ms in interleaved_ms([(each.identify, frames) for each in identifiers], 3)
    ]
    fitting = [pair for pair in zip(identifiers, times, strict=True) if pair[1] <= budget_ms]
    if not fitting:
        raise LeafidError(
            f"no rung fits {budget_ms:g} ms here: the fastest takes {min(times):.2f} ms; raise --budget-ms"
        )
    return max(fitting, key=lambda pair: (pair[0].settings.validation_top1, -pair[1]))

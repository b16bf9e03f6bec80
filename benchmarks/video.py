"""Video and whole-frame graphs against MobileNetV2 on each frame. Run it on an idle machine, after `ladders`."""

import time
from collections.abc import Callable, Sequence

import cv2
import numpy as np

from benchmarks import scenes
from benchmarks.common import COLUMNS, folders, int8_model, timing_frames, trained
from benchmarks.early_exit import mobilenet_v2
from leafid import Identifier, SteadyIdentifier
from leafid.inputs.frames import Pixels, crop
from leafid.messages import table
from leafid.model.file import read_model
from leafid.model.runtime import Network
from leafid_converters.frame.graph import FrameGraph

_TURNS = 3


def mean_ms(look: Callable[[Pixels], object], frames: Sequence[Pixels]) -> float:
    start = time.perf_counter()
    for frame in frames:
        look(frame)
    return 1000 * (time.perf_counter() - start) / len(frames)


def main() -> None:
    data, work = folders(__doc__)
    model, random = int8_model(trained(data / "paper40.csv", work)), np.random.default_rng(0)
    peer, identifier, frames = mobilenet_v2(timing_frames(data)), Identifier(model), timing_frames(data)
    clips = {
        "frames.csv": frames * 5,
        "sliding leaves": list(
            scenes.sliding_clip(scenes.leaves_of(COLUMNS["paper40"].rows(data)[::268]), scenes.paper)
        ),
        "unchanged": [scenes.with_noise(frames[0], random) for _ in range(20)] * 15,
    }
    contestants = {
        "MobileNetV2": lambda frame: peer(crop(frame, None, 224)).argmax(),
        "frame.tflite": Network(FrameGraph(read_model(model), *scenes.SIZE).to_bytes()),
        "Identifier": identifier.identify,
        "SteadyIdentifier": SteadyIdentifier(identifier).identify,
    }
    cv2.setNumThreads(1)
    times = [[[mean_ms(look, clip) for clip in clips.values()] for look in contestants.values()] for _ in range(_TURNS)]
    rows = [[name, *(f"{ms:.3f}" for ms in each)] for name, each in zip(contestants, np.median(times, 0), strict=True)]
    print(table(["mean ms", *clips], rows))


if __name__ == "__main__":
    main()

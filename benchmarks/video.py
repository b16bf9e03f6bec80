"""Video and whole-frame graphs against MobileNetV2 on each frame. Run it on an idle machine, after `ladders`."""

import time
from collections.abc import Callable, Sequence

import cv2
import numpy as np

from benchmarks import scenes
from benchmarks.common import COLUMNS, folders, int8_model, timing_frames, trained
from benchmarks.peers import MOBILENET_V2, trained_peer
from leafid import Identifier, SteadyIdentifier
from leafid.inputs.frames import Pixels
from leafid.messages import table
from leafid.model.file import read_model
from leafid.model.runtime import Network
from leafid_converters.frame.graph import FrameGraph


def mean_ms(look: Callable[[Pixels], object], frames: Sequence[Pixels]) -> float:
    start = time.perf_counter()
    for frame in frames:
        look(frame)
    return 1000 * (time.perf_counter() - start) / len(frames)


def main() -> None:
    data, work = folders(__doc__)
    model, random = int8_model(trained(data / "paper40.csv", work)), np.random.default_rng(0)
    trained_peer(MOBILENET_V2, data, work)
    identifier, frames = Identifier(model), timing_frames(data)
    leaves = scenes.leaves_of(COLUMNS["paper40"].rows(data)[::67])
    clips = {
        "frames.csv": [frames * 5] * 3,
        "sliding leaves": [list(scenes.sliding_clip([leaf], scenes.paper)) for leaf in leaves],
        "held in a hand": [list(scenes.shaken_clip(leaf, scenes.paper)) for leaf in leaves],
        "unchanged": [[scenes.with_noise(frames[0], random) for _ in range(20)] * 15],
    }
    contestants = {
        "MobileNetV2": MOBILENET_V2.classifier(work, "int8"),
        "frame.tflite": Network(FrameGraph(read_model(model), *scenes.SIZE).to_bytes()),
        "Identifier": identifier.identify,
        "SteadyIdentifier": SteadyIdentifier(identifier).identify,
    }
    cv2.setNumThreads(1)
    rows = []
    for name, parts in clips.items():
        ms = np.mean([[mean_ms(look, part) for look in contestants.values()] for part in parts], axis=0)
        rows.append([name, *(f"{each:.3f} ({ms[0] / each:.1f} x)" for each in ms)])
    print(table(["mean ms", *contestants], rows))


if __name__ == "__main__":
    main()

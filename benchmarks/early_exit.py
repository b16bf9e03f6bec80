"""The mean time of `model.tflite` and of each rung, beside MobileNetV2. Run it on an idle machine, after `ladders`."""

from typing import Any

import cv2
import numpy as np

from benchmarks.common import COLUMNS, arguments, int8_model, timing_frames, trained
from leafid import Identifier
from leafid.bench.measure import as_camera_frame
from leafid.bench.timing import FRAMES_PER_TURN, interleaved_ms
from leafid.inputs.frames import Pixels, crop
from leafid.messages import table
from leafid.model.ladder import ladder_paths
from leafid.model.runtime import Network
from leafid_trainer.networks.backend import load_tensorflow_keras

_FRAMES = 200
# Expansion, maps, blocks and first stride of each stage (Sandler et al., 2018).
_V2 = ((1, 16, 1, 1), (6, 24, 2, 2), (6, 32, 3, 2), (6, 64, 4, 2), (6, 96, 3, 1), (6, 160, 3, 2), (6, 320, 1, 1))


def mobilenet_v2(frames: list[Pixels]) -> Network:
    """In int8, as lean as the race's. Its weights are random, since only its time counts here."""
    load_tensorflow_keras()
    import tensorflow as tf

    from leafid_converters.graph.export import export_int8

    def convolved(maps: Any, size: int, width: int, stride: int = 1) -> Any:
        kernel = np.random.default_rng(0).normal(0, 0.1, (size, size, maps.shape[-1], width)).astype(np.float32)
        return (tf.nn.conv2d if width > 1 else tf.nn.depthwise_conv2d)(maps, kernel, (1, stride, stride, 1), "SAME")

    def network(pixels: Any) -> Any:
        maps = tf.nn.relu6(convolved(pixels, 3, 32, 2))
        for expansion, width, blocks, first_stride in _V2:
            for stride in [first_stride] + [1] * (blocks - 1):
                wide = tf.nn.relu6(convolved(maps, 1, expansion * maps.shape[-1])) if expansion > 1 else maps
                narrow = convolved(tf.nn.relu6(convolved(wide, 3, 1, stride)), 1, width)
                maps = maps + narrow if maps.shape == narrow.shape else narrow
        return convolved(tf.reduce_mean(tf.nn.relu6(convolved(maps, 1, 1280)), (1, 2), keepdims=True), 1, 40)

    return Network(export_int8(network, np.stack([crop(frame, None, 224) for frame in frames[:4]])))


def main() -> None:
    data, work, columns = arguments(__doc__, COLUMNS)
    peer = mobilenet_v2(timing_frames(data))
    cv2.setNumThreads(1)
    for name in columns:
        run, rows = trained(data / COLUMNS[name].trained_on, work), COLUMNS[name].rows(data)
        frames = [
            as_camera_frame(rows[index].path) for index in np.random.default_rng(0).permutation(len(rows))[:_FRAMES]
        ]
        model, rungs = Identifier(int8_model(run)), [Identifier(path) for path in ladder_paths(run.folder / "ladder")]
        others = {"MobileNetV2": lambda frame: peer(crop(frame, None, 224)).argmax()}
        others |= {f"rung {each.settings.branches}": each.identify for each in rungs}
        model.teacher()
        # The default model's time depends on the frame, so it gets each frame once, between turns of the others.
        times: dict[str, list[float]] = {key: [] for key in (*others, "model.tflite")}
        for start in range(0, len(frames), FRAMES_PER_TURN):
            some = frames[start : start + FRAMES_PER_TURN]
            contestants = [(each, some[:5]) for each in others.values()] + [(model.identify, [frame]) for frame in some]
            for key, ms in zip([*others, *["model.tflite"] * len(some)], interleaved_ms(contestants, 1), strict=True):
                times[key] += ms.tolist()
        theirs = np.mean(times["MobileNetV2"])
        lines = [[key, f"{np.mean(ms):.2f}", f"{theirs / np.mean(ms):.2f}"] for key, ms in times.items()]
        print(table([name, "mean ms", "x V2"], lines), end="\n\n", flush=True)


if __name__ == "__main__":
    main()

"""The ladders against MobileNetV2, and the time of each thing that a user calls. Run it on an idle machine."""

import json
import time
from collections.abc import Callable
from contextlib import closing
from itertools import cycle, islice
from pathlib import Path
from types import SimpleNamespace

import cv2
import numpy as np

from benchmarks.common import folders, int8_model, timed_command, trained
from leafid import Identifier, SteadyIdentifier, YuvFrame
from leafid.cameras.live import newest_frames
from leafid.frames import Pixels, RgbFrame
from leafid.messages import table
from leafid.model_file import ladder_paths
from leafid.pictures import find_pictures, read_picture
from leafid.runtime import Network
from leafid.timing import FRAMES_PER_TURN, interleaved_ms
from leafid_trainer.backend import load_tensorflow_keras

PHOTOS = 40
VIDEO_FRAMES = 4000
LIVE_FRAMES = 100_000


def mobilenet_v2(calibration: list[Pixels]) -> Callable[[Pixels], int]:
    """Keras's MobileNetV2-224 in int8 with 40 classes and random weights, behind the cheapest resize."""
    load_tensorflow_keras()
    import keras

    from leafid_converters.export import export_int8

    model = keras.applications.MobileNetV2(weights=None, classes=40)
    for norm in (layer for layer in model.layers if isinstance(layer, keras.layers.BatchNormalization)):
        norm.beta.assign(np.random.default_rng(0).random(norm.beta.shape))
    network = Network(export_int8(model, np.stack([cv2.resize(frame, (224, 224)) for frame in calibration[:4]])))
    return lambda frame: int(network(cv2.resize(frame, (224, 224))).argmax())


def against_peer(ladder: Path, peer: Callable[[Pixels], int], frames: list[Pixels]) -> None:
    identifiers = [Identifier(path) for path in ladder_paths(ladder)]
    times = interleaved_ms([(peer, frames), *((each.identify, frames) for each in identifiers)], 20)
    theirs, *ours = map(np.median, times)
    recommended = Identifier(ladder).settings.branches
    rows = [
        [f"{'*' * (n == recommended)}{n}", f"{ms:.3f}", f"{theirs / ms:.1f}", round(each.settings.multiply_adds / 1e6)]
        for n, (each, ms) in enumerate(zip(identifiers, ours, strict=True), 1)
    ]
    print(f"\n{ladder.parent.name}; MobileNetV2 takes {theirs:.3f} ms")
    print(table(["branches", "ms", "times as fast", "million multiply-adds"], rows))


def frame_layouts(model: Path, frames: list[Pixels]) -> None:
    def nv21(rgb: Pixels) -> bytes:
        luma, chroma = np.split(cv2.cvtColor(rgb, cv2.COLOR_RGB2YUV_YV12), [len(rgb)])
        return luma.tobytes() + chroma.reshape(2, -1).T.tobytes()

    identify = Identifier(model).identify
    large = [
        cv2.copyMakeBorder(cv2.resize(each, (1440, 1080)), 0, 0, 240, 240, cv2.BORDER_REPLICATE) for each in frames
    ]

    def from_nv21(data: bytes) -> object:
        return identify(YuvFrame.from_nv21(data, 1920, 1080, full_range=False))

    times = interleaved_ms([(identify, frames), (identify, large), (from_nv21, list(map(nv21, large)))], 10)
    print("\nms for 640x480 RGB, 1080p RGB, 1080p NV21:", *(f"{np.median(each):.3f}" for each in times))


def commands(model: Path, peer: Callable[[Pixels], int], frames: list[Pixels], work: Path) -> None:
    (photos := work / "twelve-megapixels").mkdir(exist_ok=True)
    for number, frame in enumerate(islice(cycle(frames), PHOTOS)):
        cv2.imwrite(str(photos / f"{number}.jpg"), cv2.resize(frame[..., ::-1], (4000, 3000)))
    cv2.imwrite(str(work / "one.jpg"), frames[0][..., ::-1])
    video = cv2.VideoWriter(str(work / "clip.mp4"), cv2.VideoWriter.fourcc(*"mp4v"), 30, (640, 480))
    for number in range(VIDEO_FRAMES):
        video.write(np.roll(frames[number // 30 % len(frames)][..., ::-1], number % 30, axis=1))
    video.release()

    lines: dict[str, tuple[object, ...]] = {
        "trainer --help": ("trainer", "--help"),
        "identify, one picture": ("leafid", "identify", work / "one.jpg", "--model", model),
        f"identify, {PHOTOS} photos of 12 MP": ("leafid", "identify", photos, "--model", model),
        f"camera, {VIDEO_FRAMES} frames": (
            "leafid",
            "camera",
            "--source",
            work / "clip.mp4",
            "--model",
            model,
            "--json",
        ),
    }
    for name, (program, *arguments) in lines.items():
        seconds, megabytes = np.median([timed_command(str(program), *arguments) for _ in range(3)], axis=0)
        print(f"{name}: {seconds:.2f} s, {megabytes:.0f} MB")
    start = time.perf_counter()
    for path in find_pictures(photos):
        peer(cv2.imdecode(np.fromfile(path, np.uint8), cv2.IMREAD_COLOR_RGB))
    print(f"full decode and MobileNetV2 on those photos: {time.perf_counter() - start:.2f} s")
    start, capture = time.perf_counter(), cv2.VideoCapture(str(work / "clip.mp4"))
    count = sum(1 for _ in iter(lambda: capture.read()[0], False))
    print(f"decoding those {count} frames alone: {time.perf_counter() - start:.2f} s")


def live_memory(model: Path, frames: list[Pixels]) -> None:
    def arriving() -> object:
        for frame in cycle(frames):
            time.sleep(1e-4)
            yield RgbFrame(frame.copy())

    steady, sizes = SteadyIdentifier(Identifier(model)), []
    with closing(newest_frames(SimpleNamespace(name="", advice="", frames=arriving))) as live:
        for number, frame in enumerate(islice(live, LIVE_FRAMES), 1):
            json.dumps(steady.identify(frame).to_json())
            if number in (1000, LIVE_FRAMES):
                sizes.append(int(Path("/proc/self/statm").read_text().split()[1]) * 4096 / 1e6)
    print(f"growth of memory from frame 1,000 to frame {LIVE_FRAMES:,}: {sizes[1] - sizes[0]:.1f} MB")


def main() -> None:
    data, work = folders(__doc__)
    models = [int8_model(trained(data / name, work)) for name in ("paper40.csv", "new-plants.csv")]
    frames = [read_picture(path).rgb for path in find_pictures(data / "frames")[:FRAMES_PER_TURN]]
    peer = mobilenet_v2(frames)
    cv2.setNumThreads(1)
    for model in models:
        against_peer(model.parent, peer, frames)
    frame_layouts(models[0], frames)
    commands(models[0], peer, frames, work)
    live_memory(ladder_paths(models[0].parent)[0], frames)


if __name__ == "__main__":
    main()

"""The time of each thing that a user calls, with the models of paper40 and floors. Run it on an idle machine."""

import json
import shutil
import time
from collections.abc import Callable, Iterable
from contextlib import closing
from itertools import cycle, islice, pairwise
from pathlib import Path
from types import SimpleNamespace

import cv2
import numpy as np

from benchmarks.common import COLUMNS, arguments, int8_model, timed_command, timing_frames, trained
from benchmarks.peers import MOBILENET_V2, trained_peer
from leafid import Identifier, SteadyIdentifier, YuvFrame
from leafid.bench.timing import FRAME_SIZE, interleaved_ms
from leafid.cameras.live import newest_frames
from leafid.inputs.folders import find_pictures
from leafid.inputs.frames import Pixels, RgbFrame
from leafid.messages import table
from leafid.model.ladder import ladder_paths
from leafid.parallel import WORKERS

PHOTOS = 200
VIDEO_FRAMES = 3000
LIVE_FRAMES = 50_000


def command(name: str, program: str, *arguments: object) -> None:
    def afresh() -> tuple[float, float]:
        for option, folder in pairwise(arguments):
            if option in ("--sort-into", "--log"):
                shutil.rmtree(folder, ignore_errors=True)
        return timed_command(program, *arguments)

    seconds, megabytes = np.median([afresh() for _ in range(3)], axis=0)
    print(f"{name}: {seconds:.2f} s, {megabytes:.0f} MB")


def loop(name: str, work: Callable[..., object], items: Iterable[object]) -> None:
    start = time.perf_counter()
    for item in items:
        work(item)
    print(f"  {name}: {time.perf_counter() - start:.2f} s")


def frame_layouts(ladder: Path, frames: list[Pixels]) -> None:
    def nv21(rgb: Pixels) -> bytes:
        luma, chroma = np.split(cv2.cvtColor(rgb, cv2.COLOR_RGB2YUV_YV12), [len(rgb)])
        return luma.tobytes() + chroma.reshape(2, -1).T.tobytes()

    large = [
        cv2.copyMakeBorder(cv2.resize(each, (1440, 1080)), 0, 0, 240, 240, cv2.BORDER_REPLICATE) for each in frames
    ]
    buffers = list(map(nv21, large))

    def row(path: Path) -> list[object]:
        identify = Identifier(path).identify

        def from_nv21(data: bytes) -> object:
            return identify(YuvFrame.from_nv21(data, 1920, 1080, full_range=False))

        times = interleaved_ms([(identify, frames), (identify, large), (from_nv21, buffers)], 10)
        small, *others = map(np.median, times)
        return [path.name, f"{small:.2f}", *(f"{ms:.2f} ({ms / small:.2f} x)" for ms in others)]

    print(table(["ms", "640x480 RGB", "1080p RGB", "1080p NV21"], list(map(row, ladder_paths(ladder)))))


def start_up(model: Path, pictures: list[Path]) -> None:
    """On a picture that needs no teacher, and on one that does."""
    identifier, seen = Identifier(model), set()
    for path in pictures:
        if (branches := identifier.identify_file(path).branches) not in seen:
            seen.add(branches)
            command(
                f"identify, one picture that leaves at rung {branches}", "leafid", "identify", path, "--model", model
            )


def threads(ladder: Path, frames: list[Pixels]) -> None:
    counts, rows = [count for count in (1, 2, 4) if count <= WORKERS], []
    for path in ladder_paths(ladder):
        # Idle threads spin, and would slow whatever took turns with them.
        ms = [interleaved_ms([(Identifier(path, count).identify, frames)], 8)[0].mean() for count in counts]
        rows.append([path.name, *(f"{each:.2f}" for each in ms)])
    print(table(["mean ms, by threads", *map(str, counts)], rows))


def files(model: Path, peer: Callable[[Pixels], int], frames: list[Pixels], work: Path) -> None:
    if not (photos := work / "twelve-megapixels").exists():
        photos.mkdir()
        for number, frame in enumerate(islice(cycle(frames), PHOTOS)):
            cv2.imwrite(str(photos / f"{number}.jpg"), cv2.resize(frame[..., ::-1], (4000, 3000)))
    for options in ((), ("--all",), ("--sort-into", work / "sorted")):
        command(
            f"identify {' '.join(map(str, options[:1]))}, {PHOTOS} photos of 12 MP",
            "leafid",
            "identify",
            photos,
            "--model",
            model,
            *options,
        )
    loop(
        "a full decode and MobileNetV2",
        lambda path: peer(cv2.imdecode(np.fromfile(path, np.uint8), cv2.IMREAD_COLOR_RGB)),
        find_pictures(photos),
    )


def video(model: Path, frames: list[Pixels], work: Path) -> None:
    if not (clip := work / "clip.mp4").exists():
        writer = cv2.VideoWriter(str(clip), cv2.VideoWriter.fourcc(*"mp4v"), 30, FRAME_SIZE)
        for number in range(VIDEO_FRAMES):
            writer.write(np.roll(frames[number // 30 % len(frames)][..., ::-1], number % 30, axis=1))
        writer.release()
    for options in (("--json",), ("--all",), ("--log", work / "sightings")):
        command(f"camera {options[0]}", "leafid", "camera", "--source", clip, "--model", model, *options)
    capture = cv2.VideoCapture(str(clip))
    loop(f"decoding the {VIDEO_FRAMES:,} frames alone", lambda _: capture.read(), range(VIDEO_FRAMES))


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
    data, work, wanted = arguments(__doc__, ["layouts", "threads", "start-up", "files", "video", "memory"])
    trained_peer(MOBILENET_V2, data, work)
    model, with_teacher = (int8_model(trained(data / f"{name}.csv", work)) for name in ("paper40", "floors"))
    frames = timing_frames(data)
    cv2.setNumThreads(1)
    parts = {
        "layouts": lambda: frame_layouts(model.parent, frames),
        "threads": lambda: threads(with_teacher.parent, frames),
        "start-up": lambda: start_up(with_teacher, [row.path for row in COLUMNS["floors"].rows(data)[::10]]),
        "files": lambda: files(model, MOBILENET_V2.classifier(work, "int8"), frames, work),
        "video": lambda: video(model, frames, work),
        "memory": lambda: live_memory(ladder_paths(model.parent)[0], frames),
    }
    for name in wanted:
        parts[name]()


if __name__ == "__main__":
    main()

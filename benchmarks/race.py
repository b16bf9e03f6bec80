"""Our models against each peer on each list: test accuracy, and mean time side by side. Run it on an idle machine."""

from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from statistics import fmean, geometric_mean
from typing import NamedTuple

import cv2
import numpy as np

from benchmarks.common import COLUMNS, arguments, timing_frames
from benchmarks.fine_tuning import fine_tuned_top1
from benchmarks.ladders import default_run, ladder_figures
from benchmarks.onnx_dinov2 import onnx_classifier
from benchmarks.peers import DINOV2, MOBILENET_V2, MOBILENET_V4, PEERS, trained_peer
from leafid import Identifier
from leafid.bench.plot import Series, plot_svg
from leafid.bench.timing import FRAME_SIZE, FRAMES_PER_TURN, interleaved_ms, padded_to
from leafid.inputs.frames import Pixels
from leafid.inputs.pictures import read_picture
from leafid.model.ladder import RECOMMENDED_FILE
from leafid.model.locate import Cropper
from leafid_workflows.reproduce.steps import markdown_table

_FRAMES = 200
# Of each turn's frames, a model that does the same work on all gets so many.
_SAMPLED = 5
_FINE_TUNED = f"{MOBILENET_V4.name}, fine-tuned"

Classifier = Callable[[Pixels], object]


class Entry(NamedTuple):
    ms: float
    top1: float


def fastest_peers(data: Path, work: Path) -> dict[str, Classifier]:
    """Each peer in its fastest precision and runtime here."""
    fastest, frames = {}, timing_frames(data)
    for peer in PEERS:
        ways = {f"LiteRT, {precision}": peer.classifier(work, precision) for precision in peer.precisions}
        ways |= {"ONNX Runtime, int8": onnx_classifier(work)} if peer == DINOV2 else {}
        ms = dict(zip(ways, map(np.mean, interleaved_ms([(each, frames) for each in ways.values()], 5)), strict=True))
        print(f"{peer.name}: {'; '.join(f'{way} {each:.2f} ms' for way, each in ms.items())}")
        fastest[peer.name] = ways[min(ms, key=ms.get)]
    return fastest


def mean_times(contestants: Mapping[str, Classifier], frames: Sequence[Pixels]) -> dict[str, float]:
    """An early-exit model's time depends on the frame, so it gets each frame once, between turns of the others."""
    cascades, times = [name for name in contestants if name.startswith(("fast-", RECOMMENDED_FILE))], defaultdict(list)
    for start in range(0, len(frames), FRAMES_PER_TURN):
        some = frames[start : start + FRAMES_PER_TURN]
        turns = [(name, some[:_SAMPLED]) for name in contestants if name not in cascades]
        turns += [(name, [frame]) for name in cascades for frame in some]
        timed = interleaved_ms([(contestants[name], given) for name, given in turns], 1)
        for (name, _), ms in zip(turns, timed, strict=True):
            times[name] += ms.tolist()
    return {name: fmean(ms) for name, ms in times.items()}


def frame_of(path: Path, cropper: Cropper) -> Pixels:
    """A picture that is seen whole is stretched. Padding would get into its crop, and send it up the ladder."""
    picture = read_picture(path)
    return (
        padded_to(picture.rgb, FRAME_SIZE) if cropper.locate(picture.frame()) else cv2.resize(picture.rgb, FRAME_SIZE)
    )


def race(
    data: Path, work: Path, column: str, peers: Mapping[str, Classifier], top1: Mapping[str, Mapping[str, float]]
) -> tuple[dict[str, Entry], dict[str, Entry]]:
    """Our entries and the peers', on one list's test pictures as camera frames."""
    run, rows = default_run(data, work, column), COLUMNS[column].rows(data)
    figures = ladder_figures(run, data, column)
    models = {name: Identifier(run.folder / "ladder" / name) for name in figures}
    chosen = np.random.default_rng(0).permutation(len(rows))[:_FRAMES]
    frames = [frame_of(rows[index].path, models[RECOMMENDED_FILE].cropper) for index in chosen]
    ms = mean_times({**peers, **{name: each.identify for name, each in models.items()}}, frames)
    ms[_FINE_TUNED] = ms[MOBILENET_V4.name]
    ours = {Path(name).stem.removeprefix("branches-"): Entry(ms[name], each["top1"]) for name, each in figures.items()}
    return ours, {name: Entry(ms[name], each[column]) for name, each in top1.items()}


def lead(ours: Mapping[str, Entry], peer: Entry) -> tuple[float, str] | None:
    """How many times as fast our quickest model of at least the peer's accuracy is, and its name."""
    return max(((peer.ms / each.ms, name) for name, each in ours.items() if each.top1 >= peer.top1), default=None)


def main() -> None:
    data, work, columns = arguments(__doc__, COLUMNS)
    top1 = {peer.name: trained_peer(peer, data, work) for peer in PEERS} | {_FINE_TUNED: fine_tuned_top1(data, work)}
    cv2.setNumThreads(1)
    peers, points, leads = fastest_peers(data, work), defaultdict(dict), defaultdict(dict)
    for column in columns:
        ours, theirs = race(data, work, column, peers, top1)
        for name, entry in (theirs | ours).items():
            points[name][column] = f"{100 * entry.top1:.1f} at {theirs[MOBILENET_V2.name].ms / entry.ms:.3g}"
        for name, entry in theirs.items():
            leads[name][column] = lead(ours, entry)
        lines = {
            "leafid": sorted(ours.items(), key=lambda pair: pair[1].ms),
            **{n: [("", e)] for n, e in theirs.items()},
        }
        series = [Series(name, [(e.ms, 100 * e.top1, mark) for mark, e in line]) for name, line in lines.items()]
        plot = plot_svg(series, column, "mean ms from a 640x480 frame to a label, on one core", "test top-1, %")
        (work / f"race, {column}.svg").write_text(plot, encoding="utf-8")
    print(
        markdown_table([{"Top-1 at x V2": name} | {c: row.get(c, "") for c in columns} for name, row in points.items()])
    )
    rows = []
    for name, row in leads.items():
        met = [each[0] for each in row.values() if each]
        cells = {column: f"{each[0]:.1f} ({each[1]})" if each else "none" for column, each in row.items()}
        rows.append({"Peer": name, **cells, "Geometric mean": f"{geometric_mean(met):.1f}" if met else ""})
    print(markdown_table(rows))


if __name__ == "__main__":
    main()

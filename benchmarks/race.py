"""Our shipped rungs against the MobileNets: accuracy on test rows, and time side by side, on an idle machine."""

from dataclasses import dataclass
from pathlib import Path

import cv2
import numpy as np

from benchmarks.common import COLUMNS, folders, int8_model, timing_frames, trained
from benchmarks.peers import MOBILENET_V2, MOBILENET_V4, PEERS, PRECISIONS, trained_peer
from leafid import Identifier
from leafid.bench.evaluation import evaluate
from leafid.bench.plot import Series, plot_svg
from leafid.bench.timing import interleaved_ms
from leafid.graph.tflite import graph_size
from leafid.model.file import read_model
from leafid.model.ladder import ladder_paths
from leafid_trainer.weights import shipped_locator
from leafid_workflows.reproduce.steps import markdown_table

_TURNS = 30
_PLOTTED = "new-plants"


@dataclass
class Entry:
    name: str
    precision: str
    ms: float
    multiply_adds: int
    size_bytes: int
    top1: dict[str, float]


def multiply_adds(*graphs: bytes) -> int:
    return sum(graph_size(graph).multiply_adds for graph in graphs)


def race(data: Path, work: Path, ladders: dict[str, list[Path]]) -> list[Entry]:
    """The peers, then our rungs. A rung's row has the time and size of its slowest and largest ladder."""
    accuracies = [trained_peer(peer, data, work) for peer in PEERS]
    ours = {name: evaluate(ladders[column.trained_on], column.rows(data)) for name, column in COLUMNS.items()}
    contestants = {(peer, precision): peer.classifier(work, precision) for peer in PEERS for precision in PRECISIONS}
    contestants |= {path: Identifier(path).identify for paths in ladders.values() for path in paths}
    cv2.setNumThreads(1)
    frames = timing_frames(data)
    times = interleaved_ms([(each, frames) for each in contestants.values()], _TURNS)
    ms = {key: float(np.median(each)) for key, each in zip(contestants, times, strict=True)}

    entries = []
    for peer, top1 in zip(PEERS, accuracies, strict=True):
        fastest, precision = min((ms[peer, each], each) for each in PRECISIONS)
        graphs = [peer.graph(work, precision), *[shipped_locator()] * peer.located]
        entries.append(Entry(peer.name, precision, fastest, multiply_adds(*graphs), sum(map(len, graphs)), top1))
    for index in range(max(map(len, ladders.values()))):
        paths = [ladder[index] for ladder in ladders.values() if index < len(ladder)]
        work_done = max(multiply_adds(model.graph, model.locator) for model in map(read_model, paths))
        top1 = {name: rungs[index]["top1"] for name, rungs in ours.items() if index < len(rungs)}
        size = max(path.stat().st_size for path in paths)
        entries.append(Entry(f"leafid, rung {index + 1}", "int8", max(map(ms.get, paths)), work_done, size, top1))
    return entries


def results_table(entries: list[Entry]) -> str:
    ms = {entry.name: entry.ms for entry in entries}
    rows = [
        {"Model": entry.name, "Timed in": entry.precision, "ms": f"{entry.ms:.2f}"}
        | {f"x {peer.name[-2:]}": f"{ms[peer.name] / entry.ms:.1f}" for peer in (MOBILENET_V2, MOBILENET_V4)}
        | {"M multiply-adds": round(entry.multiply_adds / 1e6), "kB": f"{entry.size_bytes / 1000:,.0f}"}
        | {name: f"{100 * entry.top1[name]:.1f}" if name in entry.top1 else "" for name in COLUMNS}
        for entry in entries
    ]
    return markdown_table(rows)


def results_plot(entries: list[Entry]) -> str:
    peers, rungs = entries[: len(PEERS)], [entry for entry in entries[len(PEERS) :] if _PLOTTED in entry.top1]
    series = [Series("leafid's rungs", [(e.ms, 100 * e.top1[_PLOTTED], str(n)) for n, e in enumerate(rungs, 1)])]
    series += [
        Series(peer.name, [(peer.ms, 100 * peer.top1[_PLOTTED], peer.name.removeprefix("MobileNet"))]) for peer in peers
    ]
    title = "71 species, leaves of trees that were not in training"
    return plot_svg(series, title, "ms from a 640x480 frame to a label, on one x86 core", "test top-1, %")


def main() -> None:
    data, work = folders(__doc__)
    names = dict.fromkeys(column.trained_on for column in COLUMNS.values())
    runs = {name: trained(data / name, work) for name in names}
    shipped = {name: sum(rung["kind"] == "shipped" for rung in run.rungs) for name, run in runs.items()}
    entries = race(
        data, work, {name: ladder_paths(int8_model(run).parent)[: shipped[name]] for name, run in runs.items()}
    )
    print(results_table(entries))
    (plot := work / "peers.svg").write_text(results_plot(entries), encoding="utf-8")
    print(f"Plot: {plot}")


if __name__ == "__main__":
    main()

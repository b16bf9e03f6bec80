"""The networks that users would otherwise take: a pretrained body, and an output layer fitted on the same rows."""

import importlib
import json
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV, GroupShuffleSplit
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import StandardScaler

from benchmarks.common import COLUMNS, timing_frames
from leafid.augment.cutout import cut_out
from leafid.augment.scenes import Scene, augment
from leafid.bench.timing import FRAME_SIZE
from leafid.graph.splice import joined
from leafid.graph.tracing import traced
from leafid.inputs.collection import Row
from leafid.inputs.frames import Pixels, RgbFrame
from leafid.inputs.pictures import read_picture
from leafid.messages import say
from leafid.model.locate import LEAF_RULE, Cropper
from leafid.model.runtime import Network
from leafid.parallel import in_parallel, per_thread
from leafid_trainer.networks.backend import load_tensorflow_keras
from leafid_trainer.options import DEFAULT_TEACHER
from leafid_trainer.teacher.dinov2 import INPUT_SIDE, teacher_graph
from leafid_trainer.teacher.weights import load_teacher
from leafid_trainer.weights import shipped_locator

_AUGMENTED_COPIES = 2

Export = Callable[[np.ndarray, np.ndarray], dict[str, bytes]]
"""From an output layer's weights and bias to the whole classifier, by precision."""


@dataclass(frozen=True)
class Peer:
    name: str
    weights: str
    side: int
    located: bool = False
    precisions: tuple[str, ...] = ("int8", "float32")

    def cropper(self) -> Cropper:
        """Without our locator, this is one bilinear resize."""
        return Cropper(self.side, shipped_locator() if self.located else None, LEAF_RULE)

    def file(self, work: Path, suffix: str) -> Path:
        return work / "peers" / f"{self.name}.{suffix}"

    def graph(self, work: Path, precision: str) -> bytes:
        """The whole classifier for `paper40.csv`."""
        return self.file(work, f"{precision}.tflite").read_bytes()

    def classifier(self, work: Path, precision: str) -> Callable[[Pixels], int]:
        """Frame in, the species' number out."""
        cropper, network = self.cropper(), Network(self.graph(work, precision))
        return lambda frame: int(network(cropper(RgbFrame(frame))[0]).argmax())


MOBILENET_V2 = Peer("MobileNetV2", "mobilenetv2_100.ra_in1k", 224)
MOBILENET_V4 = Peer("MobileNetV4", "mobilenetv4_conv_small.e2400_r224_in1k", 224)
DINOV2 = Peer("DINOv2-small", DEFAULT_TEACHER, INPUT_SIDE, precisions=("int8",))
PEERS = (
    MOBILENET_V2,
    Peer("MobileNetV3-Small", "mobilenetv3_small_100.lamb_in1k", 224),
    MOBILENET_V4,
    Peer("MobileNetV4 at 128", MOBILENET_V4.weights, 128),
    Peer("MobileNetV4 behind our locator", MOBILENET_V4.weights, 224, located=True),
    Peer("EfficientNet-B0", "efficientnet_b0.ra_in1k", 224),
    DINOV2,
)


def trained_peer(peer: Peer, data: Path, work: Path) -> dict[str, float]:
    """The peer's top-1 for each of `COLUMNS`. It is trained unless WORK holds it."""
    if not (record := peer.file(work, "json")).exists():
        say(f"Training {peer.name}")
        record.parent.mkdir(exist_ok=True)
        record.write_text(json.dumps(_train(peer, data, work)), encoding="utf-8")
    return dict(json.loads(record.read_text(encoding="utf-8")))


def _train(peer: Peer, data: Path, work: Path) -> dict[str, float]:
    body, export = _dinov2() if peer == DINOV2 else _convolutional(peer, data)
    features, heads, figures = _Features(peer, body), {}, {}
    for name, column in COLUMNS.items():
        # Augmented pictures help a peer on camera frames and hurt it on scans, so each test gets the better recipe.
        recipe = column.trained_on, _AUGMENTED_COPIES * (column.tested_on != column.trained_on)
        if recipe not in heads:
            rows = column.training_rows(data)
            heads[recipe] = _fitted([features.of(rows, copy) for copy in range(1 + recipe[1])], rows)
        rows = column.rows(data)
        figures[name] = heads[recipe].score(features.of(rows, 0), [row.label for row in rows])
    (_, scaler), (_, layer) = heads["paper40.csv", 0].steps
    weights = (layer.coef_ / scaler.scale_).T.astype(np.float32)
    for precision, graph in export(weights, (layer.intercept_ - scaler.mean_ @ weights).astype(np.float32)).items():
        peer.file(work, f"{precision}.tflite").write_bytes(graph)
    return figures


def _dinov2() -> tuple[bytes, Export]:
    """With all its patches, and our own quickest way to run them."""
    body = teacher_graph(load_teacher(DINOV2.weights), read_share=1)
    return body, lambda weights, bias: {
        "int8": joined(body, traced(lambda row: row @ weights + bias, [len(weights)], False))
    }


def _convolutional(peer: Peer, data: Path) -> tuple[bytes, Export]:
    # Triton, which timm may load, crashes where TensorFlow came first.
    importlib.import_module("timm")
    load_tensorflow_keras()
    from benchmarks.mobilenets import pretrained_body
    from leafid_converters.graph.export import export_float, export_int8

    body, shape = pretrained_body(peer.weights, peer.side), (peer.side, peer.side, 3)

    def export(weights: np.ndarray, bias: np.ndarray) -> dict[str, bytes]:
        def classifier(pixels: Any) -> Any:
            return body(pixels) @ weights + bias

        calibration = np.stack([peer.cropper()(RgbFrame(frame))[0] for frame in timing_frames(data)])
        float32 = export_float(classifier, [shape], pixels=True, half=False)
        return {"int8": export_int8(classifier, calibration), "float32": float32}

    return export_float(body, [shape], pixels=True, half=False), export


class _Features:
    """A body's features for pictures. The lists overlap, so each is computed once."""

    def __init__(self, peer: Peer, graph: bytes) -> None:
        self._cropper, self._network = per_thread(peer.cropper), per_thread(lambda: Network(graph))
        self._known: dict[tuple[Path, int], np.ndarray] = {}

    def of(self, rows: Sequence[Row], copy: int) -> np.ndarray:
        """Copy 0 is the picture as it is."""

        def compute(numbered: tuple[int, Row]) -> np.ndarray:
            number, row = numbered
            if (row.path, copy) not in self._known:
                frame = read_picture(row.path).rgb
                if copy:
                    random = np.random.default_rng([number, copy])
                    frame = augment(frame, cut_out(frame), random, Scene(FRAME_SIZE))[0]
                self._known[row.path, copy] = self._network()(self._cropper()(RgbFrame(frame))[0])
            return self._known[row.path, copy]

        return np.stack(list(in_parallel(compute, enumerate(rows))))


def _fitted(copies: Sequence[np.ndarray], rows: Sequence[Row]) -> Pipeline:
    """Logistic regression, with the penalty that does best on a fifth of the training plants."""
    plants = [row.group or str(row.path) for row in rows]
    (learned, aside), *_ = GroupShuffleSplit(1, test_size=0.2, random_state=0).split(rows, groups=plants)
    starts = len(rows) * np.arange(len(copies))[:, None]
    search = GridSearchCV(
        make_pipeline(StandardScaler(), LogisticRegression(max_iter=300)),
        {"logisticregression__alpha": (100, 10, 1)},
        cv=[((starts + learned).ravel(), (starts + aside).ravel())],
    )
    return search.fit(np.vstack(copies), [row.label for row in rows] * len(copies)).best_estimator_

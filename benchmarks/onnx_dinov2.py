"""DINOv2-small in ONNX Runtime, which the race times beside LiteRT. Its weights are random: only its time counts."""

from collections.abc import Callable
from pathlib import Path

import numpy as np

from benchmarks.peers import DINOV2
from leafid.inputs.frames import Pixels, crop

_SIDE = 224


def _export(path: Path) -> None:
    import timm
    import torch
    from onnxruntime.quantization import QuantType, quantize_dynamic

    model, floats = (
        timm.create_model("vit_small_patch14_dinov2", img_size=_SIDE, num_classes=40),
        path.with_name("floats.onnx"),
    )
    torch.onnx.export(model.eval(), (torch.zeros(1, 3, _SIDE, _SIDE),), floats, input_names=["pixels"], dynamo=False)
    quantize_dynamic(floats, path, ["MatMul"], weight_type=QuantType.QInt8)
    floats.unlink()


def onnx_classifier(work: Path) -> Callable[[Pixels], int]:
    """With int8 weights, on one thread."""
    import onnxruntime

    if not (path := DINOV2.file(work, "int8.onnx")).exists():
        _export(path)
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(path, options)

    def classify(frame: Pixels) -> int:
        pixels = np.ascontiguousarray(crop(frame, None, _SIDE).transpose(2, 0, 1)[None], np.float32) / 255
        return int(session.run(None, {"pixels": pixels})[0].argmax())

    return classify

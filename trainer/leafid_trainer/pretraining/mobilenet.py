"""Reads the first stages of timm's MobileNetV4-Conv-Small, where shipped branches start."""

import numpy as np
from safetensors.numpy import load_file

from leafid_trainer.architectures.stages import Block, Convolution, widened, write_stages
from leafid_trainer.networks.graph import Array
from leafid_trainer.teacher.dinov2 import PIXEL_DEVIATION, PIXEL_MEAN
from leafid_trainer.teacher.weights import downloaded

_MODEL, _REVISION = "timm/mobilenetv4_conv_small.e2400_r224_in1k", "331fb803779522b685cf942e15f914fb6741c1eb"
_STAGES = (
    ("stem", "blocks.0.0", "blocks.0.1", "blocks.1.0", "blocks.1.1"),
    ("blocks.2.0", "blocks.2.1", "blocks.2.2"),
    ("blocks.2.3", "blocks.2.4", "blocks.2.5"),
    ("blocks.3.0", "blocks.3.1"),
)
_HALVING = ("conv_stem", "blocks.0.0.conv", "blocks.1.0.conv", "blocks.2.0.dw_mid.conv", "blocks.3.0.dw_mid.conv")
# The parts of an inverted bottleneck, and whether ReLU follows. A block may lack either depthwise one.
_BOTTLENECK = {"dw_start": False, "pw_exp": True, "dw_mid": True, "pw_proj": False}
_NORM_EPSILON = 1e-5


def mobilenet_stages(last_width: int = 0) -> bytes:
    """A file of four stages, and with `last_width` a new fifth one of that many maps."""
    source = load_file(downloaded(_MODEL, _REVISION, "model.safetensors"))
    weights: dict[str, Array] = {}

    def stored(kernel: Array, bias: Array, stride: int, relu: bool) -> Convolution:
        name = str(len(weights) // 2)
        weights[f"{name}.kernel"], weights[f"{name}.bias"] = kernel, bias
        return {"name": name, "depthwise": kernel.shape[3] == 1, "stride": stride, "relu": relu}

    def folded(convolution: str, norm: str, relu: bool) -> Convolution:
        scale = source[f"{norm}.weight"] / np.sqrt(source[f"{norm}.running_var"] + _NORM_EPSILON)
        kernel = source[f"{convolution}.weight"] * scale[:, None, None, None]
        bias = source[f"{norm}.bias"] - scale * source[f"{norm}.running_mean"]
        if not weights:
            kernel = kernel / PIXEL_DEVIATION[:, None, None]
            bias = bias - kernel.sum(axis=(2, 3)) @ PIXEL_MEAN
        # PyTorch pads a strided window before the picture and TFLite after it: the same thing, half a turn round.
        kernel = kernel[:, :, ::-1, ::-1].transpose(2, 3, *((0, 1) if kernel.shape[1] == 1 else (1, 0)))
        return stored(kernel, bias, 1 + (convolution in _HALVING), relu)

    def block(name: str) -> Block:
        if name == "stem":
            return {"residual": False, "convolutions": [folded("conv_stem", "bn1", True)]}
        if f"{name}.conv.weight" in source:
            return {"residual": False, "convolutions": [folded(f"{name}.conv", f"{name}.bn1", True)]}
        parts = [part for part in _BOTTLENECK if f"{name}.{part}.conv.weight" in source]
        convolutions = [folded(f"{name}.{part}.conv", f"{name}.{part}.bn", _BOTTLENECK[part]) for part in parts]
        return {"residual": all(each["stride"] == 1 for each in convolutions), "convolutions": convolutions}

    content = write_stages([[block(name) for name in stage] for stage in _STAGES], weights)
    return widened(content, last_width, own_stage=True) if last_width else content

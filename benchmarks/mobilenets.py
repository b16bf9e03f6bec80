"""Turns timm's pretrained networks into TFLite graphs that are as lean as ours, so that the peers get a fair race."""

from collections.abc import Callable
from typing import Any

import numpy as np
import tensorflow as tf
import timm
import torch
from timm.layers import SelectAdaptivePool2d
from timm.models._efficientnet_blocks import SqueezeExcite
from torch import nn

_ACTIVATIONS = {
    nn.ReLU: tf.nn.relu,
    nn.ReLU6: tf.nn.relu6,
    nn.SiLU: lambda maps: maps * tf.sigmoid(maps),
    nn.Sigmoid: tf.sigmoid,
    nn.Hardswish: lambda maps: maps * tf.nn.relu6(maps + 3) * (1 / 6),
    nn.Hardsigmoid: lambda maps: tf.nn.relu6(maps + 3) * (1 / 6),
}


def pretrained_body(name: str, side: int) -> Callable[[Any], Any]:
    """A TensorFlow function from a batch of raw pixels to the features that the ImageNet classifier read."""
    # With TensorFlow's padding, and the input's scaling folded in, the graph needs no operator for either.
    model = timm.create_model(name, pretrained=True, num_classes=0, pad_type="same").eval().requires_grad_(False)
    mean, deviation = (255 * torch.tensor(model.pretrained_cfg[field]) for field in ("mean", "std"))
    model.conv_stem.weight /= deviation[:, None, None]
    model.bn1.running_mean += model.conv_stem.weight.sum((2, 3)) @ mean

    def body(pixels: Any) -> Any:
        return tf.squeeze(_through(model, pixels), (1, 2))

    probe = np.random.default_rng(0).uniform(0, 255, (1, side, side, 3)).astype(np.float32)
    np.testing.assert_allclose(body(probe), model(torch.from_numpy(probe).permute(0, 3, 1, 2)), atol=0.01)
    return body


def _through(module: nn.Module, given: Any) -> Any:
    """These networks register their parts in the order in which they run."""
    maps = given
    if isinstance(module, nn.Conv2d):
        return _convolved(module, maps)
    if type(module) in _ACTIVATIONS:
        return _ACTIVATIONS[type(module)](maps)
    if isinstance(module, SelectAdaptivePool2d | SqueezeExcite):
        maps = tf.reduce_mean(maps, (1, 2), keepdims=True)
    if isinstance(module, nn.BatchNorm2d):
        scale = module.weight / (module.running_var + module.eps).sqrt()
        maps = maps * scale.numpy() + (module.bias - module.running_mean * scale).numpy()
    for part in module.children():
        maps = _through(part, maps)
    if isinstance(module, SqueezeExcite):
        return given * maps
    return given + maps if getattr(module, "has_skip", False) else maps


def _convolved(layer: nn.Conv2d, maps: Any) -> Any:
    strides = (1, *layer.stride, 1)
    if layer.groups > 1:
        maps = tf.nn.depthwise_conv2d(maps, layer.weight.permute(2, 3, 0, 1).numpy(), strides, "SAME")
    else:
        maps = tf.nn.conv2d(maps, layer.weight.permute(2, 3, 1, 0).numpy(), strides, "SAME")
    return maps if layer.bias is None else maps + layer.bias.numpy()

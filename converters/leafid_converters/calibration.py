"""Prepares a float trunk for int8, where all channels of a map share one scale."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace

import keras
import numpy as np

from leafid.frames import Pixels
from leafid_trainer.building import build
from leafid_trainer.graph import CONVOLUTIONS, PIXELS, Array, Node

_BATCH = 32
# A channel that was nearly silent on the calibration crops may not be on others.
_QUIETEST = 1e-3
_TYPICAL_SHARE = 0.8


def channel_ranges(trunk: Sequence[Node], crops: Pixels) -> dict[str, Array]:
    """For each convolution and sum: its least and greatest values, as 2 x crops x channels."""
    names = [node.name for node in trunk if node.layer in (*CONVOLUTIONS, "Add")]
    model, found = build(keras, trunk, {PIXELS: crops.shape[1:]}, names), defaultdict(list)
    for start in range(0, len(crops), _BATCH):
        outputs = keras.tree.flatten(model([crops[start : start + _BATCH].astype(np.float32)]))
        for name, maps in zip(names, map(np.asarray, outputs), strict=True):
            found[name].append([maps.min(axis=(1, 2)), maps.max(axis=(1, 2))])
    return {name: np.concatenate(parts, axis=1) for name, parts in found.items()}


def equalised(trunk: Sequence[Node], outputs: Sequence[str], crops: Pixels) -> list[Node]:
    """The same function, with quiet channels made louder and the kernels that read them softer to match."""
    ranges, result = channel_ranges(trunk, crops), {node.name: node for node in trunk}
    for name in ranges:
        node, readers = result[name], [each for each in result.values() if name in each.inputs]
        scalable = node.layer in CONVOLUTIONS and node.config.get("activation") in (None, "relu") and not node.constant
        if not scalable or name in outputs or any(reader.layer not in CONVOLUTIONS for reader in readers):
            continue
        peaks = np.abs(ranges[name]).max(axis=(0, 1))
        gains = _gains(np.maximum(peaks, _QUIETEST * np.median(peaks) + 1e-6), readers).astype(np.float32)
        kernel, bias = node.weights
        result[name] = replace(
            node, weights=(kernel * gains.reshape(kernel.shape[2:] if node.layer != "Conv2D" else -1), bias * gains)
        )
        for reader in readers:
            result[reader.name] = replace(reader, weights=(reader.weights[0] / gains[:, None], reader.weights[1]))
    return list(result.values())


def _gains(peaks: Array, readers: Sequence[Node]) -> Array:
    # A depthwise kernel has a scale for each channel, so it takes any gain for free. A full kernel does not,
    # and the map and the kernel then share the unevenness.
    kernels = [np.abs(reader.weights[0]) for reader in readers if reader.layer == "Conv2D"]
    gains = 1 / peaks
    if kernels:
        uses = np.max(
            [(kernel / (kernel.max(axis=(0, 1, 2)) + 1e-12)).max(axis=(0, 1, 3)) for kernel in kernels], axis=0
        )
        gains = np.sqrt((uses + 1e-6) / peaks)
    return np.asarray(gains / np.median(gains))


def typical_crops(trunk: Sequence[Node], crops: Pixels) -> Pixels:
    """Without the crops whose extreme values would stretch the scales for all the others."""
    peaks = np.array([np.abs(ranges).max(axis=(0, 2)) for ranges in channel_ranges(trunk, crops).values()])
    extremeness = (peaks / (np.median(peaks, axis=1, keepdims=True) + 1e-6)).max(axis=0)
    return np.asarray(crops[extremeness <= np.quantile(extremeness, _TYPICAL_SHARE)])

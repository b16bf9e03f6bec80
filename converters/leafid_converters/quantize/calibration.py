"""Prepares a float trunk for int8, where all channels of a map share one scale."""

from collections.abc import Sequence
from dataclasses import replace

import keras
import numpy as np

from leafid.inputs.frames import Pixels
from leafid_converters.graph.parts import Parts
from leafid_trainer.networks.building import build
from leafid_trainer.networks.graph import CONVOLUTIONS, PIXELS, Array, Node

_BATCH = 8
_QUIETEST = 1e-3
_TYPICAL_SHARE = 0.8
_CHANNELWISE = ("Add", "MaxPooling2D", "GlobalAveragePooling2D")


def channel_ranges(trunk: Sequence[Node], crops: Pixels) -> dict[str, Array]:
    """For each convolution and sum: its least and greatest values, as 2 x crops x channels."""
    names = [node.name for node in trunk if node.layer in (*CONVOLUTIONS, "Add")]
    maps = build(keras, trunk, {PIXELS: crops.shape[1:]}, names)
    ends = [end(each, (1, 2)) for each in maps.outputs for end in (keras.ops.min, keras.ops.max)]
    found = keras.Model(maps.inputs, ends).predict([crops], _BATCH, 0)
    return {name: np.array(found[2 * index : 2 * index + 2]) for index, name in enumerate(names)}


def equalised(parts: Parts, crops: Pixels) -> Parts:
    """The same function, with quiet channels made louder and whatever reads them made softer to match."""
    ranges, result = channel_ranges(parts.trunk, crops), {node.name: node for node in parts.trunk}
    gains_at: dict[str, Array] = {}
    for stream in _streams(parts.trunk):
        writers = [result[name] for name in stream if result[name].layer not in _CHANNELWISE]
        readers = [
            node for node in result.values() if set(stream) & set(node.inputs) and node.layer not in _CHANNELWISE
        ]
        scalable = all(node.config.get("activation") in (None, "relu") and not node.constant for node in writers)
        if not scalable or any(node.layer not in CONVOLUTIONS for node in writers + readers):
            continue
        by_crop = np.max([np.abs(ranges[name]).max(axis=0) for name in stream if name in ranges], axis=0)
        gains = _gains(_trusted_peaks(by_crop), readers).astype(np.float32)
        for node in writers:
            kernel, bias = node.weights
            by_output = gains.reshape(kernel.shape[2:] if node.layer == "DepthwiseConv2D" else -1)
            result[node.name] = replace(node, weights=(kernel * by_output, bias * gains))
        for name in (reader.name for reader in readers):
            kernel, bias = result[name].weights
            result[name] = replace(result[name], weights=(kernel / gains[:, None], bias))
        gains_at |= dict.fromkeys(stream, gains)
    return replace(
        parts, trunk=list(result.values()), gains={name: gains_at[name] for name in parts.joints if name in gains_at}
    )


def _trusted_peaks(by_crop: Array) -> Array:
    """Each channel's peak. One that seldom fires may fire far harder on other crops, so it never counts as quiet."""
    peaks = by_crop.max(axis=0)
    usual = np.median(peaks[peaks > 0]) if peaks.any() else 1.0
    return np.asarray(np.maximum(peaks, usual * np.where(np.median(by_crop, axis=0) > 0, _QUIETEST, 1)))


def _streams(trunk: Sequence[Node]) -> list[list[str]]:
    """Sets of maps that sums and pooling tie together, so that a channel must have one gain in all of them."""
    stream_of = {node.name: [node.name] for node in trunk}
    for node in trunk:
        if node.layer in _CHANNELWISE:
            tied = list(dict.fromkeys(name for each in (*node.inputs, node.name) for name in stream_of[each]))
            stream_of |= dict.fromkeys(tied, tied)
    return list({stream[0]: stream for stream in stream_of.values()}.values())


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

"""Makes a view's stages quicker, by channel pruning (He et al., 2017).

An inner map that the others predict is dropped, and the next convolution reads that prediction in its place. The
stages then learn to give their former maps again. Each stage's output keeps its width and its meaning.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import Any

import keras
import numpy as np
from scipy import linalg
from tqdm import tqdm

from leafid.inputs.frames import Pixels
from leafid.parallel import in_parallel
from leafid_trainer.architectures.stages import convolution_node, read_stages, with_weights_of
from leafid_trainer.learning.distillation import Batch, Distillation
from leafid_trainer.networks.building import build
from leafid_trainer.networks.graph import PIXELS, Array, Node, all_nodes
from leafid_trainer.pretraining.sights import Sights

# Widths stay multiples of this, since XNNPACK computes up to so many maps at once.
_LANES = 16
_HIGHEST_RATE, _BATCH = 0.01, 32
_MEASURED_BATCHES = 40
_SHARP_SIDE = 128


def slimmed(content: bytes, view: str, sights: Sights, crops: int, steps: int, tolerance: float) -> bytes:
    """A new file of stages. Before they learn, each convolution loses at most the share `tolerance` of its variance."""
    drawn = in_parallel(lambda number: sights.pair(np.random.default_rng(number))[0], range(crops))
    pictures = list(tqdm(drawn, "Drawing crops", crops, disable=None))

    def batch(number: int) -> Batch:
        random = np.random.default_rng(number)
        pixels = np.stack([_seen(pictures[index], view, random) for index in random.integers(crops, size=_BATCH)])
        return Batch(pixels, {}, pixels)

    stages = read_stages(content, view, PIXELS)
    former = all_nodes(stages)
    nodes = pruned(former, [batch(number).pixels for number in range(_MEASURED_BATCHES)], tolerance)
    anchored = [name for stage in stages for name in (*stage.nodes[-1].inputs, stage.output)]
    # The less is lost, the less the weights need to move.
    trained, rate = {node.name for node in nodes}, min(_HIGHEST_RATE, tolerance / 4)
    distillation = Distillation(nodes, trained, [], batch, steps, rate, 0, anchored, former=former)
    with tqdm(desc="Distilling", total=steps, disable=None) as progress:
        distillation.train(range(steps), progress.update)
    return with_weights_of(content, distillation.nodes())


def _seen(crop: Pixels, view: str, random: np.random.Generator) -> Pixels:
    """Turned and mirrored; then thinned, or a patch of it."""
    crop = np.rot90(crop[:: random.choice([1, -1])], int(random.integers(4)))
    top, left = random.integers(len(crop) - _SHARP_SIDE + 1, size=2)
    return crop[::2, ::2] if view == "leaf" else crop[top : top + _SHARP_SIDE, left : left + _SHARP_SIDE]


def pruned(nodes: Sequence[Node], batches: Sequence[Pixels], tolerance: float) -> list[Node]:
    """The nodes with fewer inner maps, chosen by what they give for the `batches`."""
    result, paths = {node.name: node for node in nodes}, list(_inner_paths(nodes))
    moments = _moments(nodes, [path[-2] for path in paths], batches)
    for *makers, reader in paths:
        (mean, covariance), (kernel, bias) = moments[makers[-1]], result[reader].weights
        kept = _telling_maps(covariance, kernel, tolerance)
        prediction = linalg.lstsq(covariance[np.ix_(kept, kept)], covariance[kept], cond=1e-9)[0]
        shift = (mean - mean[kept] @ prediction) @ kernel.sum(axis=(0, 1))
        result[reader] = _with_weights(result[reader], prediction @ kernel, bias + shift)
        for name in makers:
            (kernel, bias), axis = result[name].weights, 3 if result[name].layer == "Conv2D" else 2
            result[name] = _with_weights(result[name], kernel.take(kept, axis), bias[kept])
    return list(result.values())


def _with_weights(node: Node, kernel: Array, bias: Array) -> Node:
    stride, relu = node.config["strides"], bool(node.config["activation"])
    return convolution_node(node.name, node.inputs[0], kernel, bias, stride, relu)


def _inner_paths(nodes: Sequence[Node]) -> Iterator[list[str]]:
    """From a convolution, through any depthwise ones, to the next convolution, where nothing else reads on the way."""
    for start in nodes:
        path = [start]
        while start.layer == "Conv2D" and len(readers := [n for n in nodes if path[-1].name in n.inputs]) == 1:
            path += readers
            if path[-1].layer != "DepthwiseConv2D":
                break
        if len(path) > 1 and path[-1].layer == "Conv2D":
            yield [node.name for node in path]


def _moments(nodes: Sequence[Node], names: Sequence[str], batches: Sequence[Pixels]) -> dict[str, tuple[Array, Array]]:
    """The mean and covariance of these nodes' maps, over all places. The batches have one size."""
    model = build(keras, nodes, {PIXELS: batches[0].shape[1:]}, names)
    means, products = defaultdict[str, Any](float), defaultdict[str, Any](float)
    for pixels in batches:
        for name, maps in zip(names, keras.tree.flatten(model.predict_on_batch([pixels])), strict=True):
            rows = maps.reshape(-1, maps.shape[-1]).astype(np.float64)
            means[name] += rows.mean(axis=0) / len(batches)
            products[name] += rows.T @ rows / (len(rows) * len(batches))
    return {name: (mean, products[name] - np.outer(mean, mean)) for name, mean in means.items()}


def _telling_maps(covariance: Array, kernel: Array, tolerance: float) -> list[int]:
    """Greedily, the map that predicts most of what the `kernel` would still miss."""
    # Neighbouring places are neither the same nor independent, so the kernel counts in both ways.
    summed = kernel.sum(axis=(0, 1))
    weights = summed @ summed.T + np.einsum("hwio,hwjo->ij", kernel, kernel)
    missed, kept = covariance, list[int]()
    while len(kept) < len(missed) and (
        len(kept) % _LANES or (missed * weights).sum() > tolerance * (covariance * weights).sum()
    ):
        variances = missed.diagonal() + 1e-9
        gains = (missed * (weights @ missed)).sum(axis=0) / variances
        gains[kept] = -np.inf
        kept.append(best := int(gains.argmax()))
        missed = missed - np.outer(missed[best], missed[best]) / variances[best]
    return sorted(kept)

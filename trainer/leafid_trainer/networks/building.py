"""Turns a graph of nodes into Keras layers."""

from collections.abc import Mapping, Sequence
from typing import Any

import keras

from leafid.errors import LeafidError
from leafid_trainer.networks.graph import CONVOLUTIONS, PIXELS, STATISTICS, Node, needed_for

# A run names its layers, so it may only name ones that carry no code.
_LAYERS = (
    "Add",
    "BatchNormalization",
    "Concatenate",
    "Conv2D",
    "DepthwiseConv2D",
    "Dropout",
    "Flatten",
    "GlobalAveragePooling2D",
    "MaxPooling2D",
    "Rescaling",
    "Reshape",
    STATISTICS,
)
# Making a Keras layer takes milliseconds, and growth asks for the same shapes thousands of times.
_KNOWN_SHAPES: dict[str, tuple[int, ...]] = {}


def statistics(maps: Any) -> Any:
    """The means, then the standard deviations, of a batch of maps, as maps of 1 x 1."""
    mean = keras.ops.mean(maps, (1, 2), keepdims=True)
    variance = keras.ops.mean(keras.ops.square(maps - mean), (1, 2), keepdims=True)
    # The root has no slope at zero, where a blank crop would put it.
    return keras.ops.concatenate([mean, keras.ops.sqrt(variance + 1e-4)], -1)


def _layer(library: Any, node: Node) -> Any:
    if node.layer not in _LAYERS:
        raise LeafidError(f"the run has a layer of the unknown kind {node.layer!r}: upgrade leafid")
    if node.layer == STATISTICS:
        return library.layers.Lambda(statistics, lambda shape: (shape[0], 1, 1, 2 * shape[3]), name=node.name)
    return getattr(library.layers, node.layer)(name=node.name, trainable=not node.constant, **node.config)


def build(library: Any, nodes: Sequence[Node], inputs: Mapping[str, Sequence[int]], outputs: Sequence[str]) -> Any:
    """A model from Keras 3, or from the Keras 2 that quantization-aware training needs. It takes and gives lists."""
    tensors = {name: library.Input(tuple(shape), name=name) for name, shape in inputs.items()}
    for node in needed_for(nodes, outputs, inputs):
        layer = _layer(library, node)
        sources = [tensors[name] for name in node.inputs]
        tensors[node.name] = layer(sources if len(sources) > 1 else sources[0])
        if node.weights:
            layer.set_weights(node.weights)
    return library.Model([tensors[name] for name in inputs], [tensors[name] for name in outputs])


def shapes(nodes: Sequence[Node], side: int) -> dict[str, tuple[int, ...]]:
    """The shape of every node's output for one crop."""
    found: dict[str, tuple[int, ...]] = {PIXELS: (side, side, 3)}
    for node in nodes:
        given = [(1, *found[name]) for name in node.inputs]
        if (key := repr((node.layer, node.config, given))) not in _KNOWN_SHAPES:
            _KNOWN_SHAPES[key] = tuple(
                _layer(keras, node).compute_output_shape(given if len(given) > 1 else given[0])[1:]
            )
        found[node.name] = _KNOWN_SHAPES[key]
    return found


def multiply_adds(nodes: Sequence[Node], side: int) -> int:
    """The work of the convolutions for one crop. They must have their weights."""
    return work_of(nodes, shapes(nodes, side))


def work_of(nodes: Sequence[Node], shape: Mapping[str, Sequence[int]]) -> int:
    """The multiply-adds of some of a network's nodes, given the `shapes` of all."""
    convolutions = [node for node in nodes if node.layer in CONVOLUTIONS]
    return sum(shape[node.name][0] * shape[node.name][1] * node.weights[0].size for node in convolutions)

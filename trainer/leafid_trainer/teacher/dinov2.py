"""DINOv2 (Oquab et al., 2023) as a TFLite graph with int8 weights. Training and the device run the same graph."""

import math

import cv2
import numpy as np
from ai_edge_litert import schema_py_generated as schema

from leafid.errors import LeafidError
from leafid.graph.writer import GraphWriter
from leafid_trainer.networks.graph import Array
from leafid_trainer.teacher.weights import Dinov2

SEEN_SIDE = 224
INPUT_SIDE = 2 * SEEN_SIDE
"""Cropping filters nothing, so the graph takes twice the side that it needs, and averages."""
# Time goes with the number of tokens. Leaving out the corners costs less accuracy than a smaller picture does.
_READ_SHARE = 181 / 257
PIXEL_MEAN = np.array([0.485, 0.456, 0.406], np.float32) * 255
PIXEL_DEVIATION = np.array([0.229, 0.224, 0.225], np.float32) * 255


def teacher_graph(model: Dinov2, read_share: float = _READ_SHARE) -> bytes:
    """From a uint8 crop to the class token. Of its patches, those nearest the centre are read."""
    graph = GraphWriter()
    pixels = graph.tensor((1, INPUT_SIDE, INPUT_SIDE, 3), np.uint8)
    try:
        tokens = _embedded(graph, model, pixels, read_share)
        for index in range(model.layers):
            tokens = _Block(graph, model, index).applied_to(tokens)
        scale, shift = model.weights["layernorm.weight"], model.weights["layernorm.bias"]
    except KeyError as error:
        raise LeafidError(f"the teacher's weights lack {error.args[0]}: give a whole DINOv2 checkpoint") from error
    token = graph.reshape(_normalised(graph, tokens, model.norm_epsilon), 1, len(scale))
    scaled = graph.operator("MUL", [token, graph.constant(scale)])
    return graph.to_bytes([pixels], graph.operator("ADD", [scaled, graph.constant(shift)]))


def _central_patches(cells: int, share: float) -> Array:
    """The numbers of the patches that make up this share of the tokens, with the class token."""
    distances = np.hypot(*(np.indices((cells, cells)) - (cells - 1) / 2))
    return np.sort(np.argsort(distances, axis=None, kind="stable")[: round(share * (cells**2 + 1)) - 1])


def _centred(weights: Array, axis: int) -> Array:
    """Tokens are only read through layer norm, which need not centre them if all their terms have a mean of 0."""
    return np.asarray(weights - weights.mean(axis, keepdims=True))


def _normalised(graph: GraphWriter, tokens: int, epsilon: float) -> int:
    variance = graph.reduce("MEAN", graph.operator("MUL", [tokens, tokens]), 2)
    inverse = graph.operator("RSQRT", [graph.operator("ADD", [variance, graph.constant([epsilon])])])
    return graph.operator("MUL", [tokens, inverse])


def _embedded(graph: GraphWriter, model: Dinov2, pixels: int, read_share: float) -> int:
    weights, valid = model.weights, schema.Padding.VALID
    kernel = weights["embeddings.patch_embeddings.projection.weight"].transpose(0, 2, 3, 1) / PIXEL_DEVIATION
    bias = weights["embeddings.patch_embeddings.projection.bias"] - (kernel * PIXEL_MEAN).sum(axis=(1, 2, 3))
    width, patch = kernel.shape[:2]
    cells = SEEN_SIDE // patch
    halving = schema.Pool2DOptionsT(valid, strideW=2, strideH=2, filterWidth=2, filterHeight=2)
    seen = graph.operator("AVERAGE_POOL_2D", [graph.operator("CAST", [pixels])], (1, SEEN_SIDE, SEEN_SIDE, 3), halving)
    tiles = graph.transpose(graph.reshape(seen, cells, patch, cells, 3 * patch), 0, 2, 1, 3)
    read = _central_patches(cells, read_share)
    tiles = graph.gather(graph.reshape(tiles, cells**2, 3 * patch**2), read, 0)
    patches = graph.float_dense(tiles, _centred(kernel.reshape(width, -1), 0), half=False)
    positions = weights["embeddings.position_embeddings"][0]
    trained_cells = math.isqrt(len(positions) - 1)
    planes = np.ascontiguousarray(positions[1:].T).reshape(width, trained_cells, trained_cells)
    resized = np.dstack([cv2.resize(plane, (cells, cells), interpolation=cv2.INTER_CUBIC) for plane in planes])
    shifts = _centred(resized.reshape(1, -1, width)[:, read] + bias, 2)
    placed = graph.operator("ADD", [graph.reshape(patches, *shifts.shape), graph.constant(shifts)])
    class_token = graph.constant(_centred(weights["embeddings.cls_token"] + positions[0], 2))
    return graph.concatenate([class_token, placed], 1)


class _Block:
    """Self-attention and a two-layer perceptron. Norm and layer scales are folded into the dense layers."""

    def __init__(self, graph: GraphWriter, model: Dinov2, index: int) -> None:
        self._graph, self._model, self._prefix = graph, model, f"encoder.layer.{index}"
        self._is_last = index == model.layers - 1

    def applied_to(self, tokens: int) -> int:
        graph, epsilon = self._graph, self._model.norm_epsilon
        seen = asking = _normalised(graph, tokens, epsilon)
        if self._is_last:
            # Only the class token is read from here on.
            tokens, asking = (graph.gather(each, [0], 1) for each in (tokens, seen))
        attended = self._attention(asking, seen)
        tokens = graph.operator("ADD", [tokens, self._output(attended, "attention.output.dense", "layer_scale1")])
        hidden = self._input(_normalised(graph, tokens, epsilon), "norm2", "mlp.fc1")
        hidden = graph.operator("GELU", [hidden], options=schema.GeluOptionsT())
        return graph.operator("ADD", [tokens, self._output(hidden, "mlp.fc2", "layer_scale2")])

    def _attention(self, asking: int, seen: int) -> int:
        """softmax(Q Kᵀ / √d) V, for each head."""
        graph, heads = self._graph, self._model.heads
        _, count, width = graph.shape(asking)

        def by_head(tokens: int, name: str, gain: float = 1.0) -> int:
            projected = self._input(tokens, "norm1", f"attention.attention.{name}", gain)
            return graph.transpose(
                graph.reshape(projected, *graph.shape(tokens)[:2], heads, width // heads), 0, 2, 1, 3
            )

        query = by_head(asking, "query", (width // heads) ** -0.5)
        key, value = by_head(seen, "key"), by_head(seen, "value")
        transposing = schema.BatchMatMulOptionsT(adjY=True)
        logits = graph.operator("BATCH_MATMUL", [query, key], (1, heads, count, graph.shape(seen)[1]), transposing)
        shares = graph.softmax(logits)
        mixed = graph.operator("BATCH_MATMUL", [shares, value], graph.shape(query), schema.BatchMatMulOptionsT())
        return graph.reshape(graph.transpose(mixed, 0, 2, 1, 3), 1, count, width)

    def _weights(self, layer: str) -> tuple[Array, Array]:
        weights = self._model.weights
        return weights[f"{self._prefix}.{layer}.weight"], weights[f"{self._prefix}.{layer}.bias"]

    def _input(self, normalised: int, norm: str, layer: str, gain: float = 1.0) -> int:
        (scale, shift), (kernel, bias) = self._weights(norm), self._weights(layer)
        return self._graph.dense(normalised, gain * kernel * scale, gain * (bias + kernel @ shift))

    def _output(self, hidden: int, layer: str, layer_scale: str) -> int:
        scale, (kernel, bias) = self._model.weights[f"{self._prefix}.{layer_scale}.lambda1"], self._weights(layer)
        return self._graph.dense(hidden, _centred(kernel * scale[:, None], 0), _centred(bias * scale, 0))

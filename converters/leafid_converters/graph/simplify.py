"""Rewrites a trained graph into one that computes the same with fewer operators."""

from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from leafid_trainer.networks.graph import CONVOLUTIONS, FEATURES, PIXELS, THINNED, Array, Node, needed_for

_NORM_EPSILON = 1e-3
# Dense kernels that are mostly zeros only pay while a vector register is not yet full.
_MOST_FUSED_CHANNELS = 32


def simplified(nodes: Sequence[Node], fuse: bool = True) -> list[Node]:
    """Every pass, in an order in which each prepares the next. The last node keeps its name and its values."""
    passes: list[Callable[[list[Node]], list[Node]]] = [_drop_dropout, _fold_scaling, _fold_batch_norm, _merge_linear]
    result = list(nodes)
    for rewrite in passes + [_fuse_siblings] * fuse:
        result = rewrite(result)
    return result


def on_smallest_crop(nodes: Sequence[Node], side: int) -> tuple[list[Node], int]:
    """A rung's nodes and its input's side. One that only reads `THINNED` gets those pixels alone from the device."""
    rest = needed_for(nodes, [FEATURES], [THINNED])
    if any(PIXELS in node.inputs for node in rest):
        return list(nodes), side
    return _bypassed([Node(THINNED, "Identity", (PIXELS,)), *rest], {THINNED}), side // 2


def _bypassed(nodes: Sequence[Node], gone: set[str]) -> list[Node]:
    """Without some one-input nodes, whose readers read their inputs instead."""
    source: dict[str, str] = {}
    kept = []
    for node in nodes:
        inputs = tuple(source.get(name, name) for name in node.inputs)
        if node.name in gone:
            source[node.name] = inputs[0]
        else:
            kept.append(replace(node, inputs=inputs))
    return kept


def _drop_dropout(nodes: list[Node]) -> list[Node]:
    return _bypassed(nodes, {node.name for node in nodes if node.layer == "Dropout"})


def _fold_scaling(nodes: list[Node]) -> list[Node]:
    scales = {node.name: node.config["scale"] for node in nodes if node.layer == "Rescaling"}
    scaled = [
        replace(node, weights=(node.weights[0] * scales[node.inputs[0]], node.weights[1]))
        if node.inputs[0] in scales
        else node
        for node in nodes
    ]
    return _bypassed(scaled, set(scales))


def _fold_batch_norm(nodes: list[Node]) -> list[Node]:
    """For convolution, ReLU, batch norm, max-pool: the scale joins the kernel.

    The shift cannot join the next kernel, whose zero padding it would also shift. It moves behind the pool,
    where it has a quarter of the work.
    """
    result = {node.name: node for node in nodes}
    for pool in nodes:
        if pool.layer == "MaxPooling2D" and (norm := result[pool.inputs[0]]).layer == "BatchNormalization":
            gamma, beta, mean, variance = norm.weights
            scale, convolution = gamma / np.sqrt(variance + _NORM_EPSILON), result[norm.inputs[0]]
            result[convolution.name] = replace(convolution, weights=tuple(part * scale for part in convolution.weights))
            result[norm.name] = replace(pool, name=norm.name, inputs=norm.inputs)
            shift = (np.ones((1, 1, len(scale), 1), np.float32), beta - mean * scale)
            result[pool.name] = Node(pool.name, "DepthwiseConv2D", (norm.name,), {"kernel_size": 1}, shift)
    return list(result.values())


def _dense_kernel(node: Node) -> Array:
    """The kernel of the Conv2D that does what this convolution does."""
    kernel = node.weights[0]
    if node.layer == "Conv2D":
        return kernel
    height, width, channels, _ = kernel.shape
    return np.asarray(
        np.einsum("hwcm,cd->hwcdm", kernel, np.eye(channels, dtype=kernel.dtype)).reshape(height, width, channels, -1)
    )


def _convolution(like: Node, name: str, source: str, kernel: Array, bias: Array) -> Node:
    config = {key: like.config[key] for key in ("strides", "padding", "activation") if key in like.config}
    return Node(
        name, "Conv2D", (source,), config | {"filters": len(bias), "kernel_size": kernel.shape[:2]}, (kernel, bias)
    )


def _is_narrow(node: Node) -> bool:
    return (
        node.layer in CONVOLUTIONS and max(node.weights[0].shape[2], len(node.weights[1])) <= _MOST_FUSED_CHANNELS // 2
    )


def _merge_linear(nodes: list[Node]) -> list[Node]:
    """A narrow convolution without activation, and the 1 x 1 convolution that alone reads it, become one."""
    readers, result = Counter(name for node in nodes for name in node.inputs), {node.name: node for node in nodes}
    for second in nodes:
        first = result.get(second.inputs[0])
        pointwise = (
            _is_narrow(second) and second.weights[0].shape[:2] == (1, 1) and second.config.get("strides", 1) == 1
        )
        if (
            pointwise
            and first
            and _is_narrow(first)
            and not first.config.get("activation")
            and readers[first.name] == 1
        ):
            mixing = _dense_kernel(second)[0, 0]
            like = replace(first, config={**first.config, "activation": second.config.get("activation")})
            weights = _dense_kernel(first) @ mixing, first.weights[1] @ mixing + second.weights[1]
            result[second.name] = _convolution(like, second.name, first.inputs[0], *weights)
            del result[first.name]
    return list(result.values())


def _fuse_siblings(nodes: list[Node]) -> list[Node]:
    """Turns many narrow branches into one wide convolution for each layer, where all of the graph allows it."""
    start = next(
        (
            index
            for index, node in enumerate(nodes)
            if _is_narrow(node) and not node.constant and node.weights[0].shape[0] > 1
        ),
        len(nodes),
    )
    head, body, last = nodes[:start], nodes[start:-1], nodes[-1]
    if not body or not all(_is_narrow(node) or node.layer == "Concatenate" for node in body):
        return nodes
    # For each map: the layer that will hold it, and its channels there.
    places = {body[0].inputs[0]: (0, list(range(body[0].weights[0].shape[2])))}
    layers: dict[int, list[Node]] = defaultdict(list)
    for node in body:
        depths = {places[name][0] if name in places else None for name in node.inputs}
        if len(depths) > 1 or (depth := depths.pop()) is None:
            return nodes
        if node.layer == "Concatenate":
            places[node.name] = depth, [channel for name in node.inputs for channel in places[name][1]]
        else:
            taken = sum(len(sibling.weights[1]) for sibling in layers[depth + 1])
            places[node.name] = depth + 1, list(range(taken, taken + len(node.weights[1])))
            layers[depth + 1].append(node)

    fused, source, width = [], body[0].inputs[0], body[0].weights[0].shape[2]
    for depth, siblings in layers.items():
        kinds = {
            (each.weights[0].shape[:2], *map(each.config.get, ("strides", "padding", "activation")))
            for each in siblings
        }
        bias = np.concatenate([each.weights[1] for each in siblings])
        if len(kinds) > 1 or len(bias) > _MOST_FUSED_CHANNELS:
            return nodes
        kernel = np.zeros((*siblings[0].weights[0].shape[:2], width, len(bias)), np.float32)
        for each in siblings:
            rows, columns = np.ix_(places[each.inputs[0]][1], places[each.name][1])
            kernel[:, :, rows, columns] = _dense_kernel(each)
        fused.append(_convolution(siblings[0], f"fused_{depth}", source, kernel, bias))
        source, width = fused[-1].name, len(bias)
    in_order = places[last.inputs[0]] == (len(layers), list(range(width)))
    return [*head, *fused, replace(last, inputs=(source,))] if in_order else nodes

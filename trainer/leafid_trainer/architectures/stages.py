"""The file that holds the stages of one view: plain convolutions in blocks, with batch norm folded in."""

import json
from collections.abc import Mapping, Sequence
from typing import TypedDict

import numpy as np
from safetensors.numpy import load

from leafid_trainer.networks.graph import STATISTICS, Array, Branch, Node, pack_arrays

_HEADER_LENGTH_BYTES = 8


class Convolution(TypedDict):
    name: str
    """The file has its NAME.kernel and NAME.bias."""
    depthwise: bool
    stride: int
    relu: bool


class Block(TypedDict):
    residual: bool
    convolutions: list[Convolution]


def write_stages(layout: Sequence[Sequence[Block]], weights: Mapping[str, Array]) -> bytes:
    stored = {name: array.astype("float16" if array.ndim > 1 else "float32") for name, array in weights.items()}
    return pack_arrays(stored, {"stages": json.dumps(layout)})


def read_layout(content: bytes) -> list[list[Block]]:
    # safetensors reads metadata only from a path.
    end = _HEADER_LENGTH_BYTES + int.from_bytes(content[:_HEADER_LENGTH_BYTES], "little")
    return list(json.loads(json.loads(content[_HEADER_LENGTH_BYTES:end])["__metadata__"]["stages"]))


def widened(content: bytes, width: int, own_stage: bool) -> bytes:
    """The file with a new last convolution of `width` maps, whose statistics can hold more than a bottleneck's."""
    layout, weights = read_layout(content), load(content)
    name, given = str(len(weights) // 2), len(weights[f"{layout[-1][-1]['convolutions'][-1]['name']}.bias"])
    weights[f"{name}.kernel"] = np.random.default_rng(0).normal(0, given**-0.5, (1, 1, given, width))
    weights[f"{name}.bias"] = np.zeros(width)
    block = Block(residual=False, convolutions=[Convolution(name=name, depthwise=False, stride=1, relu=True)])
    return write_stages([*layout, [block]] if own_stage else [*layout[:-1], [*layout[-1], block]], weights)


def with_weights_of(content: bytes, nodes: Sequence[Node]) -> bytes:
    """The file with the weights that its nodes have learned since they were read. Other nodes are left out."""
    weights = {
        f"{node.name.partition('_')[2]}.{part}": array
        for node in nodes
        for part, array in zip(("kernel", "bias"), node.weights, strict=False)
    }
    return write_stages(read_layout(content), {name: weights[name] for name in load(content)})


def convolution_node(name: str, source: str, kernel: Array, bias: Array, stride: int = 1, relu: bool = True) -> Node:
    """A padded convolution. A kernel with one output for each channel is depthwise."""
    config = {"kernel_size": kernel.shape[:2], "strides": stride, "padding": "same"}
    config |= {"activation": "relu" if relu else None}
    layer, width = ("DepthwiseConv2D", {}) if kernel.shape[3] == 1 else ("Conv2D", {"filters": len(bias)})
    return Node(name, layer, (source,), config | width, (kernel.astype("float32"), bias.astype("float32")))


def read_stages(content: bytes, view: str, pixels: str, start: Sequence[Node] = ()) -> list[Branch]:
    """A branch for each stage, ending in the statistics of its maps. `start` makes the node `pixels`."""
    weights, nodes, maps, branches = load(content), list(start), pixels, []
    for depth, stage in enumerate(read_layout(content), 1):
        for block in stage:
            source = maps
            for each in block["convolutions"]:
                kernel, bias = (weights[f"{each['name']}.{part}"] for part in ("kernel", "bias"))
                nodes.append(
                    convolution_node(f"{view}_{each['name']}", maps, kernel, bias, each["stride"], each["relu"])
                )
                maps = nodes[-1].name
            if block["residual"]:
                nodes.append(Node(f"{maps}_sum", "Add", (source, maps)))
                maps = nodes[-1].name
        branches.append(Branch(f"{view} {depth}", (*nodes, Node(f"{maps}_statistics", STATISTICS, (maps,)))))
        nodes.clear()
    return branches

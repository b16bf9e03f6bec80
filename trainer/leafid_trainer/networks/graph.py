"""Networks as plain data. Architectures describe one; training, runs and conversion all work from that."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray
from safetensors.numpy import save

PIXELS = "pixels"
"""The input: a square RGB crop, 0 to 255."""
THINNED = "thinned"
"""The input's even rows and columns. Cropping filters nothing, so a crop of half the side looks the same."""
FEATURES = "features"
"""A rung's last node: the vector that its output layer reads."""

STATISTICS = "Statistics"
"""Our one layer of our own: the mean and the standard deviation of each map."""

CONVOLUTIONS = ("Conv2D", "DepthwiseConv2D")
Array = NDArray[Any]


@dataclass(frozen=True)
class Node:
    """One Keras layer."""

    name: str
    layer: str
    inputs: tuple[str, ...]
    config: Mapping[str, Any] = field(default_factory=dict)
    weights: tuple[Array, ...] = ()
    """Empty where Keras is to choose the weights that training starts from."""
    constant: bool = False
    """Its weights are arithmetic, such as a mean, and neither learn nor count as parameters."""


@dataclass(frozen=True)
class Branch:
    """Nodes that start from the input or from earlier branches. The last one's maps go to the output layer."""

    name: str
    nodes: tuple[Node, ...]
    replaces: tuple[str, ...] = ()
    """The names of earlier branches whose maps the output layer no longer reads, from this branch on."""

    @property
    def output(self) -> str:
        return self.nodes[-1].name

    @property
    def sources(self) -> list[str]:
        """The last maps before its learned part. Training computes them once, not at each step."""
        learned: set[str] = set()
        for node in self.nodes:
            if (node.layer in CONVOLUTIONS and not node.constant) or learned.intersection(node.inputs):
                learned.add(node.name)
        return sorted({name for node in self.nodes if node.name in learned for name in node.inputs} - learned)


def constant_convolution(name: str, source: str, kernel: Array, **config: Any) -> Node:
    """A convolution with a given kernel of height x width x inputs x outputs."""
    config |= {"filters": kernel.shape[3], "kernel_size": kernel.shape[:2]}
    return Node(
        name, "Conv2D", (source,), config, (kernel.astype(np.float32), np.zeros(kernel.shape[3], np.float32)), True
    )


def _halved(name: str, side: int, block: Array, colours: Array) -> list[Node]:
    """Weighs each 2 x 2 block of the input by the first rows `block`, and mixes its channels by the 3 x n `colours`.

    Runs of eight pixels pose as channels: XNNPACK resizes three channels slowly, and has no int8 mean pooling.
    """
    kernel = np.stack([np.kron(np.kron(np.eye(4), row[:, None]), colours) for row in block])[:, None]
    return [
        Node(f"{name}_runs", "Reshape", (PIXELS,), {"target_shape": (side, side // 8, 24)}),
        constant_convolution(f"{name}_means", f"{name}_runs", kernel, strides=(2, 1)),
        Node(name, "Reshape", (f"{name}_means",), {"target_shape": (side // 2, side // 2, colours.shape[1])}),
    ]


def halving(name: str, side: int, colours: Array) -> list[Node]:
    """Averages each 2 x 2 block of the input, and mixes its channels by the 3 x n matrix `colours`."""
    return _halved(name, side, np.full((2, 2), 0.25), colours)


def thinning(side: int) -> list[Node]:
    """The nodes that make `THINNED`."""
    return _halved(THINNED, side, np.array([[1, 0]]), np.eye(3))


def all_nodes(branches: Iterable[Branch]) -> list[Node]:
    """Each node once, though branches may share their start."""
    return list({node.name: node for branch in branches for node in branch.nodes}.values())


def active(branches: Sequence[Branch]) -> list[Branch]:
    """Those that no other replaces."""
    replaced = {name for branch in branches for name in branch.replaces}
    return [branch for branch in branches if branch.name not in replaced]


def outputs(branches: Sequence[Branch]) -> list[str]:
    """The maps that the output layer of a rung with these branches reads."""
    return [branch.output for branch in active(branches)]


def rung_nodes(branches: Sequence[Branch]) -> list[Node]:
    """All that a rung with these branches computes, ending in `FEATURES`."""
    nodes, read = all_nodes(branches), outputs(branches)
    if len(read) > 1:
        nodes.append(Node("joined", "Concatenate", tuple(read)))
    return needed_for([*nodes, Node(FEATURES, "Flatten", ("joined" if len(read) > 1 else read[0],))], [FEATURES])


def needed_for(nodes: Sequence[Node], names: Iterable[str], given: Iterable[str] = ()) -> list[Node]:
    """The nodes that those of `names` depend on, back to those that are `given`."""
    wanted, known, kept = set(names), set(given), []
    for node in reversed(nodes):
        if node.name in wanted - known:
            wanted.update(node.inputs)
            kept.append(node)
    return kept[::-1]


def parameters(branches: Sequence[Branch], features: int, species: int) -> int:
    """The weights of trained branches, and of a dense layer from their features to the species."""
    learned = sum(array.size for node in rung_nodes(branches) if not node.constant for array in node.weights)
    return learned + (features + 1) * species


def pack_arrays(arrays: Mapping[str, Array], metadata: dict[str, str] | None = None) -> bytes:
    # safetensors would write a transposed array's bytes as they lie.
    return bytes(save({name: np.ascontiguousarray(array) for name, array in arrays.items()}, metadata))


def pack_branches(branches: Sequence[Branch]) -> tuple[list[dict[str, Any]], dict[str, Array]]:
    """Branches as JSON, and their weights by name."""
    records = [
        vars(branch) | {"nodes": [vars(node) | {"weights": len(node.weights)} for node in branch.nodes]}
        for branch in branches
    ]
    return records, {f"{node.name}/{i}": array for node in all_nodes(branches) for i, array in enumerate(node.weights)}


def unpack_branches(records: Sequence[Mapping[str, Any]], arrays: Mapping[str, Array]) -> list[Branch]:
    def node(record: dict[str, Any]) -> Node:
        weights = tuple(arrays[f"{record['name']}/{index}"] for index in range(record["weights"]))
        return replace(Node(**record), inputs=tuple(record["inputs"]), weights=weights)

    return [
        Branch(record["name"], tuple(map(node, record["nodes"])), tuple(record.get("replaces", ())))
        for record in records
    ]

"""The default: the paper's growth, with blocks of many colour channels that were distilled on leaves."""

import json
from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np
from safetensors import safe_open
from safetensors.numpy import load_file

from leafid_trainer.architectures.base import Architecture
from leafid_trainer.networks.graph import PIXELS, STATISTICS, THINNED, Array, Branch, Node, all_nodes, thinning
from leafid_trainer.options import GrowthConfig
from leafid_trainer.weights import FOLDER

_SIDE = 192


class Gcnn(Architecture):
    """A branch is the first stages on a new view of the input, or the next stage on a view's merged maps."""

    input_side = _SIDE
    rule = GrowthConfig(error_target=0.01, class_error=0.03, first_pictures=6, least_gain=0.005, max_branches=7)
    copies = 8
    prototypes = 4

    @cached_property
    def _chains(self) -> list[list[Branch]]:
        sharp = _stages("sharp", PIXELS, [])
        return [_stages("leaf", THINNED, thinning(_SIDE)), [_as_one(sharp[:3]), *sharp[3:]]]

    def pretrained(self) -> list[Branch]:
        return [branch for chain in self._chains for branch in chain]

    def whole_leaf_stages(self) -> list[Branch]:
        return self._chains[0]

    def leaf_probe(self, branches: Sequence[Branch]) -> Array:
        # Keras is loaded only once the options and the collection have been checked.
        from leafid_trainer.networks.building import shapes

        stages, shape = {each.name for each in self.whole_leaf_stages()}, shapes(all_nodes(branches), _SIDE)
        read = np.concatenate([np.full(shape[each.output][-1], each.name in stages) for each in branches] + [[True]])
        probe = np.zeros(len(read), np.float32)
        probe[read] = load_file(FOLDER / "leafness.safetensors")[str(sum(each.name in stages for each in branches))]
        return probe

    def first_network(self) -> list[Branch]:
        return [self._chains[0][0]]

    def next_branches(self, grown: Sequence[Branch]) -> list[Branch]:
        names = {branch.name for branch in grown}
        return [left[0] for chain in self._chains if (left := [branch for branch in chain if branch.name not in names])]


def _as_one(stages: Sequence[Branch]) -> Branch:
    """On a second view the early stages add too little to be chosen, which would bar the stages behind them."""
    joined = Node(f"{stages[-1].output}_joined", "Concatenate", tuple(stage.output for stage in stages))
    return Branch(stages[-1].name, (*all_nodes(stages), joined))


def _stages(view: str, pixels: str, nodes: list[Node]) -> list[Branch]:
    weights: Any = safe_open(FOLDER / f"{view}-branches.safetensors", "numpy")

    def add_block(block: dict[str, Any], source: str) -> str:
        last = source
        for convolution in block["convolutions"]:
            kernel, bias = (weights.get_tensor(f"{convolution['name']}.{part}") for part in ("kernel", "bias"))
            config = {"kernel_size": kernel.shape[:2], "strides": convolution["stride"], "padding": "same"}
            config |= {"activation": "relu" if convolution["relu"] else None}
            layer, width = ("DepthwiseConv2D", {}) if convolution["depthwise"] else ("Conv2D", {"filters": len(bias)})
            nodes.append(
                Node(f"{view}_{convolution['name']}", layer, (last,), config | width, (kernel.astype("f"), bias))
            )
            last = nodes[-1].name
        if block["residual"]:
            nodes.append(Node(f"{last}_sum", "Add", (source, last)))
        return nodes[-1].name

    branches, maps = [], pixels
    for depth, stage in enumerate(json.loads(weights.metadata()["stages"]), 1):
        for block in stage:
            maps = add_block(block, maps)
        nodes.append(Node(f"{maps}_statistics", STATISTICS, (maps,)))
        branches.append(Branch(f"{view} {depth}", tuple(nodes)))
        nodes.clear()
    return branches

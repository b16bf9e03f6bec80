"""The default: the paper's growth, with blocks of many colour channels that were distilled on leaves."""

import json
from collections.abc import Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
from safetensors import safe_open
from safetensors.numpy import load_file

from leafid_trainer.architectures.base import Architecture
from leafid_trainer.graph import PIXELS, STATISTICS, Array, Branch, Node, all_nodes, halving
from leafid_trainer.options import Rule

STARTING_POINT = Path(__file__).parent.parent / "data" / "branches.safetensors"
LEAF_PROBES = STARTING_POINT.with_name("leafness.safetensors")
_SIDE = 192
# What each sharp view trims from the crop: (top, bottom), (left, right).
_SHARP_VIEWS = {"margin": ((48, 48), (0, 96)), "tip": ((0, 96), (48, 48))}


class Gcnn(Architecture):
    """A branch is the first stages on a new view of the input, or the next stage on a view's merged maps."""

    input_side = _SIDE
    rule = Rule(error_target=0.015, class_error=0.03, first_pictures=6, least_gain=0.005, max_branches=10)
    copies = 8

    @cached_property
    def _chains(self) -> list[list[Branch]]:
        views = {"leaf": halving("leaf", _SIDE, np.eye(3))}
        views |= {
            name: [Node(name, "Cropping2D", (PIXELS,), {"cropping": trim})] for name, trim in _SHARP_VIEWS.items()
        }
        with safe_open(STARTING_POINT, "numpy") as weights:
            leaf, *sharp = (_stages(name, nodes, weights) for name, nodes in views.items())
        return [leaf, *([_as_one(*chain[:2]), *chain[2:]] for chain in sharp)]

    def pretrained(self) -> list[Branch]:
        return [branch for chain in self._chains for branch in chain]

    def whole_leaf_stages(self) -> list[Branch]:
        return self._chains[0]

    def leaf_probe(self, branches: Sequence[Branch]) -> Array:
        # Keras is loaded only once the options and the collection have been checked.
        from leafid_trainer.building import shapes

        stages, shape = {each.name for each in self.whole_leaf_stages()}, shapes(all_nodes(branches), _SIDE)
        read = np.concatenate([np.full(shape[each.output][-1], each.name in stages) for each in branches] + [[True]])
        probe = np.zeros(len(read), np.float32)
        probe[read] = load_file(LEAF_PROBES)[str(sum(each.name in stages for each in branches))]
        return probe

    def first_network(self) -> list[Branch]:
        return [self._chains[0][0]]

    def next_branches(self, grown: Sequence[Branch]) -> list[Branch]:
        names = {branch.name for branch in grown}
        return [left[0] for chain in self._chains if (left := [branch for branch in chain if branch.name not in names])]


def _as_one(first: Branch, second: Branch) -> Branch:
    """On a second view the first stage alone adds too little to be chosen, which would bar the stages behind it."""
    both = Node(f"{second.output}_joined", "Concatenate", (first.output, second.output))
    return Branch(second.name, (*first.nodes, *second.nodes, both))


def _stages(view: str, nodes: list[Node], weights: Any) -> list[Branch]:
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

    branches, maps = [], view
    for depth, stage in enumerate(json.loads(weights.metadata()["stages"]), 1):
        for block in stage:
            maps = add_block(block, maps)
        nodes.append(Node(f"{maps}_statistics", STATISTICS, (maps,)))
        branches.append(Branch(f"{view} {depth}", tuple(nodes)))
        nodes.clear()
    return branches

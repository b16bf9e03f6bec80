"""The networks of Zhao, Xie, Cheung and Wu: 52 x 52 grey, layers C1, S1, C2 and S2, and tanh throughout."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from leafid_trainer.architectures.base import Architecture
from leafid_trainer.graph import Array, Branch, Node, constant_convolution, halving
from leafid_trainer.options import Recipe, Rule

_SIDE = 104
_GREY = "grey"
# Strong kernels on a bias start tanh off its centre, where it rectifies. At its centre, mean pooling cancels each edge.
_C1_REACH, _C2_REACH, _BIAS = 4.0, 1.0, 2.0


def _grey_input() -> list[Node]:
    """52 x 52, from 1 for black to -1 for white."""
    halved = halving("luma", _SIDE, np.array([[0.299], [0.587], [0.114]]))
    scaling = constant_convolution(_GREY, "luma", np.full((1, 1, 1, 1), -2 / 255))
    return [*halved, replace(scaling, weights=(scaling.weights[0], np.ones(1, np.float32)))]


def _sampling(name: str, source: str, window: int, maps: int = 1) -> list[Node]:
    """Mean pooling, then a weight and a bias for each map."""
    mean = np.tile(np.eye(maps), (window, window, 1, 1)) / window**2
    gain = {"kernel_size": 1, "activation": "tanh", "depthwise_initializer": "ones"}
    return [
        constant_convolution(f"{name}_mean", source, mean, strides=window),
        Node(name, "DepthwiseConv2D", (f"{name}_mean",), gain),
    ]


def _edge_detectors(random: np.random.Generator, inputs: int, outputs: int, reach: float) -> Array:
    """Random 5 x 5 kernels that are blind to plain brightness."""
    kernel = random.uniform(-reach, reach, (5, 5, inputs, outputs)).astype(np.float32)
    return np.asarray(kernel - kernel.mean(axis=(0, 1)))


def _convolution(name: str, source: str, random: np.random.Generator, reach: float, maps: int = 1) -> Node:
    weights = _edge_detectors(random, 1, maps, reach), np.full(maps, _BIAS, np.float32)
    return Node(name, "Conv2D", (source,), {"filters": maps, "kernel_size": 5, "activation": "tanh"}, weights)


def _input_branch(number: int, seed: int) -> Branch:
    random = np.random.default_rng([seed, number])
    nodes = [
        *(_grey_input() if number == 1 else []),
        _convolution(f"c1_{number}", _GREY, random, _C1_REACH),
        *_sampling(f"s1_{number}", f"c1_{number}", 2),
        _convolution(f"c2_{number}", f"s1_{number}", random, _C2_REACH),
        *_sampling(f"s2_{number}", f"c2_{number}", 4),
    ]
    return Branch(f"input {number}", tuple(nodes))


def _merged_branch(number: int, first: int, second: int, seed: int) -> Branch:
    weights = _edge_detectors(np.random.default_rng([seed, number]), 2, 1, _C2_REACH), np.full(2, _BIAS / 2, np.float32)
    nodes = [
        Node(f"pair_{number}", "Concatenate", (f"s1_{first}", f"s1_{second}")),
        Node(f"kernels_{number}", "DepthwiseConv2D", (f"pair_{number}",), {"kernel_size": 5}, weights),
        constant_convolution(f"c2_{number}", f"kernels_{number}", np.ones((1, 1, 2, 1)), activation="tanh"),
        *_sampling(f"s2_{number}", f"c2_{number}", 4),
    ]
    return Branch(f"merged {first}+{second}", tuple(nodes))


class PaperGcnn(Architecture):
    """One feature map a branch. Merged branches and input branches take turns."""

    input_side = _SIDE
    rule = Rule(error_target=0.05, stall_speed=0.01, first_pictures=20, max_steps=4, max_branches=9)
    recipe = Recipe(loss="squared-error", learning_rate=0.015, batch=32, step_pictures=4000, anneal=True)
    copies = 10
    # A few hundred weights cannot also learn to look past a backdrop, or to read a leaf upside down.
    restages = False

    def first_network(self) -> list[Branch]:
        return [_input_branch(1, self.seed), _input_branch(2, self.seed)]

    def next_branches(self, grown: Sequence[Branch]) -> list[Branch]:
        count = len(grown)
        if count % 2:
            return [_input_branch(count + 1, self.seed)]
        # The two newest S1 maps, so that every map takes part in a merge.
        return [_merged_branch(count + 1, max(1, count - 2), count, self.seed)]


class TraditionalCnn(PaperGcnn):
    """6 maps in C1 and 16 in C2, each of those with one kernel on one S1 map."""

    rule = replace(PaperGcnn.rule, max_steps=10)

    def first_network(self) -> list[Branch]:
        nodes, random = _grey_input(), np.random.default_rng(self.seed)
        for part, maps, kernels_a_map in (("a", 4, 3), ("b", 2, 2)):
            nodes.append(_convolution(f"c1_{part}", _GREY, random, _C1_REACH, maps))
            nodes += _sampling(f"s1_{part}", f"c1_{part}", 2, maps)
            config = {"kernel_size": 5, "depth_multiplier": kernels_a_map, "activation": "tanh"}
            kernel = _edge_detectors(random, maps, kernels_a_map, _C2_REACH)
            bias = np.full(maps * kernels_a_map, _BIAS, np.float32)
            nodes.append(Node(f"c2_{part}", "DepthwiseConv2D", (f"s1_{part}",), config, (kernel, bias)))
        nodes += [Node("c2", "Concatenate", ("c2_a", "c2_b")), *_sampling("s2", "c2", 4, 16)]
        return [Branch("cnn", tuple(nodes))]

    def next_branches(self, grown: Sequence[Branch]) -> list[Branch]:
        return []

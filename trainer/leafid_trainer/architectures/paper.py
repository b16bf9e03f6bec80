"""The networks of Zhao, Xie, Cheung and Wu: 52 x 52 grey, layers C1, S1, C2 and S2, and tanh throughout."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from leafid.model.locate import LEAF_RULE
from leafid_trainer.architectures.base import Architecture
from leafid_trainer.networks.graph import Array, Branch, Node, constant_convolution, halving
from leafid_trainer.options import BackpropConfig, ConvergenceConfig, GrowthConfig

_SIDE = 104
_GREY = "grey"
# Strong kernels on a bias start tanh off its centre, where it rectifies. At its centre, mean pooling cancels each edge.
_C1_GAIN, _C2_GAIN, _BIAS = 24.0, 6.0, 1.0
_ROWS, _COLUMNS = np.indices((5, 5)) - 2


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


def _bell(spread: float) -> Array:
    bell = np.exp(-(_ROWS**2 + _COLUMNS**2) / (2 * spread**2))
    return np.asarray(bell / bell.sum())


def _line_detector(degrees: float, spread: float) -> Array:
    """It is blind to plain brightness, and answers to a vein or an edge, whichever side of that is dark."""
    across = (_COLUMNS * np.cos(np.radians(degrees)) + _ROWS * np.sin(np.radians(degrees))) / spread
    kernel = (across**2 - 1) * _bell(spread)
    return np.asarray((kernel - kernel.mean()) / np.abs(kernel - kernel.mean()).sum())


def _first_kernel(index: int) -> Array:
    """Lines in four directions, then spots, then the same with a coarser and turned kernel."""
    coarseness, kind = divmod(index, 5)
    if kind == 4:
        upright = _C1_GAIN * 2 * _line_detector(0, 0.6 + 0.4 * coarseness)
        return np.asarray(upright + upright.T)
    return _C1_GAIN * _line_detector((0, 90, 45, 135)[kind] + 22.5 * coarseness, 0.8 + 0.4 * coarseness)


def _filters(name: str, source: str, kernels: Sequence[Array], biases: Sequence[float], each_map: int = 1) -> Node:
    """5 x 5 kernels, `each_map` of them on each of the source's maps."""
    kernel = np.stack(kernels, axis=-1).reshape(5, 5, -1, each_map)
    config = {"kernel_size": 5, "depth_multiplier": each_map, "activation": "tanh"}
    return Node(name, "DepthwiseConv2D", (source,), config, (kernel.astype(np.float32), np.array(biases, np.float32)))


def _smoothing() -> tuple[Array, float]:
    """A kernel and bias for C2 that spread S1's answers, and give nothing on a blank sheet."""
    return _bell(1.5) / 2, -np.tanh(np.tanh(_BIAS)) / 2


def _input_branch(number: int) -> Branch:
    kernel, bias = _smoothing()
    nodes = [
        *(_grey_input() if number == 1 else []),
        _filters(f"c1_{number}", _GREY, [_first_kernel(number // 2)], [_BIAS]),
        *_sampling(f"s1_{number}", f"c1_{number}", 2),
        _filters(f"c2_{number}", f"s1_{number}", [kernel], [bias]),
        *_sampling(f"s2_{number}", f"c2_{number}", 4),
    ]
    return Branch(f"input {number}", tuple(nodes))


def _merged_branch(number: int, first: int, second: int) -> Branch:
    """It starts by marking where one of two S1 maps outweighs the other."""
    contrast = _C2_GAIN * _bell(0.8)
    pair = _filters(f"kernels_{number}", f"pair_{number}", [contrast, -contrast], [_BIAS / 2] * 2)
    nodes = [
        Node(f"pair_{number}", "Concatenate", (f"s1_{first}", f"s1_{second}")),
        replace(pair, config={**pair.config, "activation": None}),
        constant_convolution(f"c2_{number}", f"kernels_{number}", np.ones((1, 1, 2, 1)), activation="tanh"),
        *_sampling(f"s2_{number}", f"c2_{number}", 4),
    ]
    return Branch(f"merged {first}+{second}", tuple(nodes))


class PaperGcnn(Architecture):
    """One feature map a branch. Merged branches and input branches take turns."""

    input_side = _SIDE
    # The output layer reads each place of S2, so a round leaf, whose axis is chance, is left as it lies.
    crop_rule = replace(LEAF_RULE, reach=2.8, turned_from=1.6)
    growth = GrowthConfig(error_target=0.05, class_error=0.05, first_pictures=20, max_branches=9)
    convergence = ConvergenceConfig(stall_speed=0.01, max_steps=4)
    backprop = BackpropConfig(
        loss="squared-error", learning_rate=0.001, output_gain=15, batch=32, step_pictures=4000, anneal=True
    )
    copies = 10
    # A few hundred weights cannot also learn to look past a backdrop, or to read a leaf upside down.
    new_scenes = False

    def first_network(self) -> list[Branch]:
        return [_input_branch(1), _input_branch(2)]

    def next_branches(self, grown: Sequence[Branch]) -> list[Branch]:
        count = len(grown)
        if count % 2:
            return [_input_branch(count + 1)]
        # The two newest S1 maps, so that every map takes part in a merge.
        return [_merged_branch(count + 1, max(1, count - 2), count)]


class TraditionalCnn(PaperGcnn):
    """6 maps in C1 and 16 in C2, each of those with one kernel on one S1 map."""

    convergence = replace(PaperGcnn.convergence, max_steps=10)

    def first_network(self) -> list[Branch]:
        nodes = _grey_input()
        second = [_smoothing(), *((2 * _C2_GAIN * _line_detector(degrees, 1.2), _BIAS) for degrees in (0, 90))]
        for part, maps, each_map in (("a", range(4), 3), ("b", range(4, 6), 2)):
            nodes.append(_filters(f"c1_{part}", _GREY, list(map(_first_kernel, maps)), [_BIAS] * len(maps), len(maps)))
            nodes += _sampling(f"s1_{part}", f"c1_{part}", 2, len(maps))
            kernels, biases = zip(*second[:each_map] * len(maps), strict=True)
            nodes.append(_filters(f"c2_{part}", f"s1_{part}", kernels, biases, each_map))
        nodes += [Node("c2", "Concatenate", ("c2_a", "c2_b")), *_sampling("s2", "c2", 4, 16)]
        return [Branch("cnn", tuple(nodes))]

    def next_branches(self, grown: Sequence[Branch]) -> list[Branch]:
        return []

"""The n-ary tree CNNs of Ansari, Raees and Rahman, fixed or grown one subtree a round."""

from collections.abc import Sequence

from leafid.errors import LeafidError
from leafid_trainer.architectures.base import Architecture
from leafid_trainer.networks.graph import PIXELS, Branch, Node
from leafid_trainer.options import BackpropConfig, ConvergenceConfig, GrowthConfig, Options, TreeShape

_SCALED = "scaled"
_MOST_BLOCKS = 400


class _TreeBuilder:
    def __init__(self, shape: TreeShape, scales_input: bool) -> None:
        self.shape = shape
        self.nodes = [Node(_SCALED, "Rescaling", (PIXELS,), {"scale": 1 / 255})] if scales_input else []

    def add(self, name: str, layer: str, *sources: str, **config: object) -> str:
        self.nodes.append(Node(name, layer, sources, config))
        return name

    def block(self, name: str, source: str, filters: int, kernel: int) -> str:
        maps = self.add(
            f"{name}_conv", "Conv2D", source, filters=filters, kernel_size=kernel, padding="same", activation="relu"
        )
        # A scale that stays positive passes through ReLU and max-pooling, so conversion can fold it.
        maps = self.add(f"{name}_norm", "BatchNormalization", maps, momentum=0.9, gamma_constraint="non_neg")
        return self.add(name, "MaxPooling2D", maps, pool_size=2)

    def total(self, name: str, parts: Sequence[str]) -> str:
        return parts[0] if len(parts) == 1 else self.add(name, "Add", *parts)

    def leaves(self, name: str, source: str, level: int, sibling: int) -> list[str]:
        maps = self.block(
            name, source, self.shape.filters[level], self.shape.kernels[sibling % len(self.shape.kernels)]
        )
        if level + 1 == len(self.shape.filters):
            return [maps]
        return [
            leaf for child in range(self.shape.arity) for leaf in self.leaves(f"{name}_{child}", maps, level + 1, child)
        ]

    def subtree(self, number: int) -> str:
        """A block on the input and all below it, with its leaves added."""
        name = f"tree{number}"
        maps = self.total(f"{name}_sum", self.leaves(name, _SCALED, 0, number))
        for index, filters in enumerate(self.shape.merged_filters):
            maps = self.block(f"{name}_merged{index}", maps, filters, 3)
        return maps

    def dense_block(self, source: str) -> tuple[Node, ...]:
        """All nodes so far, ending in the dense block. On 1 x 1 maps a 1 x 1 convolution is a dense layer."""
        maps = self.add(f"{source}_mean", "GlobalAveragePooling2D", source, keepdims=True)
        for index, units in enumerate(self.shape.dense):
            maps = self.add(f"{source}_dense{index}", "Conv2D", maps, filters=units, kernel_size=1, activation="relu")
            maps = self.add(f"{source}_dropout{index}", "Dropout", maps, rate=self.shape.dropout)
        return tuple(self.nodes)


class _Tree(Architecture):
    shape: TreeShape

    def __init__(self, options: Options) -> None:
        super().__init__(options)
        self.input_side, depth = self.shape.input_side, len(self.shape.filters)
        if self.input_side < 2 ** (depth + len(self.shape.merged_filters)):
            raise LeafidError(
                f"each block halves the picture, so this tree is too deep for --input-side {self.input_side}"
            )
        if self.shape.arity**depth > _MOST_BLOCKS:
            raise LeafidError(f"a tree is limited to {_MOST_BLOCKS} leaves: lower --arity, or name fewer --filters")


class BinaryTree(_Tree):
    """The paper's baseline."""

    shape = TreeShape(arity=2, filters=(128, 64, 32), dense=(128, 128, 128, 64))
    growth = GrowthConfig(error_target=0.0)
    convergence = ConvergenceConfig(stall_speed=0.0, patience=7, max_steps=30)
    backprop = BackpropConfig(anneal=True, early_stopping=True, refit=False, l1=1e-6)
    copies, most_crops = 24, 400_000

    def first_network(self) -> list[Branch]:
        tree = _TreeBuilder(self.shape, scales_input=True)
        return [Branch("tree", tree.dense_block(tree.total("sum", [tree.subtree(n) for n in range(self.shape.arity)])))]


class TernaryTree(BinaryTree):
    """The paper's proposed model."""

    shape = TreeShape(arity=3, filters=(128, 64), kernels=(3, 5, 7), merged_filters=(64, 64), dense=(128, 128, 128, 64))


class GrowingTree(_Tree):
    """A branch is one subtree."""

    shape = TreeShape(arity=2, filters=(16, 32, 64), input_side=64)
    growth = GrowthConfig(error_target=0.015, first_pictures=30, least_gain=0.01, max_branches=4)
    convergence = ConvergenceConfig(stall_speed=0.0, patience=7, max_steps=20)
    backprop = BackpropConfig(
        anneal=True, early_stopping=True, learning_rate=0.005, batch=32, step_pictures=2000, alone=True
    )
    copies = 12
    has_teacher = True

    def first_network(self) -> list[Branch]:
        return self.next_branches([])

    def next_branches(self, grown: Sequence[Branch]) -> list[Branch]:
        tree = _TreeBuilder(self.shape, scales_input=not grown)
        return [Branch(f"subtree {len(grown) + 1}", tree.dense_block(tree.subtree(len(grown))))]

"""The candidates for gcnn's learned branches. All build on the stages of the `sharp` view."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from leafid_trainer.architectures.base import Student
from leafid_trainer.architectures.stages import convolution_node
from leafid_trainer.networks.graph import STATISTICS, Branch, Node, active, all_nodes

SHARED_STAGES = 3
"""The stages before the late ones."""
_RETRAINING_RATE = 0.01
_NEW_BLOCK_RATE = 0.05
# The two small candidates are shown this share of the crops, up to a number beyond which they gain nothing.
_SMALL_SHARE, _MOST_FOR_SMALL = 0.125, 24_000
_SIBLING_KERNELS = (3, 5, 7)
_SIBLING_WIDTHS = (128, 256)


def as_one(name: str, stages: Sequence[Branch]) -> Branch:
    """Several stages as one branch, with the statistics of all."""
    joined = Node(f"{stages[-1].output}_joined", "Concatenate", tuple(stage.output for stage in stages))
    return Branch(name, (*all_nodes(stages), joined))


def students_of(sharp: Sequence[Branch], grown: Sequence[Branch], crops: int) -> list[Student]:
    """A retrained branch takes the place of the stages that it was copied from, so it costs no more time."""
    # `trainer add` may learn the same kinds again.
    names = {branch.name for branch in grown}
    number = next(n for n in range(1, len(grown) + 2) if not any(name.endswith(f" #{n}") for name in names))
    late, deep, siblings = (f"{kind} #{number}" for kind in ("late stages", "all stages", "sibling kernels"))
    earlier = [branch.name for branch in active(grown)]
    before_late = (*(stage.name for stage in sharp[SHARED_STAGES:]), *(n for n in earlier if n.startswith("late")))
    # The small candidates read stage 3, which would have to run beside its retrained copy.
    before_deep = (*(name for name in earlier if name.startswith(("sharp", "late", "sibling", "all"))), late, siblings)
    few = min(round(_SMALL_SHARE * crops), _MOST_FOR_SMALL)
    small = [
        _retrained(late, sharp, SHARED_STAGES, SHARED_STAGES, before_late, few),
        _sibling_block(siblings, sharp[:SHARED_STAGES], few),
    ]
    replaced = any(name.startswith("all") for name in earlier)
    return [*(() if replaced else small), _retrained(deep, sharp, 1, 0, before_deep, crops)]


def _prefix(name: str) -> str:
    return f"{name.split()[0]}{name.rpartition('#')[2]}_"


def _retrained(
    name: str, stages: Sequence[Branch], first_trained: int, first_read: int, replaces: tuple[str, ...], crops: int
) -> Student:
    """A copy of the stages from `first_trained` on. The output layer reads those from `first_read` on."""
    renamed = {node.name: _prefix(name) + node.name for node in all_nodes(stages[first_trained:])}

    def copied(node: Node) -> Node:
        inputs = tuple(renamed.get(each, each) for each in node.inputs)
        return replace(node, name=renamed.get(node.name, node.name), inputs=inputs)

    copies = [replace(stage, nodes=tuple(map(copied, stage.nodes))) for stage in stages]
    nodes = (*all_nodes(copies[:first_read]), *as_one(name, copies[first_read:]).nodes)
    return Student(Branch(name, nodes, replaces), frozenset(renamed.values()), crops, _RETRAINING_RATE)


def _sibling_block(name: str, stages: Sequence[Branch], crops: int) -> Student:
    """As in the tree paper, kernels of three sizes read the same maps, and their results are added."""
    random, nodes, (inner, outer) = np.random.default_rng(0), [], _SIBLING_WIDTHS

    def add(part: str, source: str, shape: tuple[int, ...], stride: int = 1) -> str:
        # He's initialisation.
        kernel = random.normal(0, np.sqrt(2 / np.prod(shape[: 2 if shape[3] == 1 else 3])), shape)
        bias = np.zeros(shape[2] if shape[3] == 1 else shape[3])
        nodes.append(convolution_node(_prefix(name) + part, source, kernel, bias, stride))
        return nodes[-1].name

    source_width = next(len(node.weights[1]) for node in reversed(stages[-1].nodes) if node.weights)
    maps = add("widened", stages[-1].nodes[-1].inputs[0], (1, 1, source_width, inner))
    siblings = tuple(add(f"kernel{size}", maps, (size, size, inner, 1), stride=2) for size in _SIBLING_KERNELS)
    nodes.append(Node(_prefix(name) + "sum", "Add", siblings))
    maps = add("merged", nodes[-1].name, (1, 1, inner, outer))
    nodes.append(Node(f"{maps}_statistics", STATISTICS, (maps,)))
    trained = frozenset(node.name for node in nodes)
    return Student(Branch(name, (*all_nodes(stages), *nodes)), trained, crops, _NEW_BLOCK_RATE)

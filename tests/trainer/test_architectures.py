import keras
import numpy as np
import pytest

from leafid_trainer.architectures import create
from leafid_trainer.networks.building import build
from leafid_trainer.networks.graph import FEATURES, PIXELS, rung_nodes
from leafid_trainer.options import Options


def count_parameters(name, species, branches=1, **tuning):
    architecture = create(Options(name, tuning=tuning))
    grown = architecture.first_network()
    while len(grown) < branches:
        grown += architecture.next_branches(grown)
    nodes = rung_nodes(grown)
    model = build(keras, nodes, {PIXELS: (architecture.input_side,) * 2 + (3,)}, [FEATURES])
    learned = sum(model.get_layer(node.name).count_params() for node in nodes if not node.constant)
    return learned + (np.prod(model.outputs[0].shape[1:]) + 1) * species


def test_the_growing_papers_counts_are_exact_with_five_classes():
    assert [count_parameters("paper", 5, n) for n in (2, 5, 6, 7, 8, 9)] == [367, 906, 1087, 1266, 1447, 1626]
    assert count_parameters("cnn", 5) == 2621


@pytest.mark.parametrize(
    ("name", "tuning", "count"),
    [
        ("binary-tree", {}, 479_402),
        ("ternary-tree", {"filters": (96, 64)}, 1_800_000),
        ("ternary-tree", {"filters": (32, 32), "merged_filters": (192, 256)}, 1_800_000),
    ],
)
def test_the_tree_papers_counts_are_within_five_percent(name, tuning, count):
    assert count_parameters(name, 10, **tuning) == pytest.approx(count, rel=0.05)

from dataclasses import replace

import keras
import numpy as np
import pytest

from leafid.inputs.frames import Box, crop
from leafid_converters.graph.parts import Parts
from leafid_converters.graph.simplify import on_smallest_crop, simplified
from leafid_converters.quantize.calibration import channel_ranges, equalised
from leafid_trainer.architectures import create
from leafid_trainer.networks.building import build
from leafid_trainer.networks.graph import FEATURES, PIXELS, THINNED, Node, halving, rung_nodes, thinning
from leafid_trainer.options import Options
from tests.helpers import new_leaf


def outputs(nodes, crops, name=FEATURES):
    return np.asarray(keras.tree.flatten(build(keras, nodes, {PIXELS: crops.shape[1:]}, [name])([crops]))[0])


def with_random_weights(name, branches, **tuning):
    architecture, random = create(Options(name, tuning=tuning)), np.random.default_rng(0)
    grown, side = architecture.first_network(), architecture.input_side
    while len(grown) < branches:
        grown.append(architecture.next_branches(grown)[0])
    keras.utils.set_random_seed(0)
    model = build(keras, rung_nodes(grown), {PIXELS: (side, side, 3)}, [FEATURES])

    def filled(node):
        fresh = (
            array + (array.ndim == 1) * random.random(array.shape, np.float32)
            for array in model.get_layer(node.name).get_weights()
        )
        return replace(node, weights=node.weights or tuple(fresh))

    crops = np.stack([crop(new_leaf(species), None, side) for species in range(3)])
    return list(map(filled, rung_nodes(grown))), crops.astype(np.float32)


@pytest.mark.parametrize(
    ("name", "branches", "tuning", "convolutions"),
    [("paper", 9, {}, 6), ("cnn", 1, {}, 6), ("ternary-tree", 1, {"filters": (8, 8)}, 22), ("gcnn", 2, {}, 12)],
)
def test_folding_fusing_and_equalising_change_no_value(name, branches, tuning, convolutions):
    nodes, crops = with_random_weights(name, branches, **tuning)
    expected, slim = outputs(nodes, crops), simplified(nodes)
    assert not {"BatchNormalization", "Rescaling", "Dropout"} & {node.layer for node in slim}
    assert sum(node.layer == "Conv2D" for node in slim) == convolutions
    assert outputs(slim, crops) == pytest.approx(expected, rel=1e-3, abs=1e-3)
    parts = equalised(Parts.of(slim, crops.shape[1]), crops)
    maps = keras.tree.flatten(parts.trunk_model()([crops]))
    assert np.asarray(parts.tail_function(lambda same: same)(*maps)) == pytest.approx(expected, rel=1e-3, abs=1e-3)


def test_equalising_evens_out_the_channels_of_a_residual_stream():
    nodes, crops = with_random_weights("gcnn", 3)
    parts = Parts.of(nodes, 192)

    def unevenness(trunk):
        peaks = np.abs(channel_ranges(trunk, crops)[list(parts.joints)[-1]]).max(axis=(0, 1))
        return peaks.max() / np.median(peaks)

    assert unevenness(equalised(parts, crops).trunk) < unevenness(parts.trunk) / 2


def test_a_channel_that_calibration_never_fires_is_not_amplified():
    kernel = np.float32([1, 1, -1]).reshape(1, 1, 1, 3).repeat(3, axis=2)
    first = Node(
        "first",
        "Conv2D",
        (PIXELS,),
        {"filters": 3, "kernel_size": 1, "activation": "relu"},
        (kernel, np.float32([0, 0, 9])),
    )
    parts = Parts.of([first, Node(FEATURES, "Flatten", ("first",))], 4)
    assert equalised(parts, np.full((2, 4, 4, 3), 100, np.uint8)).gains["first"] == pytest.approx([1, 1, 1])


@pytest.mark.parametrize(("branches", "side"), [(4, 96), (5, 192)])
def test_a_rung_without_the_sharp_view_takes_a_crop_of_half_the_side(branches, side):
    nodes, crops = with_random_weights("gcnn", branches)
    fewer, needed = on_smallest_crop(nodes, 192)
    assert needed == side
    assert outputs(fewer, crops[:, :: 192 // side, :: 192 // side]) == pytest.approx(outputs(nodes, crops), abs=1e-3)


def test_a_thinned_crop_is_a_crop_of_half_the_side_moved_by_half_a_pixel():
    leaf, box = new_leaf(0), Box((320, 240), (96, 0), (0, 192))
    thinned = outputs(thinning(192), crop(leaf, box, 192)[None].astype(np.float32), THINNED)[0]
    assert thinned == pytest.approx(crop(leaf, box._replace(centre=(319.5, 239)), 96), abs=1)


def test_halving_is_the_mean_of_each_block():
    crops = np.random.default_rng(0).uniform(0, 255, (1, 16, 16, 3)).astype(np.float32)
    assert outputs(halving("half", 16, np.eye(3)), crops, "half") == pytest.approx(
        crops.reshape(1, 8, 2, 8, 2, 3).mean(axis=(2, 4)), abs=1e-3
    )

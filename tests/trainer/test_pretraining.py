"""The parts of the distillations that make the shipped branches."""

import numpy as np
import pytest

from leafid.augment.backdrops import pattern
from leafid.augment.cutout import cut_out
from leafid_trainer.architectures.stages import read_stages, write_stages
from leafid_trainer.learning.feature_cache import forward_pass
from leafid_trainer.networks.graph import PIXELS, all_nodes
from leafid_trainer.pretraining.pool import Specimen
from leafid_trainer.pretraining.props import bent
from leafid_trainer.pretraining.quick_view import batch_of
from leafid_trainer.pretraining.sights import SIDE, Sights
from leafid_trainer.pretraining.slimming import pruned, slimmed
from tests.helpers import new_leaf

PHOTOS = [pattern(np.random.default_rng(seed), (200, 160)) for seed in range(3)]


def leaf_specimen(species):
    picture = new_leaf(species)
    return Specimen(picture, mask := cut_out(picture), mask)


def test_each_crop_of_a_flipped_batch_keeps_its_target():
    crops = np.arange(1, 41, dtype=np.uint8).reshape(-1, 1, 1, 1) * np.ones((8, 8, 3), np.uint8)
    crops[:, 0, 0] = 0
    dark_corners = set()
    for number in range(16):
        batch = batch_of(crops, np.arange(1, 41), number)
        assert batch.pixels.max(axis=(1, 2, 3)).tolist() == batch.targets["teacher"].tolist()
        dark_corners.add(int(batch.pixels[0, [0, 0, -1, -1], [0, -1, 0, -1], 0].argmin()))
    assert dark_corners == {0, 1, 2, 3}


def test_a_bent_leaf_has_another_outline_and_a_mask_that_follows_it():
    leaf = leaf_specimen(0)
    for seed in range(10):
        other = bent(leaf, np.random.default_rng(seed))
        assert (other.mask != leaf.mask).sum() > 0.1 * (leaf.mask > 0).sum()
        assert (cut_out(other.picture) != other.mask).sum() < 0.1 * (other.mask > 0).sum()


@pytest.mark.parametrize("kinds", [("leaf",), ("foliage",), ("leaf", "foliage")])
def test_any_share_of_the_pictures_gives_repeatable_pairs(kinds):
    specimens = [leaf_specimen(1) if kind == "leaf" else Specimen(PHOTOS[0], None, None) for kind in kinds]
    sights = Sights(specimens, PHOTOS)
    for seed in range(40):
        pair = np.array(sights.pair(np.random.default_rng(seed)))
        assert (pair.shape, pair.dtype) == ((2, SIDE, SIDE, 3), np.uint8)
        assert np.array_equal(pair, sights.pair(np.random.default_rng(seed)))
        assert not np.array_equal(*pair)


def test_the_teacher_sees_a_whole_leaf_without_its_backdrop():
    sights = Sights([leaf_specimen(1)], PHOTOS)
    pairs = [sights.pair(np.random.default_rng(seed)) for seed in range(60)]
    corners = np.array([[each[[0, 0, -1, -1], [0, -1, 0, -1]] for each in pair] for pair in pairs])
    seen_white, clean_white = (corners == 245).all(axis=(2, 3)).mean(axis=0)
    assert seen_white == 0
    assert 0.5 < clean_white < 0.9


def stage_with_twin_maps(unlike=0):
    """Its 32 inner maps are 16 at two strengths, before and after a depthwise convolution, but for noise."""
    random, strengths = np.random.default_rng(0), np.repeat([1, 3], 16)
    weights = {
        "0.kernel": np.tile(random.normal(0, 0.01, (3, 3, 3, 16)), 2) * strengths
        + random.normal(0, unlike, (3, 3, 3, 32)),
        "0.bias": np.zeros(32),
        "1.kernel": np.tile(random.normal(0.1, 0.3, (3, 3, 16, 1)), (1, 1, 2, 1)),
        "1.bias": np.repeat([0.0, 2.0], 16),
        "2.kernel": random.normal(0, 0.2, (1, 1, 32, 8)),
        "2.bias": random.normal(0, 1, 8),
    }
    convolutions = [{"name": str(n), "depthwise": n == 1, "stride": 2 - bool(n), "relu": n == 0} for n in range(3)]
    return write_stages([[{"residual": False, "convolutions": convolutions}]], weights)


def statistics_of(nodes, pixels):
    forward = forward_pass(nodes, {PIXELS: pixels.shape[1:]}, [nodes[-1].name], len(pixels))
    return np.array(list(forward([each] for each in pixels)))


def test_pruning_drops_the_maps_that_others_predict_and_keeps_the_output():
    nodes = all_nodes(read_stages(stage_with_twin_maps(), "leaf", PIXELS))
    measured, other = np.random.default_rng(1).integers(256, size=(2, 8, 32, 32, 3), dtype=np.uint8)
    slim = pruned(nodes, [measured], tolerance=1e-4)
    assert [len(node.weights[1]) for node in slim[:3]] == [16, 16, 8]
    assert statistics_of(slim, other) == pytest.approx(statistics_of(nodes, other), abs=0.02)


def test_slimming_mends_what_pruning_loses():
    wide, sights = stage_with_twin_maps(unlike=0.01), Sights([leaf_specimen(1)], PHOTOS)
    before, after = (
        all_nodes(read_stages(each, "leaf", PIXELS)) for each in (wide, slimmed(wide, "leaf", sights, 64, 150, 0.5))
    )
    assert len(after[0].weights[1]) == 16
    pixels = np.stack([sights.pair(np.random.default_rng(seed))[0][::2, ::2] for seed in range(64)])
    only_pruned, mended = (
        np.square(statistics_of(each, pixels) - statistics_of(before, pixels)).mean()
        for each in (pruned(before, [pixels], 0.5), after)
    )
    assert mended < only_pruned

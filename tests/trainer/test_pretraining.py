"""The parts of the distillation that makes the quick view's branches."""

import numpy as np
import pytest

from leafid.augment.backdrops import pattern
from leafid.augment.cutout import cut_out
from leafid_trainer.pretraining.pool import Specimen
from leafid_trainer.pretraining.props import bent
from leafid_trainer.pretraining.quick_view import batch_of
from leafid_trainer.pretraining.sights import SIDE, Sights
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
    sights = Sights(specimens, np.ones(len(kinds)), PHOTOS)
    for seed in range(40):
        pair = np.array(sights.pair(np.random.default_rng(seed)))
        assert (pair.shape, pair.dtype) == ((2, SIDE, SIDE, 3), np.uint8)
        assert np.array_equal(pair, sights.pair(np.random.default_rng(seed)))
        assert not np.array_equal(*pair)


def test_the_teacher_sees_a_whole_leaf_without_its_backdrop():
    sights = Sights([leaf_specimen(1)], np.ones(1), PHOTOS)
    pairs = [sights.pair(np.random.default_rng(seed)) for seed in range(60)]
    corners = np.array([[each[[0, 0, -1, -1], [0, -1, 0, -1]] for each in pair] for pair in pairs])
    seen_white, clean_white = (corners == 245).all(axis=(2, 3)).mean(axis=0)
    assert seen_white == 0
    assert 0.5 < clean_white < 0.9

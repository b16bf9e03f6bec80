import cv2
import numpy as np

from leafid.augment.backdrops import pattern
from leafid.augment.cutout import cut_out
from leafid.augment.scenes import Scene, augment
from leafid.bench.synthetic import draw_leaf
from leafid_trainer.pretraining.pool import shared_rows
from leafid_workflows.reproduce.baselines import hsv, phog

LEAF = draw_leaf(1, 0)


def test_the_cutout_takes_the_leaf_and_not_its_shadow():
    truth = LEAF[..., 2] < 150
    shadowed = np.where((np.roll(truth, 14, axis=1) & ~truth)[..., None], LEAF * 0.65, LEAF).astype(np.uint8)
    found = cut_out(shadowed) > 0
    assert (found & truth).sum() / (found | truth).sum() > 0.95


def test_nothing_is_cut_from_clutter_or_from_a_blank_sheet():
    assert cut_out(np.random.default_rng(0).integers(0, 256, (200, 200, 3), np.uint8)) is None
    assert cut_out(np.full((200, 200, 3), 240, np.uint8)) is None


def test_augmentation_varies_pose_and_backdrop():
    scenes = [augment(LEAF, cut_out(LEAF), np.random.default_rng(seed), Scene()) for seed in range(60)]
    corners = np.array([cv2.cvtColor(frame[:1, :1], cv2.COLOR_RGB2HSV)[0, 0] for frame, _ in scenes])
    assert len(set(corners[corners[:, 1] > 60, 0] // 30)) >= 5
    assert len({tuple(np.sign(pose[:, :2]).ravel()) for _, pose in scenes}) >= 8


def test_the_baselines_see_colour_and_direction_apart():
    crop = pattern(np.random.default_rng(0), (128, 128))
    stripes = np.tile((np.arange(128) // 8 % 2 * 200).astype(np.uint8)[:, None, None], (1, 128, 3))
    assert np.array_equal(hsv(crop), hsv(crop[::-1].copy()))
    assert phog(stripes)[:9] @ phog(stripes.transpose(1, 0, 2).copy())[:9] == 0
    assert np.linalg.norm(phog(crop)).round(3) == 1


def test_shared_weights_never_see_a_picture_that_any_list_tests(tmp_path):
    (tmp_path / "one.csv").write_text("path,label,split\na.jpg,x,train\nb.jpg,x,train\nc.jpg,x,test\n")
    (tmp_path / "two.csv").write_text("path,label,split\na.jpg,x,train\n./b.jpg,x,test\nc.jpg,x,train\n")
    assert [row.path.name for row in shared_rows([tmp_path / "one.csv", tmp_path / "two.csv"])] == ["a.jpg"]

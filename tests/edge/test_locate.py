import json
from dataclasses import replace

import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from leafid.bench.synthetic import draw_leaf
from leafid.inputs.frames import Box, RgbFrame, crop
from leafid.model.file import read_model
from leafid.model.ladder import STARTER_MODEL
from leafid.model.locate import LEAF_RULE, Cropper, CropRule, box_around
from tests.helpers import ROOT, faded_leaf, plain_desk

RULE = CropRule()


def ellipses(*shapes):
    mask = np.zeros((480, 640), np.uint8)
    for shape in shapes:
        cv2.ellipse(mask, shape, 255, -1)
    return cv2.resize(mask, (32, 32), interpolation=cv2.INTER_AREA)


@given(st.floats(0, 180), st.integers(240, 400), st.integers(240, 400))
def test_the_box_follows_the_leaf(degrees, length, x):
    box = box_around(ellipses(((x, 240), (length, length / 3), degrees)), 640, 480, RULE)
    assert box.centre == pytest.approx((x, 240), abs=3)
    assert abs(np.dot(box.down, (np.cos(np.radians(degrees)), np.sin(np.radians(degrees))))) == pytest.approx(
        RULE.reach * length / 4, rel=0.04
    )
    assert np.hypot(*box.right) == pytest.approx(np.hypot(*box.down) / 3**0.5, rel=0.05)


@pytest.mark.parametrize(("width", "upright"), [(100, False), (220, True)])
def test_a_rule_can_leave_round_leaves_as_they_lie(width, upright):
    box = box_around(ellipses(((320, 240), (300, width), 40)), 640, 480, CropRule(turned_from=1.6))
    assert (box.down[0] == box.right[1] == 0) == upright


def test_no_box_unless_one_leaf_stands_out():
    large, twin, speck = ((160, 240), (200, 120), 0), ((480, 240), (200, 120), 0), ((560, 60), (40, 40), 0)
    assert box_around(ellipses(large, speck), 640, 480, RULE).centre == pytest.approx((160, 240), abs=3)
    for mask in (ellipses(), ellipses(large, twin), ellipses(large) // 2):
        assert box_around(mask, 640, 480, RULE) is None


def test_a_box_around_the_frame_crops_what_no_box_does():
    frame = draw_leaf(0, 0)
    assert np.abs(crop(frame, Box.whole(640, 480), 64).astype(int) - crop(frame, None, 64)).max() <= 4


@pytest.mark.parametrize("sheet", [(250, 250, 250), (200, 40, 40), (40, 60, 200), (240, 220, 60)])
def test_the_locator_finds_a_leaf_on_any_sheet(sheet):
    frame = draw_leaf(2, 1)
    on_leaf = frame[..., 2] < 150
    frame[~on_leaf] = sheet
    box = Cropper(96, read_model(STARTER_MODEL).locator, RULE).locate(RgbFrame(frame))
    assert box.centre == pytest.approx(np.argwhere(on_leaf).mean(axis=0)[::-1], abs=15)


def test_the_documented_vectors_hold():
    for vector in json.loads((ROOT / "docs" / "crop-vectors.json").read_text()):
        mask, (width, height) = np.array(vector["mask"], np.uint8), vector["frame"]
        box = box_around(mask, width, height, CropRule(**vector["crop_rule"]))
        assert (box is None) == (vector["box"] is None)
        if box:
            assert np.array(box) == pytest.approx(np.array(list(vector["box"].values())), abs=0.01)
        y, x = np.indices((height, width))
        frame = np.dstack([2 * x, 2 * y, x + y]).astype(np.uint8)
        assert crop(frame, box, 3).astype(int) == pytest.approx(np.array(vector["crop"]), abs=1)


def test_a_second_look_finds_a_faded_leaf_and_leaves_a_bare_desk_empty():
    locator = read_model(STARTER_MODEL).locator
    once, twice = (Cropper(96, locator, replace(LEAF_RULE, second_look=each)) for each in (False, True))
    assert once.locate(RgbFrame(faded_leaf())) is None
    assert twice.locate(RgbFrame(faded_leaf())).centre == pytest.approx((400, 240), abs=20)
    assert twice.locate(RgbFrame(plain_desk())) is None

import zipfile
from dataclasses import replace

import cv2
import numpy as np
import pytest

from leafid import Identifier, LeafidError
from leafid.graph.writer import GraphWriter
from leafid.inputs.frames import RgbFrame
from leafid.model.file import read_model
from leafid.model.locate import LEAF_RULE, CropRule
from leafid.model.runtime import Network
from leafid_converters import convert
from leafid_converters.frame.graph import FrameGraph
from tests.helpers import SPECIES, faded_leaf, name_of, new_leaf, on_desk, plain_desk

FRAMES = [
    *map(new_leaf, SPECIES),
    on_desk(plain_desk(), (1, 500, 120, (520, 120))),
    on_desk(plain_desk(), (2, 500, 280, (170, 240)), (4, 500, 150, (500, 330))),
    on_desk(plain_desk(), (3, 500, 330, (490, 330))),
    plain_desk(),
    faded_leaf(),
]
SECOND_LOOK = replace(LEAF_RULE, second_look=True)


@pytest.mark.parametrize("size", [(640, 480), (360, 640)])
@pytest.mark.parametrize("rule", [LEAF_RULE, SECOND_LOOK, CropRule(turned_from=1.6, reach=2.6), CropRule(sure=256)])
def test_the_graph_cuts_the_crop_that_the_runtime_cuts(model, rule, size):
    """With a stand-in for the network, which gives its input back."""
    writer = GraphWriter()
    given = writer.tensor((1, 96, 96, 3), np.uint8)
    file = read_model(model)
    file = replace(file, settings=replace(file.settings, crop_rule=rule))
    echo = replace(file, graph=writer.to_bytes([given], writer.operator("CAST", [given])))
    network, cropper = Network(FrameGraph(echo, *size).to_bytes()), Identifier(file).cropper
    for frame in (cv2.resize(each, size, interpolation=cv2.INTER_AREA) for each in FRAMES):
        # Their thumbnails round differently, which moves a box by a fraction of a pixel.
        assert np.abs(network(frame) - cropper(RgbFrame(frame))[0]).mean() < 2.5


def test_the_frame_model_comes_and_goes_with_its_ladder(run, tmp_path):
    top, path = replace(run, manifest=run.manifest | {"rungs": run.rungs[-1:]}), tmp_path / "frame.tflite"
    ladder = convert(top, tmp_path, frame=(640, 480))
    assert ladder.frame_agreement > 0.95
    assert "frame.tflite gives" in ladder.table()
    labels = zipfile.ZipFile(path).read("labels.txt").decode().splitlines()
    network = Network(path.read_bytes())
    assert [labels[network(each).argmax()] for each in (new_leaf(2), plain_desk())] == [name_of(2), "no leaf"]
    with pytest.raises(LeafidError, match="is for MediaPipe"):
        Identifier(path)
    convert(top, tmp_path)
    assert not path.exists()
    path.write_text("mine")
    with pytest.raises(LeafidError, match="would be replaced"):
        convert(top, tmp_path, frame=(640, 480))
    with pytest.raises(LeafidError, match="from 64 to 4096"):
        convert(top, tmp_path, frame=(640, 0))

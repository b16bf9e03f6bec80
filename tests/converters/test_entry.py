import numpy as np
import pytest
import tensorflow as tf

from leafid.graph.tflite import unpack
from leafid.model.runtime import Network
from leafid_converters.graph import export
from leafid_converters.graph.entry import with_quick_entry


@pytest.mark.parametrize(
    ("side", "stride", "padding", "added"),
    [(16, 2, "SAME", 2), (15, 2, "SAME", 1), (16, 1, "SAME", 1), (16, 2, "VALID", 1)],
)
def test_a_quick_entry_changes_no_value(side, stride, padding, added, monkeypatch):
    random = np.random.default_rng(0)
    kernel, pictures = random.normal(size=(3, 3, 3, 8)), random.integers(0, 256, (4, side, side, 3), np.uint8)
    monkeypatch.setattr(export, "with_quick_entry", bytes)
    plain = export.export_int8(lambda pixels: tf.nn.conv2d(pixels, kernel, stride, padding), pictures)
    quick = with_quick_entry(plain)
    assert len(unpack(quick).subgraphs[0].operators) == len(unpack(plain).subgraphs[0].operators) + added
    assert all(np.array_equal(Network(quick)(each), Network(plain)(each)) for each in pictures)

"""Turns a Keras network into a TFLite graph with a fixed batch of one."""

import warnings
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np
import tensorflow as tf
from numpy.typing import NDArray

from leafid.inputs.frames import Pixels
from leafid.messages import native_log_hidden
from leafid_converters.graph.entry import with_quick_entry


def _converter(function: Callable[..., Any], shapes: Sequence[Sequence[int]], dtype: Any = tf.float32) -> Any:
    specs = [tf.TensorSpec((1, *shape), dtype) for shape in shapes]
    traced = tf.function(function, autograph=False).get_concrete_function(*specs)
    return tf.lite.TFLiteConverter.from_concrete_functions([traced])


def _convert(converter: Any) -> bytes:
    with native_log_hidden(), warnings.catch_warnings():
        # It asks for input statistics that calibration supplies.
        warnings.filterwarnings("ignore", "Statistics for quantized inputs")
        return bytes(converter.convert())


def export_float(function: Callable[..., Any], shapes: Sequence[Sequence[int]], *, pixels: bool, half: bool) -> bytes:
    """A float graph. It takes uint8 where `pixels` is set, and stores its weights as float16 where `half` is."""

    def on_floats(*given: Any) -> Any:
        return function(*(tf.cast(each, tf.float32) for each in given))

    converter = _converter(on_floats, shapes, tf.uint8 if pixels else tf.float32)
    if half:
        converter.optimizations = [tf.lite.Optimize.DEFAULT]
        converter.target_spec.supported_types = [tf.float16]
    return _convert(converter)


def export_int8(function: Callable[[Any], Any], calibration: Pixels, *, uint8_output: bool = False) -> bytes:
    """An int8 graph that takes raw uint8 pixels, with its ranges measured on a batch of pictures."""

    def samples() -> Iterator[list[NDArray[np.float32]]]:
        for picture in calibration:
            sample = picture[None].astype(np.float32)
            # The input's scale is 1, and its zero point 0, only if calibration sees both ends of the range.
            sample[0, 0, 0, :2] = 0, 255
            yield [sample]

    converter = _converter(function, [calibration.shape[1:]])
    converter.optimizations = [tf.lite.Optimize.DEFAULT]
    converter.representative_dataset = samples
    converter.target_spec.supported_ops = [tf.lite.OpsSet.TFLITE_BUILTINS_INT8]
    converter.inference_input_type = tf.uint8
    converter.inference_output_type = tf.uint8 if uint8_output else tf.float32
    return with_quick_entry(_convert(converter))

"""Quantization-aware training: the trunk learns to give, in int8, what it gave in float."""

from dataclasses import replace
from typing import Any

import numpy as np
import tensorflow as tf
import tensorflow_model_optimization as tfmot
import tf_keras
from tqdm import trange

from leafid.inputs.frames import Pixels
from leafid.learning.output_layer import OutputLayer
from leafid_converters.graph.parts import Parts
from leafid_converters.quantize.calibration import channel_ranges
from leafid_trainer.networks.graph import CONVOLUTIONS, Array

STEPS = 120
_BATCH = 24
# As a share of each weight's own size, which folding and equalising leave very uneven.
_RELATIVE_RATE = 1e-3
_toolkit = tfmot.quantization.keras


class _ChannelQuantizer(_toolkit.quantizers.LastValueQuantizer):  # type: ignore[misc, name-defined]
    """A scale for each output channel, as the converter has. The toolkit's own gives a depthwise kernel just one."""

    def __init__(self, channels: int) -> None:
        super().__init__(num_bits=8, per_axis=True, symmetric=True, narrow_range=True)
        self._channels = channels

    def build(self, tensor_shape: Any, name: str, layer: Any) -> Any:
        return super().build((self._channels,), name, layer)

    def __call__(self, inputs: Any, training: Any, weights: Any, **kwargs: Any) -> Any:
        columns = tf.reshape(inputs, (-1, self._channels))
        return tf.reshape(super().__call__(columns, training, weights, **kwargs), inputs.shape)


class _AsConverted(_toolkit.QuantizeConfig):  # type: ignore[misc, name-defined]
    """Rounds a layer's kernel, and its output within the range that calibration will find."""

    def __init__(self, kernel_name: str | None, low: float, high: float) -> None:
        self._kernel_name, self._range = kernel_name, (min(low, 0.0), max(high, 1e-6))

    def get_weights_and_quantizers(self, layer: Any) -> list[tuple[Any, Any]]:
        return (
            [(getattr(layer, self._kernel_name), _ChannelQuantizer(layer.bias.shape[0]))] if self._kernel_name else []
        )

    def set_quantize_weights(self, layer: Any, quantize_weights: list[Any]) -> None:
        if self._kernel_name:
            setattr(layer, self._kernel_name, quantize_weights[0])

    def get_activations_and_quantizers(self, layer: Any) -> list[Any]:
        return []

    def set_quantize_activations(self, layer: Any, quantize_activations: list[Any]) -> None:
        """The output quantizer follows the activation, so none is set."""

    def get_output_quantizers(self, layer: Any) -> list[Any]:
        return [_toolkit.quantizers.FixedQuantizer(8, *self._range, narrow_range=False)]

    def get_config(self) -> dict[str, Any]:
        return {"kernel_name": self._kernel_name, "low": self._range[0], "high": self._range[1]}


def train_aware(parts: Parts, layer: OutputLayer, crops: Pixels, features: Array, calibration: Pixels) -> Parts:
    """Fine-tune the trunk, so that `layer` embeds `crops` as it embeds their float `features`."""
    # On a GPU we ask for repeatable arithmetic, under which the gradient of fake quantization raises an error there.
    with tf.device("/CPU:0"):
        return _train_aware(parts, layer, crops, features, calibration)


def _train_aware(parts: Parts, layer: OutputLayer, crops: Pixels, features: Array, calibration: Pixels) -> Parts:
    ranges, plain = channel_ranges(parts.trunk, calibration), parts.trunk_model(tf_keras)
    learning = [node for node in parts.trunk if node.layer in CONVOLUTIONS and not node.constant]
    variables = [variable for node in learning for variable in plain.get_layer(node.name).weights]

    def wrapped(given: Any) -> Any:
        if given.name not in ranges:
            return given
        kernel_name = {"Conv2D": "kernel", "DepthwiseConv2D": "depthwise_kernel"}.get(type(given).__name__)
        config = _AsConverted(kernel_name, float(ranges[given.name].min()), float(ranges[given.name].max()))
        return _toolkit.QuantizeWrapperV2(given, config)

    aware = tf_keras.models.clone_model(plain, clone_function=wrapped)
    embed = parts.tail_function(lambda found: found @ layer.projection)
    sizes = [tf.abs(variable) for variable in variables]
    # Adam moves these stand-ins at one rate; each real weight follows in proportion to its size.
    moves = [tf.Variable(tf.zeros_like(variable)) for variable in variables]
    optimizer = tf_keras.optimizers.Adam(tf_keras.optimizers.schedules.CosineDecay(_RELATIVE_RATE, STEPS))
    starts = [tf.identity(variable) for variable in variables]

    def step(pixels: Any, wanted: Any) -> None:
        with tf.GradientTape() as tape:
            maps = tf.nest.flatten(aware(tf.cast(pixels, tf.float32), training=True))
            loss = tf.reduce_mean(tf.square(embed(*maps) - wanted))
        optimizer.apply_gradients(zip(tape.gradient(loss, variables), moves, strict=True))
        for variable, start, size, move in zip(variables, starts, sizes, moves, strict=True):
            variable.assign(start + size * move)

    compiled, random = tf.function(step, autograph=False), np.random.default_rng(0)
    for _ in trange(STEPS, desc="Quantization-aware training", leave=False, disable=None):
        chosen = random.integers(len(crops), size=_BATCH)
        compiled(crops[chosen], features[chosen] @ layer.projection)

    values = iter(variable.numpy() for variable in variables)
    trained = {node.name: replace(node, weights=(next(values), next(values))) for node in learning}
    return replace(parts, trunk=[trained.get(node.name, node) for node in parts.trunk])

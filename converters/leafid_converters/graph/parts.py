"""A rung in two parts: the trunk of convolutions, and the small tail that stays in float."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

import keras

from leafid.inputs.frames import Pixels
from leafid_converters.graph.export import export_float, export_int8
from leafid_converters.quantize.tanh import with_narrow_tanh_inputs
from leafid_trainer.networks.building import build, shapes
from leafid_trainer.networks.graph import FEATURES, PIXELS, STATISTICS, Array, Node


@dataclass(frozen=True)
class Parts:
    """Pooled statistics and the output layer are a hundredth of the work, and the most hurt by int8."""

    side: int
    trunk: Sequence[Node]
    tail: Sequence[Node]
    joints: dict[str, tuple[int, ...]]
    """The trunk's maps that the tail reads, with their shapes."""
    gains: dict[str, Array] = field(default_factory=dict)
    """For some joints: by how much the trunk has amplified each channel, which the tail undoes."""

    @classmethod
    def of(cls, nodes: Sequence[Node], side: int) -> "Parts":
        in_tail = {FEATURES}
        for node in nodes:
            if node.layer == STATISTICS or in_tail.intersection(node.inputs):
                in_tail.add(node.name)
        tail, shape = [node for node in nodes if node.name in in_tail], shapes(nodes, side)
        joints = {name: shape[name] for node in tail for name in node.inputs if name not in in_tail}
        return cls(side, [node for node in nodes if node.name not in in_tail], tail, joints)

    @property
    def is_pooled(self) -> bool:
        """Whether its features are the statistics of one joint after another."""
        return [node.inputs[0] for node in self.tail if node.layer == STATISTICS] == list(self.joints)

    def trunk_model(self, library: Any = keras) -> Any:
        return build(library, self.trunk, {PIXELS: (self.side, self.side, 3)}, list(self.joints))

    def tail_function(self, output: Callable[[Any], Any]) -> Callable[..., Any]:
        """From the joints' maps to `output` of the features."""
        model = build(keras, self.tail, self.joints, [FEATURES])

        def tail(*maps: Any) -> Any:
            pairs = zip(self.joints, maps, strict=True)
            plain = [each * (1 / self.gains[name]) if name in self.gains else each for name, each in pairs]
            return output(keras.tree.flatten(model(plain))[0])

        return tail

    def export_trunk(self, precision: str, calibration: Pixels) -> bytes:
        model = self.trunk_model()
        if precision == "int8":
            return with_narrow_tanh_inputs(export_int8(lambda pixels: model([pixels]), calibration))
        return export_float(
            lambda pixels: model([pixels]), [calibration.shape[1:]], pixels=True, half=precision == "float16"
        )

    def export_statistics(self, precision: str) -> bytes:
        """The tail up to the features."""
        function, shapes = self.tail_function(lambda features: features), list(self.joints.values())
        return export_float(function, shapes, pixels=False, half=precision != "float32")

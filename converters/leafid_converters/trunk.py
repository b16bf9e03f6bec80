"""A rung's convolutions after export. A smaller rung is cut from a larger one's, which saves exporting it."""

from dataclasses import dataclass, replace

import numpy as np

from leafid.graph.splice import joined, with_outputs
from leafid.inputs.frames import Pixels
from leafid_converters.graph.parts import Parts
from leafid_converters.verify.data import VerificationData
from leafid_trainer.networks.graph import Array, Node


@dataclass(frozen=True)
class Trunk:
    method: str
    parts: Parts
    graph: bytes
    to_features: bytes
    """The graph with the pooled statistics behind it."""
    validation: Array
    training: Array | None
    """The features that it gives for those crops. Only int8 needs the second, to refit the output layer."""

    @classmethod
    def exported(
        cls, method: str, parts: Parts, precision: str, calibration: Pixels, data: VerificationData
    ) -> "Trunk":
        graph = parts.export_trunk(precision, calibration)
        to_features = joined(graph, parts.export_statistics(precision))
        training = data.training.thinned_to(parts.side).through(to_features) if precision == "int8" else None
        return cls(
            method, parts, graph, to_features, data.validation.thinned_to(parts.side).through(to_features), training
        )

    def cut_to(self, parts: Parts, precision: str, width: int) -> "Trunk":
        """For a rung that `is_start_of` this one, and has so many features."""
        parts = replace(parts, gains=self.parts.gains)
        graph = with_outputs(self.graph, list(map(list(self.parts.joints).index, parts.joints)))
        training = None if self.training is None else self.training[:, :width]
        to_features = joined(graph, parts.export_statistics(precision))
        return Trunk(self.method, parts, graph, to_features, self.validation[:, :width], training)


def is_start_of(smaller: Parts, larger: Parts) -> bool:
    """Whether the `larger` rung computes all that the `smaller` does, and has its features first."""
    theirs = {node.name: node for node in larger.trunk}

    def shared(node: Node) -> bool:
        other = theirs.get(node.name)
        return bool(other and other.inputs == node.inputs and all(map(np.array_equal, other.weights, node.weights)))

    leading = list(smaller.joints) == list(larger.joints)[: len(smaller.joints)]
    return smaller.side == larger.side and smaller.is_pooled and leading and all(map(shared, smaller.trunk))

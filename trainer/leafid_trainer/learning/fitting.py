"""Fits and validates output layers on features that are computed already."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from leafid.augment.copies import VALIDATION_COPIES
from leafid.learning.metrics import squared_errors
from leafid.learning.output_layer import OutputLayer, softmax
from leafid.learning.space import SpeciesSpace
from leafid_trainer.learning.calibration import calibrated
from leafid_trainer.learning.discriminant import Discriminants, FeatureSource
from leafid_trainer.learning.task import Task
from leafid_trainer.networks.graph import Array
from leafid_trainer.options import DiscriminantConfig


@dataclass(frozen=True)
class Validation:
    """A calibrated layer, and how it does on the validation pictures."""

    layer: OutputLayer
    scores: Array
    """As pictures x copies x species."""
    error: float
    top1: float


class LayerFitter:
    """Serves any selection of the maps `names`."""

    def __init__(self, task: Task, source: FeatureSource, names: Sequence[str], config: DiscriminantConfig) -> None:
        self.task, self.source, self.names, self._config = task, source, names, config
        self._copies = min(source.copies, VALIDATION_COPIES)

    @cached_property
    def _discriminants(self) -> Discriminants:
        return Discriminants(self.source, self.names, self.task, self._config)

    def fit(self, names: Sequence[str], pictures: Array) -> OutputLayer:
        return self.space(names, pictures).layer()

    def space(self, names: Sequence[str], pictures: Array, shown: Array | None = None) -> SpeciesSpace:
        return self._discriminants.space(names, pictures, shown)

    def features(self, names: Sequence[str], pictures: Array, copies: int = VALIDATION_COPIES) -> Array:
        """As pictures x copies x features."""
        return np.concatenate([part for _, part in self.source.features(names, pictures, min(copies, self._copies))])

    def banked_leaves(self, names: Sequence[str]) -> Array:
        """The features of other species; none unless the bank knows all these maps."""
        widths, bank = {name: self.source.shape(name)[-1] for name in names}, self.task.bank
        filler = np.zeros(sum(widths.values()), np.float32)
        return bank.joined("others", widths, filler) if bank.covers(widths) else filler[None][:0]

    def mistakes(self, layer: OutputLayer, names: Sequence[str], pictures: Array) -> Array:
        """For each picture, the share of its first copies that are misnamed."""
        batches = self.source.features(names, pictures, self._copies)
        guesses = np.concatenate([layer.predict(features)[0].argmax(axis=-1) for _, features in batches])
        return np.asarray(np.mean(guesses != self.task.labels[pictures, None], axis=1))

    def validate(self, layer: OutputLayer, names: Sequence[str], earlier: Array | None = None) -> Validation:
        """Calibrate a layer on the validation pictures, and score it there. `earlier` scores are mixed in."""
        features, labels = self.features(names, self.task.scored), self.task.labels[self.task.scored]
        earlier = None if earlier is None else earlier[:, : self._copies]
        layer = calibrated(layer, features, labels, self.task.rejects)
        scores = softmax(layer.predict(features, earlier)[0])
        top1 = float(np.mean(scores[:, 0].argmax(axis=1) == labels))
        return Validation(layer, scores, float(squared_errors(scores, labels).mean()), top1)

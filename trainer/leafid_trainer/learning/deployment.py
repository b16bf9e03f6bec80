"""Fits the output layers that a rung is stored with: their temperature, their probes and their thresholds."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from leafid.learning.output_layer import OutputLayer
from leafid.learning.refusal import left_out_similarities, share_refused, unknown_threshold
from leafid.learning.space import SpeciesSpace
from leafid_trainer.learning.calibration import sharpening
from leafid_trainer.learning.fitting import LayerFitter, Validation
from leafid_trainer.learning.probes import Probes
from leafid_trainer.networks.graph import Array

# The greatest disturbance that is allowed for, and the most cosine that a unit of it may be worth.
_MOST_DISTURBANCE, _STEEPEST = 0.25, 1.5
_NO_REFUSAL = None, 0.0, None
Trial = tuple[SpeciesSpace, Array]
"""A space, and pictures that it has not learned."""


@dataclass(frozen=True)
class Deployed:
    held_out: Validation
    """Its layer has never seen a validation picture."""
    final: OutputLayer
    """It has, and goes to the device."""
    space: SpeciesSpace | None = None
    """What `final` follows from."""
    refuses_others: float | None = None
    cross_validated: dict[int, bool] = field(default_factory=dict)
    """Whether each picture of the trials was named rightly."""


def deployed_as_trained(fitter: LayerFitter, names: Sequence[str], dense: OutputLayer) -> Deployed:
    """For the layer that back-propagation left."""
    checked, task = fitter.validate(dense, names), fitter.task
    factor = sharpening(checked.layer.predict(fitter.features(names, task.scored))[0], task.labels[task.scored])
    return Deployed(checked, replace(checked.layer, sharpness=factor * checked.layer.sharpness))


@dataclass
class Deployment:
    """Fits the layers of one rung."""

    fitter: LayerFitter
    names: Sequence[str]
    probes: Probes | None = None
    earlier: Array | None = None
    """The scores of the rung before, for the validation pictures."""

    def __post_init__(self) -> None:
        examples = self.fitter.task.counter_examples
        self._counter = {answer: self.fitter.features(self.names, some, 1)[:, 0] for answer, some in examples.items()}

    def space(self, pictures: Array) -> SpeciesSpace:
        return self.fitter.space(self.names, pictures, np.vstack([*self._counter.values()]) if self._counter else None)

    def fit(self, held_out: SpeciesSpace, final: SpeciesSpace, trials: Sequence[Trial]) -> Deployed:
        """From spaces without and with the validation pictures. Any `trials` set the threshold in their place."""
        fitter, task, layer = self.fitter, self.fitter.task, held_out.layer()
        checked = fitter.validate(layer, self.names, self.earlier)
        logits = checked.layer.predict(fitter.features(self.names, task.scored))[0]
        earlier = None if self.earlier is None else self.earlier[:, : logits.shape[1]]
        contrast = checked.layer.sharpness / layer.sharpness
        threshold, slope, refuses = (
            self._threshold(trials or [(held_out, task.scored)]) if task.rejects else _NO_REFUSAL
        )

        def finished(space: SpeciesSpace, factor: float) -> SpeciesSpace:
            space = replace(space, contrast=contrast * factor, unknown_below=threshold)
            for answer, features in self._counter.items():
                space = space.with_counter_examples(answer, space.points(features))
            return self.probes.added_to(space, slope, slope * _MOST_DISTURBANCE) if self.probes else space

        right: dict[int, bool] = {}
        for space, tried in trials:
            guesses = space.layer().predict(fitter.features(self.names, tried, 1)[:, 0])[0].argmax(axis=-1)
            right |= dict(zip(tried.tolist(), (guesses == task.labels[tried]).tolist(), strict=True))
        final = finished(final, sharpening(logits, task.labels[task.scored], earlier))
        return Deployed(replace(checked, layer=finished(held_out, 1).layer()), final.layer(), final, refuses, right)

    def _threshold(self, trials: Sequence[Trial]) -> tuple[float, float, float | None]:
        """The threshold, the cosine that a unit of disturbance is worth, and the share of other species refused."""
        fitter, parts = self.fitter, []
        for space, tried in trials:
            features = fitter.features(self.names, tried)
            left_out = left_out_similarities(space, features[:, 0], fitter.task.labels[tried])
            parts.append((space.layer().predict(features)[1], self._disturbance(features), left_out))
        known, disturbance, left_out = map(np.concatenate, zip(*parts, strict=True))
        rises, drops = disturbance[:, 1:] - disturbance[:, :1], known[:, :1] - known[:, 1:]
        slope = float(np.clip(np.sum(rises * drops) / (np.sum(rises**2) + 1e-3), 0, _STEEPEST))
        # The collection's own species are the harder test, since they were photographed alike.
        others = [left_out + slope * disturbance[:, 0]] if len(left_out) else []
        if len(banked := fitter.banked_leaves(self.names)):
            others.append(trials[0][0].layer().predict(banked)[1] + slope * self._disturbance(banked))
        threshold = unknown_threshold(known + slope * disturbance, others)
        return threshold, slope, share_refused(others[0], threshold) if others else None

    def _disturbance(self, features: Array) -> Array:
        if self.probes is None:
            return np.zeros(features.shape[:-1])
        return np.asarray(self.probes.disturbance_of(features).clip(0, _MOST_DISTURBANCE))

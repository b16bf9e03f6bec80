"""Fits the output layers that a rung is stored with: their temperature, their probes and their thresholds."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from leafid.learning.output_layer import OutputLayer
from leafid.learning.refusal import MOST_LEEWAY, eased, left_out_similarities, share_refused, unknown_threshold
from leafid.learning.space import SpeciesSpace
from leafid_trainer.learning.allowance import MOST_DISTURBANCE, disturbance_probe, species_leeway
from leafid_trainer.learning.calibration import sharpening
from leafid_trainer.learning.fitting import LayerFitter, Validation
from leafid_trainer.learning.probes import Probes
from leafid_trainer.networks.graph import Array

# The allowance is what a disturbance costs on average. On sheets it is measured well, so it is raised there.
_STEEPEST, _RAISED_ON_SHEETS, _MOST_ALLOWANCE = 1.5, 2.2, 0.3
_MOST_PROBED, _PROBED_COPIES = 800, 5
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


@dataclass(frozen=True)
class _Refusal:
    threshold: float | None = None
    leeway: Array | None = None
    allowance: Array | None = None
    most_allowance: float = 0.0
    refuses_others: float | None = None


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
    in_use: Array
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
        contrast = checked.layer.sharpness / layer.sharpness
        refusal = self._refusal(layer, trials or [(held_out, task.scored)]) if task.rejects else _Refusal()

        def finished(space: SpeciesSpace, factor: float) -> SpeciesSpace:
            space = replace(space, contrast=contrast * factor, unknown_below=refusal.threshold, leeway=refusal.leeway)
            for answer, features in self._counter.items():
                space = space.with_counter_examples(answer, space.points(features))
            return self.probes.added_to(space, refusal.allowance, refusal.most_allowance) if self.probes else space

        right: dict[int, bool] = {}
        for space, tried in trials:
            guesses = space.layer().predict(fitter.features(self.names, tried, 1)[:, 0])[0].argmax(axis=-1)
            right |= dict(zip(tried.tolist(), (guesses == task.labels[tried]).tolist(), strict=True))
        factor, mixed_sharpness = self._sharpenings(checked.layer)
        final = finished(replace(final, mixed_sharpness=mixed_sharpness), factor)
        checked = replace(checked, layer=finished(held_out, 1).layer())
        return Deployed(checked, final.layer(), final, refusal.refuses_others, right)

    def _sharpenings(self, layer: OutputLayer) -> tuple[float, float]:
        """For a calibrated layer's own scores, and for their mixture with the earlier ones."""
        task = self.fitter.task
        features, labels = self.fitter.features(self.names, task.scored), task.labels[task.scored]
        factor = sharpening(layer.predict(features)[0], labels)
        if self.earlier is None:
            return factor, 1.0
        sharper = replace(layer, sharpness=factor * layer.sharpness)
        return factor, sharpening(sharper.predict(features, self.earlier[:, : features.shape[1]])[0], labels)

    def _refusal(self, layer: OutputLayer, trials: Sequence[Trial]) -> _Refusal:
        """`layer` has learned the pictures in use."""
        fitter, labels, probe = self.fitter, self.fitter.task.labels, self._disturbance_probe(layer)

        def disturbance(features: Array) -> Array:
            found = np.zeros(features.shape[:-1]) if probe is None else features @ probe[:-1] + probe[-1]
            return np.asarray(found.clip(0, MOST_DISTURBANCE))

        seen = [fitter.features(self.names, tried) for _, tried in trials]

        def similarities(leeway: Array | None) -> Array:
            layers = (replace(space, leeway=leeway).layer() for space, _ in trials)
            return np.concatenate([each.predict(features)[1] for each, features in zip(layers, seen, strict=True)])

        cosines, disturbed = similarities(None), np.concatenate(list(map(disturbance, seen)))
        rises, drops = disturbed[:, 1:] - disturbed[:, :1], cosines[:, :1] - cosines[:, 1:]
        slope = float(np.clip(np.sum(rises * drops) / (np.sum(rises**2) + 1e-3), 0, _STEEPEST))
        on_sheets = float(np.isin(self.in_use, fitter.task.on_sheets).mean())
        slope, photos = slope * (1 + (_RAISED_ON_SHEETS - 1) * on_sheets), on_sheets < 0.5

        def allowance(amounts: Array | float) -> Array:
            return np.asarray(np.minimum(slope * amounts, _MOST_ALLOWANCE))

        # Among photos, a species' scatter says more about how often one leaf was shot than about the species.
        leeway = (
            None
            if photos or layer.rival_weights is not None
            else self._leeway(layer, unknown_threshold(cosines[:, :1]))
        )
        # The collection's own species are the harder test, since they were photographed alike.
        left_out = np.concatenate(
            [
                left_out_similarities(replace(space, leeway=leeway), features[:, 0], labels[tried])
                for (space, tried), features in zip(trials, seen, strict=True)
            ]
        )
        others = left_out + allowance(disturbed[: len(left_out), 0])
        if not len(others) and len(banked := fitter.banked_leaves(self.names)):
            others = replace(layer, leeway=leeway).predict(banked)[1] + allowance(disturbance(banked))
        threshold = eased(unknown_threshold(similarities(leeway) + allowance(disturbed), photos), others)
        refuses = share_refused(others, threshold, layer.species_count) if len(others) else None
        if told := list(fitter.task.told_by_background):
            leeway = np.zeros(layer.species_count, np.float32) if leeway is None else leeway
            leeway[told] = MOST_LEEWAY
        most = float(allowance(MOST_DISTURBANCE))
        return _Refusal(threshold, leeway, None if probe is None else slope * probe, most, refuses)

    def _leeway(self, layer: OutputLayer, threshold: float) -> Array:
        batches = self.fitter.source.features(self.names, self.in_use, 1)
        cosines = np.concatenate([layer.predict(features[:, 0])[1] for _, features in batches])
        return species_leeway(cosines, self.fitter.task.labels[self.in_use], layer.species_count, threshold)

    def _disturbance_probe(self, layer: OutputLayer) -> Array | None:
        if self.probes is None or self.probes.disturbance is None:
            return None
        source, clean = self.fitter.source, np.intersect1d(self.in_use, self.fitter.task.on_sheets)
        batches = source.features(
            self.names, clean[:: len(clean) // _MOST_PROBED + 1], min(source.copies, _PROBED_COPIES)
        )
        features = np.concatenate([each for _, each in batches]) if len(clean) else np.zeros(0)
        return disturbance_probe(self.probes.spread_out(self.probes.disturbance), layer, features)

"""Converts one rung: verify, repair, or refuse."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any

import numpy as np
from scipy.special import softmax

from leafid.graph.splice import joined
from leafid.inputs.frames import Pixels
from leafid.learning.output_layer import OutputLayer
from leafid.learning.space import SpeciesSpace
from leafid.model.file import ModelFile, Settings
from leafid_converters.graph.metadata import classifier_metadata
from leafid_converters.graph.parts import Parts
from leafid_converters.graph.simplify import on_smallest_crop, simplified
from leafid_converters.quantize.calibration import equalised, typical_crops
from leafid_converters.quantize.refit import refitter
from leafid_converters.verify.comparison import TOLERATED_LOSS, Comparison, ConvertedRung
from leafid_converters.verify.data import VerificationData
from leafid_trainer.networks.building import multiply_adds
from leafid_trainer.networks.graph import Array, rung_nodes
from leafid_trainer.runs.records import Rung
from leafid_trainer.runs.run import Run


class RungConverter:
    def __init__(
        self, run: Run, rung: Rung, space: SpeciesSpace | None, data: VerificationData, precision: str, fuse: bool
    ) -> None:
        self._run, self._rung, self._space, self._data, self._precision = run, rung, space, data, precision
        count = rung["branches"]
        self._branches = run.branches[:count]
        self._nodes, self._side = on_smallest_crop(rung_nodes(self._branches), run.cropping.side)
        self._parts = Parts.of(simplified(self._nodes, fuse), self._side)
        self._validation = data.validation.thinned_to(self._side)
        self._held_out, self._final = (
            OutputLayer.unpacked(f"{role}/{count}", run.arrays) for role in ("held-out", "final")
        )

    def convert(self, qat: bool) -> ConvertedRung:
        """The first attempt that loses no more than a point, or else the one that loses least."""
        if self._precision != "int8":
            return self._attempt(self._precision, self._parts, self._validation.pixels[:1])
        tried: list[ConvertedRung] = []
        for attempt in self._int8_attempts(tried, qat):
            tried.append(self._attempt(*attempt))
            if tried[-1].comparison.loss <= TOLERATED_LOSS:
                break
        return min(tried, key=lambda each: (each.refused, each.comparison.loss))

    def _int8_attempts(self, tried: list[ConvertedRung], qat: bool) -> Iterator[tuple[str, Parts, Pixels]]:
        training = self._data.training.thinned_to(self._side)
        calibration = training.calibration()
        parts = equalised(self._parts, calibration)
        if not qat:
            yield "refitted", parts, calibration
            yield "recalibrated", parts, typical_crops(parts.trunk, calibration)
        # Training takes long, so it waits for a loss that is not luck.
        if all(each.refused for each in tried):
            from leafid_converters.quantize.qat import train_aware

            features = training.features(self._branches)
            yield "QAT", train_aware(parts, self._held_out, training.pixels, features, calibration), calibration

    def _attempt(self, method: str, parts: Parts, calibration: Pixels) -> ConvertedRung:
        data, trunk = self._data, parts.export_trunk(self._precision, calibration)
        metadata = classifier_metadata(f"leafid, {len(self._branches)} branches")
        features = joined(trunk, parts.export_statistics(self._precision))
        refit: Callable[[Any], Any] = replace
        if self._precision == "int8":
            training = data.training.thinned_to(self._side)
            refit = refitter(training.features(self._branches), training.through(features))

        def check(layer: OutputLayer) -> tuple[bytes, Array, Comparison]:
            content = joined(features, refit(layer).graph(half=self._precision != "float32"), metadata)
            scores = self._validation.through(content)
            return (
                content,
                scores,
                data.compare(layer.predict(self._validation.features(self._branches))[0], scores),
            )

        # The final layer has learned the validation pictures, so a twin without them gives the figures.
        _, scores, comparison = check(self._held_out)
        content, _, own = check(self._final)
        spaces = {len(self._branches): refit(self._space).to_bytes()} if self._space else {}
        model = ModelFile(self._settings(comparison), content, self._run.cropping.locator, spaces=spaces)
        return ConvertedRung(
            model,
            method,
            own if own.surely_lost else comparison,
            self._like_the_file(scores),
            data.errors(scores),
        )

    def _like_the_file(self, twins: Array) -> Array:
        """The twin's scores at the file's temperature. The file has learned these pictures, and finds all familiar."""
        ours, theirs = (each.sharpness * np.linalg.norm(each.weights) for each in (self._final, self._held_out))
        logits = np.log(twins + 1e-30)
        logits -= logits[..., :-2].max(axis=-1, keepdims=True)
        logits[..., :-2] *= ours / theirs
        return self._data.by_picture(np.asarray(softmax(logits, axis=-1), np.float32))

    def _settings(self, comparison: Comparison) -> Settings:
        return Settings(
            species=tuple(self._run.species),
            architecture=self._run.options.architecture,
            branches=len(self._branches),
            input_side=self._side,
            precision=self._precision,
            parameters=self._rung["parameters"],
            multiply_adds=multiply_adds(self._nodes, self._side),
            validation_top1=float(comparison.after[:, 0].mean()),
            validation_pictures=len(comparison.after),
            unknown_below=self._final.unknown_below,
            no_leaf_below=self._final.no_leaf_below,
            crop_rule=self._run.cropping.rule,
            cross_validated_top1=self._rung["cross_validated_top1"],
            refuses_others=self._rung["refuses_others"],
        )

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
from leafid.model.runtime import Network
from leafid_converters.graph.metadata import classifier_metadata
from leafid_converters.graph.parts import Parts
from leafid_converters.graph.simplify import on_smallest_crop, simplified
from leafid_converters.quantize.calibration import equalised, typical_crops
from leafid_converters.quantize.refit import refitter
from leafid_converters.trunk import Trunk, is_start_of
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
        self._reusable: Trunk | None = None
        self._held_out, self._final = (
            OutputLayer.unpacked(f"{role}/{count}", run.arrays) for role in ("held-out", "final")
        )

    def convert(self, qat: bool, larger: "RungConverter | None" = None) -> ConvertedRung:
        """The first attempt that loses no more than a point, or else the one that loses least."""
        tried: list[tuple[ConvertedRung, Trunk]] = []
        for trunk in self._trunks(tried, qat, larger):
            tried.append((self._attempt(trunk), trunk))
            if tried[-1][0].comparison.loss <= TOLERATED_LOSS:
                break
        converted, trunk = min(tried, key=lambda each: (each[0].refused, each[0].comparison.loss))
        # What is trained for one rung's output layer may not serve another's.
        self._reusable = None if converted.refused or trunk.method == "QAT" else trunk
        return converted

    def _trunks(
        self, tried: list[tuple[ConvertedRung, Trunk]], qat: bool, larger: "RungConverter | None"
    ) -> Iterator[Trunk]:
        def exported(method: str, parts: Parts, calibration: Pixels) -> Trunk:
            return Trunk.exported(method, parts, self._precision, calibration, self._data)

        if larger and larger._reusable and is_start_of(self._parts, larger._parts):
            yield larger._reusable.cut_to(self._parts, self._precision, len(self._final.projection))
        if self._precision != "int8":
            yield exported(self._precision, self._parts, self._validation.pixels[:1])
            return
        training = self._data.training.thinned_to(self._side)
        calibration = training.calibration()
        parts = equalised(self._parts, calibration)
        if not qat:
            if not tried:
                yield exported("refitted", parts, calibration)
            yield exported("recalibrated", parts, typical_crops(parts.trunk, calibration))
        # Training takes long, so it waits for a loss that is not luck.
        if all(each.refused for each, _ in tried):
            from leafid_converters.quantize.qat import train_aware

            features = training.features(self._branches)
            yield exported(
                "QAT", train_aware(parts, self._held_out, training.pixels, features, calibration), calibration
            )

    def _attempt(self, trunk: Trunk) -> ConvertedRung:
        data, count, floats = self._data, len(self._branches), self._validation.features(self._branches)
        refit: Callable[[Any], Any] = replace
        if trunk.training is not None:
            refit = refitter(data.training.features(self._branches), trunk.training)
        twin, final = (refit(each).graph(half=self._precision != "float32") for each in (self._held_out, self._final))
        content = joined(trunk.to_features, final, classifier_metadata(f"leafid, {count} branches"))
        own = data.compare(self._final.probabilities(floats), self._validation.through(content))
        # The final layer has learned the validation pictures, so a twin without them gives the figures.
        scores = np.stack(list(map(Network(twin), trunk.validation)))
        comparison = data.compare(self._held_out.probabilities(floats), scores)
        spaces = {count: refit(self._space).to_bytes()} if self._space else {}
        model = ModelFile(self._settings(comparison), content, self._run.cropping.locator, spaces=spaces)
        verdict = own if own.surely_lost else comparison
        return ConvertedRung(model, trunk.method, verdict, self._like_the_file(scores), data.errors(scores))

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

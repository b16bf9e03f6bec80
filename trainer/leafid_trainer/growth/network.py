"""The network that Algorithms 1 and 2 work on: frozen branches, the newest branch, and an output layer."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.special import softmax

from leafid_trainer.architectures.base import Architecture
from leafid_trainer.augment.examples import VALIDATION_COPIES
from leafid_trainer.learning.backprop import Backprop
from leafid_trainer.learning.discriminant import Discriminants
from leafid_trainer.learning.feature_cache import FeatureCache
from leafid_trainer.learning.output_layer import OutputLayer, squared_errors
from leafid_trainer.networks.building import multiply_adds
from leafid_trainer.networks.graph import Array, Branch, all_nodes

# Whatever its size, a branch costs about this many multiply-adds' time in calls and pooling.
_BRANCH_OVERHEAD = 2_000_000


@dataclass(frozen=True)
class Task:
    """What all the networks of one run share."""

    architecture: Architecture
    labels: Array
    plants: Array
    """A number for each picture's group; -1 where it has none."""
    judged: Array
    """The validation pictures that decisions rest on."""
    seed: int
    rejects: bool


class FeatureExtractor:
    """The features of trained branches, and output layers on them."""

    def __init__(self, task: Task, maps: FeatureCache, branches: Sequence[Branch]) -> None:
        self._task, self.names = task, [branch.output for branch in branches]
        nodes = all_nodes(branches)
        for branch in branches if task.architecture.recipe else ():
            # Maps are rounded where they are held, so a resumed run must hold the same ones as an unbroken run.
            maps = maps.with_outputs(nodes, branch.sources).with_outputs(nodes, [branch.output])
        self.maps = maps.with_outputs(nodes, self.names)

    @cached_property
    def discriminants(self) -> Discriminants:
        return Discriminants(
            self.maps, self.names, self._task.labels, self._task.plants, self._task.architecture.prototypes
        )

    def guesses(self, layer: OutputLayer, names: Sequence[str], pictures: Array) -> Array:
        """The best species for the judged copies of each picture."""
        batches = self.maps.features(names, pictures, VALIDATION_COPIES)
        return np.concatenate([layer.predict(features)[0].argmax(axis=-1) for _, features in batches])

    def validation_features(self, names: Sequence[str]) -> Array:
        return np.concatenate([part for _, part in self.maps.features(names, self._task.judged, VALIDATION_COPIES)])

    def validate(self, layer: OutputLayer, names: Sequence[str]) -> "Validation":
        """Calibrate a layer on the validation pictures, and score it there."""
        features, labels = self.validation_features(names), self._task.labels[self._task.judged]
        layer = layer.calibrated(features, labels, self._task.rejects)
        scores = softmax(layer.predict(features)[0], axis=-1)
        return Validation(
            layer, float(squared_errors(scores, labels).mean()), float(np.mean(scores[:, 0].argmax(1) == labels))
        )


@dataclass(frozen=True)
class Validation:
    layer: OutputLayer
    error: float
    top1: float


class GrowingNetwork:
    """`fresh` branches are in training, unless they came with their weights."""

    def __init__(
        self,
        task: Task,
        reader: FeatureExtractor,
        frozen: Sequence[Branch],
        fresh: Sequence[Branch],
        dense: OutputLayer | None = None,
    ) -> None:
        """`reader` holds at least the frozen branches; `dense` is their trained output layer, if any."""
        self._task, self._start, self.frozen, self.fresh = task, reader, list(frozen), list(fresh)
        self.errors: list[float] = []
        self.pictures = np.zeros(0, int)
        self.backprop: Backprop | None = None
        recipe = task.architecture.recipe
        if recipe and fresh:
            self.backprop = Backprop(frozen, fresh, reader.maps, task.labels, recipe, task.seed)
            if dense:
                self.backprop.continue_from(dense, int(np.prod(reader.maps.shape(frozen[0].output)[:2])))
        self._outcome: Outcome | None = None

    @property
    def branch_count(self) -> int:
        return len(self.frozen) + len(self.fresh)

    @property
    def cost(self) -> float:
        side = self._task.architecture.input_side
        before, after = (multiply_adds(all_nodes(branches), side) for branches in (self.frozen, self.outcome.branches))
        return after - before + _BRANCH_OVERHEAD

    def train(self, pictures: Array) -> None:
        if self.backprop or not np.array_equal(pictures, self.pictures):
            self.pictures, self._outcome = pictures, None
        if self.backprop:
            self.errors.append(
                self.backprop.step(pictures, self._task.judged, self.errors, self._task.architecture.rule.max_steps)
            )
        else:
            # A closed form converges in one step; the second finds nothing to do.
            self.errors.append(self.validation_error())

    @property
    def outcome(self) -> "Outcome":
        """The network as it stands."""
        if self._outcome is None:
            fresh, dense = self.backprop.result() if self.backprop else (self.fresh, None)
            branches, recipe = [*self.frozen, *fresh], self._task.architecture.recipe
            reader = FeatureExtractor(self._task, self.backprop.maps, branches) if self.backprop else self._start
            names = [branch.output for branch in branches]
            layer = dense if dense and recipe and not recipe.refit else reader.discriminants.fit(names, self.pictures)
            self._outcome = Outcome(branches, reader, dense, reader.validate(layer, names))
        return self._outcome

    def validation_error(self) -> float:
        return self.outcome.validation.error

    def mistakes(self, pictures: Array) -> Array:
        now = self.outcome
        guesses = now.reader.guesses(now.validation.layer, [branch.output for branch in now.branches], pictures)
        return np.asarray(np.mean(guesses != self._task.labels[pictures, None], axis=1))

    def candidates(self) -> list["GrowingNetwork"]:
        now = self.outcome
        candidates = self._task.architecture.next_branches(now.branches)
        return [GrowingNetwork(self._task, now.reader, now.branches, [branch], now.dense) for branch in candidates]


@dataclass(frozen=True)
class Outcome:
    branches: list[Branch]
    reader: FeatureExtractor
    dense: OutputLayer | None
    """The output layer as back-propagation left it."""
    validation: Validation

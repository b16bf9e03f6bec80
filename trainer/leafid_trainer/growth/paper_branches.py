"""Trains the next branches of the papers' networks, from their initial weights."""

from collections.abc import Mapping, Sequence

import numpy as np

from leafid.learning.output_layer import OutputLayer
from leafid.messages import percent, say
from leafid_trainer.architectures.base import Architecture
from leafid_trainer.growth.network import Trained
from leafid_trainer.learning.backprop import Backprop
from leafid_trainer.learning.feature_cache import FeatureCache
from leafid_trainer.learning.fitting import LayerFitter
from leafid_trainer.learning.task import Task
from leafid_trainer.networks.graph import Array, Branch, all_nodes, outputs


def as_trained(
    architecture: Architecture,
    task: Task,
    cache: FeatureCache,
    frozen: Sequence[Branch],
    fresh: Sequence[Branch],
    dense: OutputLayer | None = None,
) -> Trained:
    """Branches that have their weights, with a cache of their maps."""
    nodes = all_nodes([*frozen, *fresh])
    for branch in fresh:
        cache = cache.with_outputs(nodes, branch.sources).with_outputs(nodes, [branch.output])
    return Trained(fresh, cache, LayerFitter(task, cache, outputs([*frozen, *fresh]), architecture.discriminant), dense)


class BackpropBranches:
    """They train until they stall, and again each time that PSLM adds pictures."""

    def __init__(
        self,
        architecture: Architecture,
        task: Task,
        cache: FeatureCache,
        frozen: Sequence[Branch],
        fresh: Sequence[Branch],
        teacher_targets: Array | None,
        dense: OutputLayer | None = None,
    ) -> None:
        """`dense` is the trained output layer of the frozen branches, if any."""
        assert architecture.backprop and architecture.convergence  # noqa: PT018
        self._architecture, self._task, self.convergence = architecture, task, architecture.convergence
        self._early_stopping = architecture.backprop.early_stopping
        self._backprop = Backprop(frozen, fresh, cache, task, architecture.backprop, teacher_targets)
        self.curve: list[dict[str, float]] = []
        if dense:
            self._backprop.continue_from(dense, int(np.prod(cache.shape(frozen[0].output)[:2])))

    def step(self, pictures: Array, errors: Sequence[float]) -> float:
        error = self._backprop.step(pictures, errors, self.convergence.max_steps, self.curve)
        if self._early_stopping:
            say(f"  step {len(self.curve)}: validation {percent(self.curve[-1]['validation_accuracy'])}")
        return error

    def state(self) -> dict[str, Array]:
        return self._backprop.state()

    def restore(self, state: Mapping[str, Array], pictures: Array) -> None:
        self._backprop.restore(state)

    def result(self, frozen: Sequence[Branch]) -> Trained:
        return as_trained(self._architecture, self._task, self._backprop.cache, frozen, *self._backprop.result())

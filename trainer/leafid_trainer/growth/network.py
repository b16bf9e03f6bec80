"""The network that Algorithms 1 and 2 work on: frozen branches, the newest branch, and an output layer."""

import hashlib
import json
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Protocol

import numpy as np

from leafid.learning.output_layer import OutputLayer
from leafid_trainer.architectures.base import Architecture
from leafid_trainer.learning.feature_cache import FeatureCache
from leafid_trainer.learning.fitting import LayerFitter, Validation
from leafid_trainer.networks.building import multiply_adds
from leafid_trainer.networks.graph import Array, Branch, outputs, rung_nodes
from leafid_trainer.options import ConvergenceConfig
from leafid_trainer.runs.checkpoints import Checkpoints

# Whatever its size, a branch costs about this many multiply-adds' time in calls and pooling.
_BRANCH_OVERHEAD = 2_000_000


@dataclass(frozen=True)
class Trained:
    """New branches as they stand."""

    branches: Sequence[Branch]
    cache: FeatureCache
    fitter: LayerFitter
    """It serves these branches and all before them."""
    dense: OutputLayer | None = None
    """The output layer as back-propagation left it."""


class BranchTrainer(Protocol):
    """How new branches get their weights."""

    curve: list[dict[str, float]]

    @property
    def convergence(self) -> ConvergenceConfig | None: ...

    def step(self, pictures: Array, errors: Sequence[float]) -> float:
        """Train for one step more than `errors` has, and give the error that decides convergence."""

    def state(self) -> dict[str, Array]:
        """All that the next step depends on, besides `curve`."""

    def restore(self, state: Mapping[str, Array], pictures: Array) -> None: ...

    def result(self, frozen: Sequence[Branch]) -> Trained: ...


Offered = tuple[Sequence[Branch], BranchTrainer | Trained]
"""New branches, with their trainer or as they came."""


@dataclass(frozen=True)
class Outcome:
    """A whole network as it stands."""

    branches: list[Branch]
    trained: Trained
    validation: Validation


@dataclass(frozen=True)
class Growth:
    """What the networks of one stretch of growth share."""

    architecture: Architecture
    checkpoints: Checkpoints
    offer: Callable[[Outcome], Sequence[Offered]]
    """What may follow a network."""
    pseudo_labelled: Array
    """Pictures that output layers learn from besides those in use."""

    def after(self, outcome: Outcome) -> list["GrowingNetwork"]:
        return [GrowingNetwork(self, outcome.branches, *offered) for offered in self.offer(outcome)]


class GrowingNetwork:
    """Each step of training is checkpointed, and a resumed run takes it up from there."""

    def __init__(
        self, growth: Growth, frozen: Sequence[Branch], fresh: Sequence[Branch], source: BranchTrainer | Trained
    ) -> None:
        self._growth, self._frozen, self._fresh, self._source = growth, frozen, fresh, source
        self._trainer = None if isinstance(source, Trained) else source
        self.errors: list[float] = []
        self.pictures = np.zeros(0, int)
        self._outcome: Outcome | None = None

    @property
    def branch_count(self) -> int:
        return len(self._frozen) + len(self._fresh)

    @property
    def cost(self) -> float:
        side = self._growth.architecture.input_side
        before, after = (multiply_adds(rung_nodes(each), side) for each in (self._frozen, self.outcome.branches))
        return max(0, after - before) + _BRANCH_OVERHEAD

    @property
    def convergence(self) -> ConvergenceConfig | None:
        return self._trainer.convergence if self._trainer else None

    @property
    def curve(self) -> list[dict[str, float]]:
        return self._trainer.curve if self._trainer else []

    def _checkpoint_key(self) -> object:
        return [branch.name for branch in self._fresh], hashlib.sha256(self.pictures.tobytes()).hexdigest()

    def use(self, pictures: Array) -> None:
        if np.array_equal(pictures, self.pictures):
            return
        self.pictures, self.errors, self._outcome = pictures, [], None
        if self._trainer and self.convergence and (saved := self._growth.checkpoints.load(self._checkpoint_key())):
            self.errors, self._trainer.curve = json.loads(saved["record"].tobytes())
            self._trainer.restore(saved, pictures)

    def train(self) -> None:
        assert self._trainer, "only a network with a trainer has limits of convergence"
        self.errors.append(self._trainer.step(self.pictures, self.errors))
        self._outcome = None
        record = np.frombuffer(json.dumps([self.errors, self.curve]).encode(), np.uint8)
        self._growth.checkpoints.save(self._checkpoint_key(), self._trainer.state() | {"record": record})

    @property
    def outcome(self) -> Outcome:
        if self._outcome is None:
            trained = self._source if isinstance(self._source, Trained) else self._source.result(self._frozen)
            branches = [*self._frozen, *trained.branches]
            names, pictures = outputs(branches), np.union1d(self.pictures, self._growth.pseudo_labelled)
            layer = (None if self._growth.architecture.refits else trained.dense) or trained.fitter.fit(names, pictures)
            self._outcome = Outcome(branches, trained, trained.fitter.validate(layer, names))
        return self._outcome

    def validation_error(self) -> float:
        return self.outcome.validation.error

    def mistakes(self, pictures: Array) -> Array:
        now = self.outcome
        return now.trained.fitter.mistakes(now.validation.layer, outputs(now.branches), pictures)

    def candidates(self) -> list["GrowingNetwork"]:
        return self._growth.after(self.outcome)

"""Algorithm 1 (growth) and Algorithm 2 (progressive sample learning) of Zhao, Xie, Cheung and Wu."""

from collections.abc import Sequence
from typing import Protocol, Self, TypeVar

import numpy as np

from leafid_trainer.growth.samples import Samples
from leafid_trainer.networks.graph import Array
from leafid_trainer.options import GrowthConfig

# On a small validation set, one branch that gains nothing is often bad luck.
_IDLE_ROUNDS = 2


class Network(Protocol):
    """A network whose newest branch is in training. All earlier ones are frozen."""

    @property
    def branch_count(self) -> int: ...

    @property
    def cost(self) -> float:
        """The work that the newest branch adds to each frame."""

    errors: list[float]
    """The error after each step of training since the samples last changed."""

    def train(self, pictures: Array) -> None:
        """Take one step of training, and add to `errors`."""

    def validation_error(self) -> float:
        """E: half the squared error of a validation picture's scores, on average."""

    def mistakes(self, pictures: Array) -> Array:
        """For each picture, the share of its crops that are misnamed."""

    def candidates(self) -> Sequence[Self]:
        """This network frozen, with each of the branches that could come next."""


Grown = TypeVar("Grown", bound=Network)
Reported = TypeVar("Reported", bound=Network, contravariant=True)


class Journal(Protocol[Reported]):
    """Where growth leaves its results."""

    @property
    def errors(self) -> list[float]:
        """E of each rung so far."""

    def stepped(self, network: Reported) -> None:
        """A step of training is done, and may be checkpointed."""

    def add_rung(self, network: Reported, pslm_stop: str) -> None: ...

    def drop_rungs(self, count: int) -> None: ...


def grow(network: Grown, samples: Samples, rule: GrowthConfig, journal: Journal[Grown]) -> str:
    """Algorithm 1. It returns why growth stopped."""
    while True:
        journal.add_rung(network, learn_progressively(network, samples, rule, journal))
        error, count = network.validation_error(), network.branch_count
        if error <= rule.error_target and count >= rule.min_branches:
            return f"the validation error, {error:.4f}, meets the target of {rule.error_target:g}"
        if _stalled(journal.errors, _IDLE_ROUNDS, rule.least_gain) and count - _IDLE_ROUNDS >= rule.min_branches:
            journal.drop_rungs(_IDLE_ROUNDS)
            return f"the last {_IDLE_ROUNDS} branches did not lower the validation error, and were dropped"
        if count >= rule.max_branches:
            return f"the limit of {rule.max_branches} branches is reached"
        if not (candidates := network.candidates()):
            return "the architecture has no further branch"
        network = _best_for_its_cost(candidates, error, samples, rule)


def learn_progressively(network: Grown, samples: Samples, rule: GrowthConfig, journal: Journal[Grown]) -> str:
    """Algorithm 2. It returns why it stopped, which it must: each round uses up some of the reserve."""
    while True:
        converge(network, samples.in_use, rule, journal)
        if not len(reserve := samples.reserve):
            return "every picture is in use"
        if network.validation_error() <= rule.error_target:
            return "the error target is met"
        mistakes = network.mistakes(reserve)
        failing = np.flatnonzero(samples.class_errors(reserve, mistakes) > rule.class_error)
        if not len(failing):
            return f"no species with unused pictures is misnamed more than {rule.class_error:.0%} of the time"
        for species in failing.tolist():
            samples.add(species, reserve, mistakes)
        network.errors.clear()


def converge(network: Grown, pictures: Array, rule: GrowthConfig, journal: Journal[Grown] | None = None) -> None:
    """Train while the convergence speed s exceeds s0."""
    while len(network.errors) < rule.max_steps and not _stalled(network.errors, rule.patience, rule.stall_speed):
        network.train(pictures)
        if journal:
            journal.stepped(network)


def _stalled(errors: Sequence[float], patience: int, speed: float | None) -> bool:
    """Whether the last `patience` errors lowered the least one before them by no more than the share `speed`."""
    before, recent = errors[:-patience], errors[-patience:]
    return speed is not None and bool(before) and min(before) - min(recent) <= speed * min(before)


def _best_for_its_cost(candidates: Sequence[Grown], error: float, samples: Samples, rule: GrowthConfig) -> Grown:
    def merit(candidate: Grown) -> tuple[float, float]:
        converge(candidate, samples.in_use, rule)
        return max(0, error - candidate.validation_error()) / candidate.cost, -candidate.cost

    return candidates[0] if len(candidates) == 1 else max(candidates, key=merit)

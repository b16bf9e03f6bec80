"""Algorithm 1 (growth) and Algorithm 2 (progressive sample learning) of Zhao, Xie, Cheung and Wu."""

from collections.abc import Sequence
from typing import Protocol, Self, TypeVar

import numpy as np

from leafid_trainer.growth.samples import Samples
from leafid_trainer.networks.graph import Array
from leafid_trainer.options import ConvergenceConfig, GrowthConfig


class Network(Protocol):
    """A network whose newest branch is in training. All earlier ones are frozen."""

    errors: list[float]
    """The error after each step of training since the pictures last changed."""

    @property
    def branch_count(self) -> int: ...

    @property
    def cost(self) -> float:
        """The work that the newest branch adds to each frame."""

    @property
    def convergence(self) -> ConvergenceConfig | None:
        """None where no branch is left to train, and the output layer is solved in closed form."""

    def use(self, pictures: Array) -> None:
        """Learn from these pictures from now on."""

    def train(self) -> None:
        """Take one step of training, and add to `errors`."""

    def validation_error(self) -> float:
        """E: half the squared error of a validation picture's scores, on average."""

    def mistakes(self, pictures: Array) -> Array:
        """For each picture, the share of its crops that are misnamed."""

    def candidates(self) -> Sequence[Self]:
        """This network frozen, with each of the branches that could come next."""


Grown = TypeVar("Grown", bound=Network)
Recorded = TypeVar("Recorded", bound=Network, contravariant=True)


class History(Protocol[Recorded]):
    """Where growth leaves its rungs."""

    @property
    def errors(self) -> list[float]:
        """E of each rung so far."""

    def add(self, network: Recorded, pslm_stop: str) -> None: ...

    def drop(self, count: int) -> None: ...


def grow(
    candidates: Sequence[Grown], samples: Samples, config: GrowthConfig, history: History[Grown], idle_rounds: int = 2
) -> str:
    """Algorithm 1. It returns why growth stopped.

    On a small validation set, one branch that gains nothing is often bad luck, so it takes `idle_rounds` of them.
    """
    while candidates:
        network = _best_for_its_cost(candidates, samples, history.errors, config.least_gain)
        history.add(network, learn_progressively(network, samples, config))
        error, count = network.validation_error(), network.branch_count
        if error <= config.error_target and count >= config.min_branches:
            return f"the validation error, {error:.4f}, meets the target of {config.error_target:g}"
        if _stalled(history.errors, idle_rounds, config.least_gain) and count - idle_rounds >= config.min_branches:
            history.drop(idle_rounds)
            return f"the last {idle_rounds} branch(es) did not lower the validation error, and were dropped"
        if count >= config.max_branches:
            return f"the limit of {config.max_branches} branches is reached"
        candidates = network.candidates()
    return "the architecture has no further branch"


def learn_progressively(network: Network, samples: Samples, config: GrowthConfig) -> str:
    """Algorithm 2. It returns why it stopped, which it must: each round uses up some of the reserve."""
    while True:
        converge(network, samples.in_use)
        if not len(reserve := samples.reserve):
            return "every picture is in use"
        if network.validation_error() <= config.error_target:
            return "the error target is met"
        mistakes = network.mistakes(reserve)
        failing = np.flatnonzero(samples.class_errors(reserve, mistakes) > config.class_error)
        if not len(failing):
            return f"in no species are more than {config.class_error:.0%} of the unused pictures misnamed"
        for species in failing.tolist():
            samples.add(species, reserve, mistakes)


def converge(network: Network, pictures: Array) -> None:
    """Train while the convergence speed s exceeds s0."""
    network.use(pictures)
    while (limits := network.convergence) and len(network.errors) < limits.max_steps:
        if _stalled(network.errors, limits.patience, limits.stall_speed):
            return
        network.train()


def _stalled(errors: Sequence[float], patience: int, speed: float | None) -> bool:
    """Whether the last `patience` errors lowered the least one before them by no more than the share `speed`."""
    before, recent = errors[:-patience], errors[-patience:]
    return speed is not None and bool(before) and min(before) - min(recent) <= speed * min(before)


def _best_for_its_cost(
    candidates: Sequence[Grown], samples: Samples, errors: Sequence[float], least_gain: float | None
) -> Grown:
    """One that gains too little to be kept comes last, however cheap it is."""

    def merit(candidate: Grown) -> tuple[bool, float, float]:
        converge(candidate, samples.in_use)
        error, cost = candidate.validation_error(), candidate.cost
        return not _stalled([errors[-1], error], 1, least_gain), max(0, errors[-1] - error) / cost, -cost

    return candidates[0] if len(candidates) == 1 else max(candidates, key=merit)

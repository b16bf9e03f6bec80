"""Algorithm 1 (growth) and Algorithm 2 (progressive sample learning) of Zhao, Xie, Cheung and Wu."""

from collections.abc import Sequence
from typing import Protocol, Self, TypeVar

import numpy as np

from leafid_trainer.graph import Array
from leafid_trainer.options import Rule
from leafid_trainer.samples import Samples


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

    def sprouts(self) -> Sequence[Self]:
        """This network frozen, with each of the branches that could come next."""


Grown = TypeVar("Grown", bound=Network)
Reported = TypeVar("Reported", bound=Network, contravariant=True)


class Journal(Protocol[Reported]):
    """Where growth leaves its results."""

    @property
    def last_error(self) -> float | None:
        """E of the last rung."""

    def stepped(self, network: Reported) -> None:
        """A step of training is done, and may be checkpointed."""

    def add_rung(self, network: Reported, pslm_stop: str) -> None: ...


def grow(network: Grown, samples: Samples, rule: Rule, journal: Journal[Grown]) -> str:
    """Algorithm 1. It returns why growth stopped."""
    while True:
        pslm_stop = learn_progressively(network, samples, rule, journal)
        error, forced = network.validation_error(), network.branch_count <= rule.min_branches
        if not forced and _gains_too_little(journal.last_error, error, rule):
            return f"no further branch lowers the validation error by {rule.least_gain:.1%}"
        journal.add_rung(network, pslm_stop)
        if error <= rule.error_target and network.branch_count >= rule.min_branches:
            return f"the validation error, {error:.4f}, meets the target of {rule.error_target:g}"
        if network.branch_count >= rule.max_branches:
            return f"the limit of {rule.max_branches} branches is reached"
        candidates = network.sprouts()
        if not candidates:
            return "the architecture has no further branch"
        network = _best_for_its_cost(candidates, error, samples, rule)


def learn_progressively(network: Grown, samples: Samples, rule: Rule, journal: Journal[Grown]) -> str:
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


def converge(network: Grown, pictures: Array, rule: Rule, journal: Journal[Grown] | None = None) -> None:
    """Train while the convergence speed s exceeds s0."""
    while len(network.errors) < rule.max_steps and not _stalled(network.errors, rule):
        network.train(pictures)
        if journal:
            journal.stepped(network)


def _stalled(errors: Sequence[float], rule: Rule) -> bool:
    """s is the share by which the last `patience` steps lowered the least error so far."""
    before, recent = errors[: -rule.patience], errors[-rule.patience :]
    return bool(before) and min(before) - min(recent) <= rule.stall_speed * min(before)


def _gains_too_little(before: float | None, after: float, rule: Rule) -> bool:
    return before is not None and rule.least_gain is not None and before - after <= rule.least_gain * before


def _best_for_its_cost(candidates: Sequence[Grown], error: float, samples: Samples, rule: Rule) -> Grown:
    def merit(candidate: Network) -> tuple[bool, float]:
        converge(candidate, samples.in_use, rule)
        after = candidate.validation_error()
        return not _gains_too_little(error, after, rule), (error - after) / candidate.cost

    return candidates[0] if len(candidates) == 1 else max(candidates, key=merit)

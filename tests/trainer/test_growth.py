"""Algorithms 1 and 2 on a scripted network."""

from types import SimpleNamespace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from leafid_trainer.growth.algorithms import converge, grow, learn_progressively
from leafid_trainer.growth.samples import Samples
from leafid_trainer.options import ConvergenceConfig, GrowthConfig

LABELS = np.repeat([0, 1, 2], 30)


class Scripted:
    def __init__(self, error, following=(), cost=1, count=1, wrong=lambda pictures: np.zeros(len(pictures))):
        self.error, self.following, self.cost, self.branch_count, self.mistakes = error, following, cost, count, wrong
        self.convergence = None

    def use(self, pictures):
        pass

    def validation_error(self):
        return self.error

    def candidates(self):
        for candidate in self.following:
            candidate.branch_count = self.branch_count + 1
        return self.following


class Notes:
    def __init__(self):
        self.errors = []

    def add(self, network, pslm_stop):
        self.errors.append(network.error)

    def drop(self, count):
        del self.errors[-count:]


def first_samples():
    return Samples.starting_with(5, LABELS, np.ones(90, bool), ["plant"] * 90, seed=0)


def chain(*errors):
    return Scripted(errors[0], [chain(*errors[1:])] if errors[1:] else [])


@pytest.mark.parametrize(
    ("errors", "rule", "rungs", "reason"),
    [
        ((0.5, 0.1, 0.05), GrowthConfig(), 2, "meets the target"),
        ((0.5, 0.1, 0.1, 0.1), GrowthConfig(min_branches=3, least_gain=0.01), 3, "meets the target"),
        ((0.5, 0.4, 0.3), GrowthConfig(max_branches=2), 2, "limit of 2"),
        ((0.5, 0.4, 0.41, 0.399, 0.1), GrowthConfig(least_gain=0.01), 2, "were dropped"),
        ((0.5, 0.4, 0.41, 0.1), GrowthConfig(least_gain=0.01), 4, "meets the target"),
        ((0.5, 0.6), GrowthConfig(), 2, "has no further branch"),
    ],
)
def test_growth_ends_and_says_why(errors, rule, rungs, reason):
    notes = Notes()
    assert reason in grow([chain(*errors)], first_samples(), rule, notes)
    assert notes.errors == list(errors[:rungs])


def test_the_candidate_with_the_best_gain_for_its_cost_is_kept():
    candidates, notes = [Scripted(0.3, cost=10), Scripted(0.4, cost=2), Scripted(0.49, cost=1)], Notes()
    grow([Scripted(0.5, candidates)], first_samples(), GrowthConfig(least_gain=0.01), notes)
    assert notes.errors == [0.5, 0.4]


def test_a_cheap_candidate_that_would_be_dropped_does_not_bar_a_good_one():
    candidates, notes = [Scripted(0.49, cost=1), Scripted(0.4, cost=100)], Notes()
    grow([Scripted(0.5, candidates)], first_samples(), GrowthConfig(least_gain=0.05), notes)
    assert notes.errors == [0.5, 0.4]


@pytest.mark.parametrize(
    ("rule", "steps"),
    [
        (ConvergenceConfig(stall_speed=0.05), 3),
        (ConvergenceConfig(stall_speed=0, patience=7), 11),
        (ConvergenceConfig(stall_speed=0, patience=7, max_steps=5), 5),
    ],
)
def test_training_goes_on_until_it_stalls(rule, steps):
    script, network = iter([1, 0.5, 0.49, 0.48] + [0.6] * 20), SimpleNamespace(errors=[], convergence=rule, use=len)
    network.train = lambda: network.errors.append(next(script))
    converge(network, LABELS)
    assert len(network.errors) == steps


def test_pslm_adds_pictures_only_to_failing_species_and_the_misnamed_first():
    samples = first_samples()
    misnamed = np.concatenate([samples.reserve[:3], samples.reserve[30:42]])
    network = Scripted(0.5, wrong=lambda pictures: np.isin(pictures, misnamed).astype(float))
    before = samples.used.copy()
    assert "no species" in learn_progressively(network, samples, GrowthConfig())
    added = np.flatnonzero(samples.used & ~before)
    assert set(LABELS[added]) == {1}
    assert set(added) <= set(misnamed)


@given(st.floats(0, 1), st.integers(0, 99))
def test_pslm_ends_whatever_the_mistakes(epsilon, seed):
    samples, mistakes = first_samples(), np.random.default_rng(seed).random(90)
    learn_progressively(Scripted(0.9, wrong=mistakes.__getitem__), samples, GrowthConfig(class_error=epsilon))
    assert (samples.class_errors(samples.reserve, mistakes[samples.reserve]) <= epsilon).all()


def test_the_first_pictures_come_from_every_plant():
    groups = ["big"] * 27 + ["b", "c", "d"]
    samples = Samples.starting_with(4, np.zeros(30, int), np.ones(30, bool), groups, seed=0)
    assert sorted(groups[index] for index in samples.in_use) == ["b", "big", "c", "d"]

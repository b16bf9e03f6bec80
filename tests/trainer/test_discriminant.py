from types import SimpleNamespace

import numpy as np
import pytest

from leafid.learning.output_layer import OutputLayer
from leafid_trainer.learning.fitting import LayerFitter
from leafid_trainer.learning.task import Task
from leafid_trainer.options import DiscriminantConfig


def discriminants(points, labels, prototypes, **config):
    features = (points[:, None] + np.random.default_rng(0).normal(0, 0.3, (len(points), 3, points.shape[1]))).astype(
        np.float32
    )
    maps = SimpleNamespace(
        copies=3,
        shape=lambda _: (1, 1, points.shape[1]),
        features=lambda _, some, copies: [(some, features[some])][: len(some)],
    )
    task = Task(labels, np.full(len(labels), -1), labels[:0], seed=0, rejects=False)
    return LayerFitter(task, maps, ["map"], DiscriminantConfig(prototypes, **config))


def two_looks():
    """Species 0 has two looks, on either side of species 1."""
    points = np.repeat([[-9, 0], [9, 0], [0, 1], [0, 30]], 10, axis=0).astype(np.float32)
    return points, np.repeat([0, 0, 1, 2], 10)


@pytest.mark.parametrize(("prototypes", "all_right"), [(1, False), (4, True)])
def test_prototypes_tell_a_species_with_two_looks_from_the_one_between(prototypes, all_right):
    points, labels = two_looks()
    points[20:30, 1] = 0
    layer = discriminants(points, labels, prototypes).fit(["map"], np.arange(40))
    stored = OutputLayer.unpacked("layer", layer.packed("layer"))
    assert stored.species_count == 3
    assert np.array_equal(stored.predict(points)[0].argmax(axis=1), labels) == all_right


def test_a_layer_depends_on_its_pictures_alone_even_with_fewer_than_prototypes():
    points, labels = two_looks()
    reused, few = discriminants(points, labels, 4), np.array([30, 21, 0, 20, 11])
    reused.fit(["map"], np.arange(40))
    again, fresh = reused.fit(["map"], few), discriminants(points, labels, 4).fit(["map"], np.sort(few))
    assert np.array_equal(again.weights, fresh.weights)
    assert np.isfinite(fresh.predict(points)[0]).all()


def test_equal_lengths_give_a_species_with_one_picture_its_chance():
    random = np.random.default_rng(0)
    means, labels = random.normal(0, 0.65, (12, 200)), np.repeat(np.arange(12), [1] + [30] * 11)
    points, new = means[labels] + random.normal(0, 1, (len(labels), 200)), means[0] + random.normal(0, 1, (100, 200))
    layers = (discriminants(points, labels, 1, equal_lengths=on).fit(["map"], np.arange(331)) for on in (False, True))
    by_distance, by_direction = (np.mean(each.predict(np.float32(new))[0].argmax(axis=1) == 0) for each in layers)
    assert by_direction > by_distance + 0.25

from dataclasses import replace

import numpy as np
import pytest

from leafid.learning.metrics import accuracy_interval, interval_over_plants
from leafid.learning.output_layer import OutputLayer
from leafid.learning.refusal import adapted_probe
from leafid.learning.space import SpeciesSpace
from leafid.model.file import read_model
from leafid.model.runtime import Network


@pytest.fixture(scope="module")
def space(model):
    return SpeciesSpace.from_bytes(read_model(model).spaces[3])


@pytest.mark.parametrize("with_earlier", [False, True])
@pytest.mark.parametrize("species", [1, 6])
def test_the_graph_gives_what_numpy_gives(space, species, with_earlier):
    random = np.random.default_rng(0)
    space = space.with_counter_examples("unknown", space.varied[:30]).with_counter_examples(
        "no leaf", space.varied[-1:]
    )
    layer = replace(space, rivals=20, mixed_sharpness=1.4).only(np.arange(species)).on_outputs().layer()
    network = Network(layer.graph(half=False, with_earlier=with_earlier))
    for point in np.vstack([space.means, space.varied[::20]]):
        inputs = [np.append(point, random.normal(0, 3, 2)) - space.offset, random.dirichlet(np.ones(species + 2))]
        inputs = [each.astype(np.float32) for each in inputs[: 1 + with_earlier]]
        assert network(*inputs) == pytest.approx(layer.probabilities(*inputs), abs=1e-3)


@pytest.mark.parametrize(("familiar", "doubt", "leaf"), [(True, 0.9, True), (True, 0.999, False), (False, 0.9, False)])
def test_the_teacher_overrules_only_an_unsure_no_leaf_and_only_for_its_own_species(space, familiar, doubt, leaf):
    point = space.prototypes[0, 0] if familiar else space.varied[0]
    earlier = np.array([1 - doubt, 0, 0, 0, 0, 0, 0, doubt])
    output = space.on_outputs().layer().probabilities(np.append(point, [0, 50]) - space.offset, earlier)
    assert output.argmax() == (0 if leaf else 7)


@pytest.mark.parametrize(("ours", "winner"), [(0.55, 1), (0.7, 0)])
def test_a_sure_earlier_rung_settles_a_near_tie_but_cannot_overrule_the_teacher(ours, winner):
    layer = OutputLayer(np.eye(2), np.zeros(2), np.eye(2), np.zeros(2), sharpness=np.log(ours / (1 - ours)))
    assert layer.probabilities(np.array([1.0, 0]), np.array([0, 1.0, 0, 0])).argmax() == winner


def test_a_space_survives_storing(space):
    again = SpeciesSpace.from_bytes(replace(space, unknown=space.varied[:1]).to_bytes())
    assert (again.unknown.shape, again.no_leaf, again.unknown_below) == (
        (1, space.varied.shape[1]),
        None,
        space.unknown_below,
    )
    assert np.array_equal(again.projection, space.projection)


def test_a_probe_learns_to_pass_new_leaves_without_passing_other_things():
    random = np.random.default_rng(0)
    leaves, things = (random.normal(centre, 0.5, (400, 2)) for centre in ([-2, 3], [-2, 0]))
    probe = adapted_probe(np.array([1.0, 0, 0]), leaves[:200], things[:200])
    passed = [np.mean(each[200:] @ probe[:2] + probe[2] > 0) for each in (leaves, things)]
    assert passed == pytest.approx([1, 0], abs=0.02)


def test_pictures_that_fail_by_plant_count_as_their_plants():
    right, plants = np.repeat([1, 1, 1, 0], 25), np.repeat(np.arange(4), 25)
    assert interval_over_plants(right, plants) == pytest.approx(accuracy_interval(0.75, 4))
    assert interval_over_plants(right, np.arange(100)) == pytest.approx(accuracy_interval(0.75, 100))

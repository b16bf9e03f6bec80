from dataclasses import replace

import numpy as np
import pytest

from leafid import Identifier, LeafidError, teach
from leafid.model.file import read_model
from tests.helpers import (
    ROOT,
    SPECIES,
    assert_one_line_error,
    call,
    name_of,
    new_leaf,
    on_desk,
    plain_desk,
    with_exits,
    write_pictures,
)


def photos(folder, **species):
    for label, number in species.items():
        write_pictures(folder / label, [new_leaf(number, seed) for seed in range(8)])
    return folder


def labels(model, species, seeds=range(500, 510)):
    identifier = Identifier(model)
    return [identifier.identify(new_leaf(species, seed)).label for seed in seeds]


def test_a_model_learns_a_species_keeps_the_old_ones_and_can_be_taught_again(model, tmp_path):
    first = teach(photos(tmp_path / "one", Oak=20), tmp_path / "first.tflite", model)
    finished = call(
        "leafid", "teach", photos(tmp_path / "two", Ash=23), "--model", first, "--out", tmp_path / "m.tflite"
    )
    assert (finished.returncode, finished.stdout) == (0, ""), finished.stderr
    second = tmp_path / "m.tflite"
    assert read_model(second).settings.species == (*map(name_of, SPECIES), "Oak", "Ash")
    for species, label in {20: "Oak", 23: "Ash", **{n: name_of(n) for n in SPECIES}}.items():
        assert labels(second, species).count(label) >= 8, label
    assert Identifier(second).identify(plain_desk()).verdict == "no leaf"
    assert "Oak, Ash; the figures above do not cover" in call("leafid", "info", second).stdout


def test_more_pictures_join_a_species_that_is_spelled_otherwise(model, tmp_path):
    taught = teach(photos(tmp_path / "data", SYNTHETIC_01=20), tmp_path / "m.tflite", model)
    assert read_model(taught).settings.species == read_model(model).settings.species
    assert labels(model, 20).count(name_of(0)) <= 2
    assert min(labels(taught, species).count(name_of(0)) for species in (0, 20)) >= 7


@pytest.mark.parametrize("species", [{"Oak": 0}, {"Oak": 0, "Ash": 1, "Elm": 2}])
def test_without_a_model_only_the_new_species_are_known_and_others_are_refused(tmp_path, species):
    taught = teach(photos(tmp_path / "data", **species), tmp_path / "m.tflite")
    assert read_model(taught).settings.species == tuple(sorted(species))
    assert all(labels(taught, number).count(label) >= 8 for label, number in species.items())
    assert [label for other in range(50, 70) for label in labels(taught, other, [1])].count(None) >= 10


def test_the_starter_model_can_be_added_to(tmp_path):
    taught = teach(photos(tmp_path / "data", Oak=0), tmp_path / "m.tflite", "starter")
    assert len(read_model(taught).settings.species) == 72
    assert labels(taught, 0).count("Oak") >= 8


def test_every_stage_is_taught(staged_model, tmp_path):
    taught = teach(photos(tmp_path / "data", Oak=20), tmp_path / "m.tflite", staged_model)
    for rung, exits in enumerate(([0.01], [None, 0.01], []), 1):
        identifier = Identifier(with_exits(taught, tmp_path / "one stage.tflite", *exits))
        results = [identifier.identify(new_leaf(20, seed)) for seed in range(8)]
        assert {len(each.scores) for each in results} == {7}
        assert any((each.branches, each.candidates[0].label) == (rung, "Oak") for each in results)


def test_counter_examples_are_refused_afterwards(model, tmp_path):
    lookalike = max(range(50, 80), key=lambda species: 10 - labels(model, species).count(None))
    assert labels(model, lookalike).count(None) <= 4
    taught = teach(photos(tmp_path / "data", Unknown=lookalike), tmp_path / "m.tflite", model)
    assert read_model(taught).settings.species == read_model(model).settings.species
    assert labels(taught, lookalike).count(None) >= 7
    assert sum(labels(taught, species).count(name_of(species)) for species in SPECIES) >= 48


def test_a_species_from_one_desk_is_known_elsewhere_and_does_not_take_that_desk_over(model, tmp_path):
    desk = plain_desk((150, 95, 50))
    write_pictures(tmp_path / "data" / "Oak", [on_desk(desk, (20, seed, 330, (320, 240))) for seed in range(8)])
    taught = teach(tmp_path / "data", tmp_path / "m.tflite", model)
    assert labels(taught, 20).count("Oak") >= 8
    old = [Identifier(taught).identify(on_desk(desk, (species, 500, 330, (320, 240)))).label for species in SPECIES]
    assert old == list(map(name_of, SPECIES))


def test_species_that_lay_on_different_desks_are_named(tmp_path, capsys):
    for label, (species, colour) in {"Oak": (0, (150, 95, 50)), "Ash": (1, (70, 90, 200))}.items():
        frames = [on_desk(plain_desk(colour), (species, seed, 330, (320, 240))) for seed in range(3)]
        write_pictures(tmp_path / "data" / label, frames)
    teach(tmp_path / "data", tmp_path / "m.tflite")
    assert "Ash, Oak can be told by the background alone" in capsys.readouterr().err


def test_teaching_twice_gives_the_same_file(model, tmp_path):
    data = photos(tmp_path / "data", Oak=20)
    assert (
        teach(data, tmp_path / "m.tflite", model).read_bytes() == teach(data, tmp_path / "m.tflite", model).read_bytes()
    )


def test_a_version_1_model_is_to_be_converted_again(tmp_path):
    old = ROOT / "tests" / "formats" / "1" / "model.tflite"
    finished = call("leafid", "teach", tmp_path, "--model", old, "--out", tmp_path / "m.tflite")
    assert_one_line_error(finished, "convert its run again")


def test_mistakes_are_named_and_nothing_is_replaced(model, tmp_path):
    data, bare = photos(tmp_path / "data", Oak=20), tmp_path / "bare.tflite"
    bare.write_bytes(content := replace(read_model(model), spaces={}).to_bytes())
    (notes := tmp_path / "notes.txt").write_text("mine")
    (tmp_path / "broken" / "Oak").mkdir(parents=True)
    (tmp_path / "broken" / "Oak" / "a.jpg").write_text("<html>")
    write_pictures(tmp_path / "counter" / "no leaf", [np.zeros((99, 99, 3), np.uint8)])
    for arguments, cause in [
        ((data, tmp_path / "m.tflite", bare), "nothing to teach with"),
        ((data, notes, model), "did not write it"),
        ((data, bare, model), "did not write it"),
        ((data, tmp_path, model), "is a folder"),
        ((tmp_path / "broken", tmp_path / "m.tflite", model), "no picture of Oak could be read"),
        ((tmp_path / "counter", tmp_path / "m.tflite"), "no pictures of a species"),
    ]:
        with pytest.raises(LeafidError, match=cause):
            teach(*arguments)
    assert (notes.read_text(), bare.read_bytes(), (tmp_path / "m.tflite").exists()) == ("mine", content, False)

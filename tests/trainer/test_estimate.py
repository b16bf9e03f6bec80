"""What keeps the estimate honest, and the check of labels."""

import shutil
from collections import Counter
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import leafid_trainer
from leafid import Identifier
from leafid_converters import convert
from leafid_trainer.data.series import BY_TIME_ALONE, FOLIAGE, with_series
from leafid_trainer.data.split import make_split
from leafid_trainer.data.store import Entry
from leafid_trainer.report.summary import summarise
from tests.helpers import name_of, new_leaf, on_desk, plain_desk, write_pictures


def entries_of(labels, times=None):
    return [Entry(str(n), "", label, "", "", taken=times and times[n]) for n, label in enumerate(labels)]


def test_shots_within_a_minute_stay_together():
    times = [3600.0 * (n // 3) + 40 * (n % 3) for n in range(15)]
    entries = with_series(entries_of("a" * 15, times), {}, BY_TIME_ALONE)
    assert [entry.series for entry in entries] == [str(n // 3 * 3) for n in range(15)]
    assert sorted(np.flatnonzero(make_split(entries, np.arange(15), 0).validation) % 3) == [0, 1, 2]


def test_shots_that_look_alike_stay_together():
    random = np.random.default_rng(0)
    looks = np.repeat(random.normal(0, 1, (8, 50)), 5, axis=0) + random.normal(0, 0.1, (40, 50))
    series = np.array([e.series for e in with_series(entries_of("a" * 20 + "b" * 20), dict(enumerate(looks)), FOLIAGE)])
    assert (series.reshape(8, 5) == series[::5, None]).all()


@pytest.mark.parametrize("species", [2, 3, 12])
def test_unrelated_pictures_form_no_long_series_and_typical_ones_validate(species):
    random, labels = np.random.default_rng(0), np.repeat(np.arange(species), 100)
    looks = random.normal(0, 1, (len(labels), 12)) + random.normal(0, 0.3, (species, 12))[labels]
    entries = with_series(entries_of(list(map(str, labels))), dict(enumerate(looks)), FOLIAGE)
    assert max(Counter(entry.series for entry in entries).values()) <= 20
    validation = make_split(entries, np.arange(len(entries)), 0).validation
    assert np.bincount(labels[validation]).min() >= 20


def test_one_long_sitting_is_divided_and_given_groups_stay():
    entries = entries_of("a" * 12, [float(n) for n in range(12)])
    entries[0] = replace(entries[0], group="1")
    first, *rest = with_series(entries, {}, BY_TIME_ALONE)
    assert first == entries[0]
    assert max(Counter(entry.series for entry in rest).values()) <= 3


@given(st.lists(st.tuples(st.sampled_from("abc"), st.sampled_from(["", *"1234"])), min_size=1, max_size=50))
def test_no_trial_learns_a_plant_that_it_tries_or_lacks_a_species(pictures):
    entries = [Entry("", "", label, "", group) for label, group in pictures]
    labels, split = np.array([e.label for e in entries]), make_split(entries, np.arange(len(entries)), 0)
    for learned, tried in split.trials(labels, np.arange(len(entries))):
        assert not set(split.units[learned]) & set(split.units[tried])
        assert set(labels[learned]) == set(labels)


def test_plants_that_have_nothing_in_common_give_a_low_estimate_and_show_as_misnamed(tmp_path):
    for label, plants in {"Oak": (0, 11, 2), "Ash": (3, 4, 15), "Elm": (6, 17, 8)}.items():
        for plant in plants:
            write_pictures(tmp_path / "data" / label / f"plant {plant}", [new_leaf(plant, seed) for seed in range(5)])
    summary = summarise(leafid_trainer.grow(tmp_path / "data", tmp_path / "run", max_branches=2))
    assert [summary["estimate"][name] for name in ("pictures", "cross_validated", "knows_plants")] == [45, True, True]
    assert summary["estimate"]["top1"] < 0.7
    assert max(row["misnamed"] for row in summary["species"]) == 1


@pytest.mark.parametrize("split", ["train", "val"])
def test_two_wrong_labels_among_forty_are_found_even_where_they_validate(tmp_path, split):
    for species in range(4):
        write_pictures(tmp_path / "data" / "train" / name_of(species), [new_leaf(species, seed) for seed in range(8)])
        write_pictures(tmp_path / "data" / "val" / name_of(species), [new_leaf(species, seed) for seed in (8, 9)])
    for species in range(2):
        wrong = tmp_path / "data" / split / name_of(species + 2) / "wrong.jpg"
        shutil.move(tmp_path / "data" / "train" / name_of(species) / "0.jpg", wrong)
    summary = summarise(leafid_trainer.grow(tmp_path / "data", tmp_path / "run", min_branches=5, max_branches=5))
    doubts = {(each["name"].rpartition("/")[2], each["guess"]) for each in summary["likely_wrong_labels"]}
    assert doubts == {("wrong.jpg", name_of(0)), ("wrong.jpg", name_of(1))}


def test_counter_examples_are_learned_and_kept_and_a_telling_desk_is_named(tmp_path, capsys):
    desk, bottle = plain_desk((150, 95, 50)), plain_desk()
    bottle[100:400, 250:390] = 40, 130, 50
    for label, species in {"Oak": 0, "Ash": 1, "UNKNOWN": 2}.items():
        write_pictures(tmp_path / "data" / label, [new_leaf(species, seed) for seed in range(8)])
    write_pictures(tmp_path / "data" / "No leaf", [np.roll(bottle, 40 * n, axis=1) for n in range(4)])
    old = leafid_trainer.grow(tmp_path / "data", tmp_path / "run", min_branches=4, max_branches=4)
    assert "It should refuse about" in capsys.readouterr().err
    write_pictures(tmp_path / "more" / "Elm", [on_desk(desk, (3, seed, 330, (320, 240))) for seed in range(8)])
    new = leafid_trainer.add(old, tmp_path / "more", tmp_path / "bigger")
    assert (new.species, new.manifest["told_by_background"]) == (["Ash", "Elm", "Oak"], ["Elm"])
    assert "final/1/unknown_weights" in new.arrays
    ladder = convert(new, tmp_path / "ladder")
    assert "It should refuse about" in ladder.table()
    identifier = Identifier(ladder.model)
    assert [identifier.identify(new_leaf(3, seed)).label for seed in range(500, 510)].count("Elm") > 5
    frames = [*map(new_leaf, range(3)), np.roll(bottle, -50, axis=1)]
    answers = [each.label or each.verdict for each in map(identifier.identify, frames)]
    assert answers == ["Oak", "Ash", "unknown", "no leaf"]
    assert identifier.identify(on_desk(desk, (0, 500, 330, (320, 240)))).candidates[0].label == "Oak"

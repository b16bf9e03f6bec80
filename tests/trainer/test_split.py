import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from leafid.bench.synthetic import draw_leaf
from leafid.inputs.collection import Row, read_collection
from leafid_trainer.data.duplicates import copy_sets
from leafid_trainer.data.packing import pack_rows
from leafid_trainer.data.split import make_split
from leafid_trainer.data.store import Entry, Store, write_store
from tests.helpers import jpeg


def entries_of(facts):
    return [Entry("", "", label, split, group) for label, group, split in facts]


@given(
    st.lists(
        st.tuples(st.sampled_from("abc"), st.sampled_from(["", *"123456"]), st.integers(0, 60)), min_size=1, max_size=60
    ),
    st.integers(0, 9),
)
def test_no_plant_and_no_copy_lies_on_both_sides(pictures, seed):
    entries = entries_of((label, group, "") for label, group, _ in pictures)
    copies = np.array([copy for *_, copy in pictures])
    split = make_split(entries, copies, seed)
    groups = np.array([e.label + e.group if e.group and e.label not in split.single_group else "" for e in entries])
    assert not set(groups[split.validation]) & set(groups[~split.validation]) - {""}
    assert not set(copies[split.validation]) & set(copies[~split.validation])
    assert {entry.label for entry, aside in zip(entries, split.validation, strict=True) if not aside} == {
        e.label for e in entries
    }


def test_a_species_with_one_plant_is_split_by_picture_and_left_out_of_the_estimate():
    entries = entries_of([("lone", "1", "")] * 10 + [("many", str(2 + n // 2), "") for n in range(10)])
    split = make_split(entries, np.arange(20), 0)
    assert (split.single_group, split.validation[:10].sum(), split.validation[10:].sum()) == (["lone"], 2, 2)
    assert {entries[index].label for index in np.flatnonzero(split.scored)} == {"many"}


@pytest.mark.parametrize(("plants", "aside"), [((60, 39, 1), 40), ((55, 34, 11), 11), ((70, 29, 1), 30), ((99, 1), 1)])
def test_a_stray_picture_validates_alone_only_where_no_plant_can(plants, aside):
    entries = entries_of(("a", str(plant), "") for plant, size in enumerate(plants) for _ in range(size))
    assert make_split(entries, np.arange(100), 0).validation.sum() == aside


def test_marked_validation_rows_stay_and_take_their_plant_along():
    entries = entries_of([("a", "1", "val"), ("a", "1", ""), *[("a", str(n), "") for n in range(2, 20)]])
    assert np.flatnonzero(make_split(entries, np.arange(20), 0).validation).tolist() == [0, 1]


@given(st.lists(st.lists(st.integers(1, 9), min_size=2, max_size=4), min_size=2, max_size=6), st.integers(0, 9))
def test_plants_that_are_numbered_within_each_species_are_different_plants(sizes, seed):
    facts = [
        (f"s{s}", str(n), "") for s, plants in enumerate(sizes) for n, size in enumerate(plants) for _ in range(size)
    ]
    split = make_split(entries_of(facts), np.arange(len(facts)), seed)
    assert len({facts[index][0] for index in np.flatnonzero(split.scored)}) == len(sizes)


def test_a_copy_or_a_plant_on_both_sides_of_a_given_split_does_not_count():
    entries = entries_of(
        [("a", "", "val"), ("a", "1", "val"), ("a", "2", "val"), ("a", "", "train"), ("a", "1", "train")]
    )
    split = make_split(entries, np.array([0, 1, 2, 0, 3]), 0)
    assert [np.flatnonzero(each).tolist() for each in (split.validation, split.leaked, split.scored)] == [
        [0, 1, 2],
        [0, 1],
        [2],
    ]


def test_three_pictures_of_a_second_plant_validate_in_place_of_the_first_plants():
    old = [("a", "1", "val")] * 10 + [("a", "1", "train")] * 15 + [("a", "1", "")] * 25
    split = make_split(entries_of(old + [("a", "2", "")] * 3), np.arange(53), 0, inherited=50)
    assert np.flatnonzero(split.validation).tolist() == np.flatnonzero(split.scored).tolist() == [50, 51, 52]


@pytest.mark.parametrize("inherited", [0, 20])
def test_marked_rows_never_take_most_of_a_species_along(inherited):
    old = [("a", "1", "train")] * 17 + [("a", "2", "val")] * 3
    split = make_split(entries_of(old + [("a", "2", "")] * 50), np.arange(70), 0, inherited)
    assert np.flatnonzero(split.validation).tolist() == np.flatnonzero(split.leaked).tolist() == [17, 18, 19]


def sets_of(rows, folder):
    write_store(folder / "store.zip", pack_rows(rows, folder, None))
    return copy_sets(Store(folder / "store.zip").fingerprints())


def test_resized_copies_are_found_and_other_leaves_are_not(tmp_path):
    leaf = draw_leaf(0, 0)
    pictures = [
        leaf,
        cv2.resize(leaf, (333, 250), interpolation=cv2.INTER_AREA),
        *(draw_leaf(0, seed) for seed in range(1, 20)),
    ]
    for number, picture in enumerate(pictures):
        (tmp_path / f"{number}.jpg").write_bytes(jpeg(picture))
    sets = sets_of([Row(tmp_path / f"{number}.jpg", "a") for number in range(21)], tmp_path)
    assert (sets[0], len(set(sets))) == (sets[1], 20)


def test_the_three_swedish_pairs_are_found(data, tmp_path):
    rows = [row for row in read_collection(data / "swedish") if row.label in ("leaf7", "leaf8")]
    assert len(set(sets_of(rows, tmp_path))) == len(rows) - 3

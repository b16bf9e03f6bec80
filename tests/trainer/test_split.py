import cv2
import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from leafid.bench.synthetic import draw_leaf
from leafid.inputs.collection import Row, read_collection
from leafid_trainer.data.duplicates import copy_sets
from leafid_trainer.data.split import make_split
from leafid_trainer.data.store import Entry, Store, pack_rows, write_store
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
    groups = np.array([entry.group if entry.label not in split.single_group else "" for entry in entries])
    assert not set(groups[split.validation]) & set(groups[~split.validation]) - {""}
    assert not set(copies[split.validation]) & set(copies[~split.validation])
    assert {entry.label for entry, aside in zip(entries, split.validation, strict=True) if not aside} == {
        e.label for e in entries
    }


def test_a_species_with_one_plant_is_split_by_picture_and_left_out_of_the_estimate():
    entries = entries_of([("lone", "1", "")] * 10 + [("many", str(2 + n // 2), "") for n in range(10)])
    split = make_split(entries, np.arange(20), 0)
    assert (split.single_group, split.validation[:10].sum(), split.validation[10:].sum()) == (["lone"], 2, 2)
    assert {entries[index].label for index in split.judged(entries)} == {"many"}


def test_marked_validation_rows_stay_and_take_their_plant_along():
    entries = entries_of([("a", "1", "val"), ("a", "1", ""), *[("a", str(n), "") for n in range(2, 20)]])
    assert np.flatnonzero(make_split(entries, np.arange(20), 0).validation).tolist() == [0, 1]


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

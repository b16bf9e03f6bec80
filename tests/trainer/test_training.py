import shutil

import numpy as np
import pytest
from PIL import Image

import leafid_trainer
from leafid import LeafidError
from leafid.bench.synthetic import draw_leaf
from leafid.model.locate import box_around
from leafid_trainer.report.summary import summarise
from leafid_trainer.runs import keeping
from leafid_workflows.synthetic import write_collection
from tests.helpers import VARIETY, contents, few_copies, name_of, weight_bytes


@pytest.mark.parametrize(
    ("arch", "count", "settings"), [("gcnn", 1, {}), ("paper", 2, {"max_steps": 1, "step_pictures": 256})]
)
@few_copies()
def test_earlier_branches_stay_bit_identical(leaves, tmp_path, arch, count, settings):
    small, large = (
        leafid_trainer.grow(leaves, tmp_path / str(n), arch=arch, min_branches=n, max_branches=n, **settings)
        for n in (count, count + 2)
    )
    assert len(large.branches) == count + 2
    assert weight_bytes(large.branches[:count]) == weight_bytes(small.branches)


@few_copies()
def test_an_easy_collection_gets_fewer_branches_than_a_hard_one(tmp_path):
    write_collection(tmp_path / "easy", range(3), 20, variety=0.2)
    write_collection(tmp_path / "hard", range(7), 10, variety=6)
    easy, hard = (leafid_trainer.grow(tmp_path / n, tmp_path / f"{n} run", max_branches=5) for n in ("easy", "hard"))
    assert len(easy.branches) < len(hard.branches)
    assert "meets the target" in easy.manifest["stop"]


def test_test_rows_change_nothing_and_only_the_final_layer_learns_validation(run, leaves, tmp_path, monkeypatch):
    shutil.copytree(leaves / "train", tmp_path / leaves.name / "train")
    write_collection(tmp_path / leaves.name / "test", range(3, 9), 2, first_seed=300)
    decoded, decode = [], Image.open
    monkeypatch.setattr(Image, "open", lambda path, **options: decoded.append(path) or decode(path, **options))
    other = leafid_trainer.grow(tmp_path / leaves.name, tmp_path / "run", min_branches=3, max_branches=3)
    assert {path.parts[-3] for path in decoded} == {"train"}
    assert contents(other.folder) == contents(run.folder)
    assert run.manifest["pictures"]["validation"] == 18
    assert not np.allclose(run.arrays["final/3/projection"], run.arrays["held-out/3/projection"])


def test_what_looks_set_aside_or_is_no_species_is_named_before_training(tmp_path, monkeypatch, capsys):
    monkeypatch.setattr("leafid_trainer.training.train", lambda store, *_: {(e.label, e.answer) for e in store.entries})
    write_collection(tmp_path / "split" / "train", range(3), 2)
    (tmp_path / "split" / "train" / name_of(2)).rename(tmp_path / "split" / "train" / "No_Leaf")
    shutil.copytree(tmp_path / "split" / "train" / name_of(0), tmp_path / "split" / "test" / name_of(0))
    assert leafid_trainer.grow(tmp_path / "split", tmp_path / "run") == {
        (name_of(0), ""),
        (name_of(1), ""),
        ("", "no leaf"),
    }
    write_collection(tmp_path / "plain", range(2), 2)
    (tmp_path / "plain" / name_of(0) / "000.jpg").rename(tmp_path / "plain" / name_of(0) / "oak_test_7.jpg")
    leafid_trainer.grow(tmp_path / "plain", tmp_path / "run 2")
    messages = capsys.readouterr().err
    assert all(
        text in messages
        for text in ('answer "no leaf" from 2', "2 training picture(s) are test pictures", "oak_test_7.jpg")
    )


@few_copies()
def test_added_pictures_join_a_species_that_is_spelled_otherwise(run, tmp_path):
    write_collection(tmp_path / "more", range(1), 3, VARIETY, first_seed=40)
    (tmp_path / "more" / name_of(0)).rename(tmp_path / "more" / "Synthetic_01")
    new = leafid_trainer.add(run, tmp_path / "more", tmp_path / "run")
    assert new.species == run.species
    assert [each["label"] for each in new.split if each["collection"] == "more"] == [name_of(0)] * 3


def test_a_run_holds_no_path_of_its_machine(run, leaves):
    assert not [name for name, content in contents(run.folder).items() if str(leaves).encode() in content]


def test_a_small_grey_and_untidy_collection_trains_and_is_reported(tmp_path, capsys):
    write_collection(tmp_path / "data", range(3), 3)
    for path in (tmp_path / "data").rglob("*.jpg"):
        Image.open(path).convert("L").save(path)
    shutil.copy(tmp_path / "data" / name_of(0) / "000.jpg", tmp_path / "data" / name_of(1) / "copy.jpg")
    (tmp_path / "data" / name_of(2) / "broken.jpg").write_text("<html>")
    summary = summarise(leafid_trainer.grow(tmp_path / "data", tmp_path / "run", max_branches=2))
    assert summary["conflicts"] == [[f"{name_of(0)}/000.jpg", f"{name_of(1)}/copy.jpg"]]
    messages = capsys.readouterr().err
    assert all(text in messages for text in ("Training on", "broken.jpg", "means little", "one picture stands under"))


@few_copies()
def test_adding_species_needs_no_old_pictures_and_leaves_the_old_run_alone(tmp_path, monkeypatch):
    monkeypatch.setattr(keeping, "KEPT_PICTURES", 8)
    write_collection(tmp_path / "old", range(2, 5), 10, VARIETY)
    write_collection(tmp_path / "new", range(2), 10, VARIETY)
    old = leafid_trainer.grow(tmp_path / "old", tmp_path / "run", min_branches=2, max_branches=3)
    shutil.rmtree(tmp_path / "old")
    before = contents(old.folder)
    new = leafid_trainer.add(old.folder, tmp_path / "new", tmp_path / "bigger")
    assert contents(old.folder) == before
    assert (new.species, len(new.split)) == ([name_of(n) for n in range(5)], 3 * 8 + 2 * 10)
    assert weight_bytes(new.branches[: len(old.branches)]) == weight_bytes(old.branches)
    assert new.rungs[-1]["validation_top1"] >= 0.8
    roles = {picture["key"]: picture["role"] == "validation" for picture in old.split}
    assert all(
        roles.get(each["key"], each["role"] == "validation") == (each["role"] == "validation") for each in new.split
    )
    with pytest.raises(LeafidError, match="untouched"):
        leafid_trainer.add(old, tmp_path / "new", old.folder, overwrite=True)


@pytest.mark.parametrize(
    ("rows", "settings", "cause"),
    [
        ("a.jpg,Oak,train", {}, "only one species"),
        ("a.jpg,Oak,test\nb.jpg,Ash,test", {}, "only test rows"),
        ("a.jpg,Oak,train\nb.jpg,Ash,val", {}, "Ash has only val"),
        ("a.jpg,Oak,\nb.jpg,unknown,", {}, "only one species"),
        ("a.jpg,Oak,\nb.jpg,Ash,", {}, "none of the pictures exist"),
        ("", {"min_branches": 5, "max_branches": 2}, "--min-branches"),
        ("", {"learning_rate": 0.1}, "no setting learning_rate"),
        ("", {"arch": "tree", "input_side": 4}, "too deep"),
    ],
)
def test_mistakes_are_named_before_any_work(tmp_path, rows, settings, cause):
    (tmp_path / "list.csv").write_text(f"path,label,split\n{rows}\n")
    with pytest.raises(LeafidError, match=cause):
        leafid_trainer.grow(tmp_path / "list.csv", tmp_path / "run", **settings)
    assert not (tmp_path / "run").exists()


def test_the_quick_view_grows_whole_even_where_validation_prefers_the_sharp_one(leaves, tmp_path, monkeypatch):
    monkeypatch.setattr("leafid_trainer.growth.algorithms._best_for_its_cost", lambda candidates, *_: candidates[-1])
    with few_copies():
        run = leafid_trainer.grow(leaves, tmp_path, min_branches=5, max_branches=5, teacher=False)
    assert [branch.name for branch in run.branches] == ["leaf 1", "leaf 2", "leaf 3", "leaf 4", "sharp 3"]


def test_pictures_whose_class_lies_outside_the_box_are_seen_whole(tmp_path):
    """A few show one leaf, always of the same look, and the sheet's corner tells the classes apart."""
    for label, colour in enumerate([(200, 30, 30), (30, 30, 200)]):
        (folder := tmp_path / "data" / str(label)).mkdir(parents=True)
        for seed in range(20):
            picture = np.full((300, 900, 3), 200 + 2 * seed, np.uint8)
            if seed % 5 < 2:
                picture[:, 300:600] = draw_leaf(0, 50 * label + seed, (300, 300))
            picture[:, : 10 + seed] = colour
            Image.fromarray(picture).resize((510, 170)).save(folder / f"{seed}.png")
    rule = leafid_trainer.grow(tmp_path / "data", tmp_path / "run", max_branches=1).cropping.rule
    assert box_around(np.full((32, 32), 255, np.uint8), 640, 480, rule) is None

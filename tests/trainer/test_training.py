import shutil

import numpy as np
import pytest
from PIL import Image

import leafid_trainer
from leafid import LeafidError
from leafid_trainer.growth import finishing
from leafid_trainer.networks.graph import all_nodes
from leafid_trainer.report.summary import summarise
from leafid_workflows.synthetic import write_collection
from tests.helpers import VARIETY, contents, name_of


def weight_bytes(branches):
    return [(node.name, [array.tobytes() for array in node.weights]) for node in all_nodes(branches)]


@pytest.mark.parametrize(
    ("arch", "count", "settings"), [("gcnn", 1, {}), ("paper", 2, {"max_steps": 1, "step_pictures": 256})]
)
def test_earlier_branches_stay_bit_identical(leaves, tmp_path, arch, count, settings):
    small, large = (
        leafid_trainer.grow(leaves, tmp_path / str(n), arch=arch, min_branches=n, max_branches=n, **settings)
        for n in (count, count + 2)
    )
    assert len(large.branches) == count + 2
    assert weight_bytes(large.branches[:count]) == weight_bytes(small.branches)


def test_an_easy_collection_gets_fewer_branches_than_a_hard_one(tmp_path):
    write_collection(tmp_path / "easy", range(3), 20, variety=0.2)
    write_collection(tmp_path / "hard", range(14), 15, variety=3.5)
    easy, hard = (leafid_trainer.grow(tmp_path / name, tmp_path / f"{name} run") for name in ("easy", "hard"))
    assert len(easy.branches) < len(hard.branches)
    assert "meets the target" in easy.manifest["stop"]


def test_test_rows_are_never_read_and_only_the_final_layer_learns_validation(run):
    assert all(picture["name"].startswith("train/") for picture in run.split)
    assert run.manifest["pictures"]["validation"] == 18
    assert not np.allclose(run.arrays["final/3/bias"], run.arrays["held-out/3/bias"])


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


def test_adding_species_needs_no_old_pictures_and_leaves_the_old_run_alone(tmp_path, monkeypatch):
    monkeypatch.setattr(finishing, "KEPT_PICTURES", 8)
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
        ("a.jpg,Oak,\nb.jpg,unknown,", {}, "rename that class"),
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

"""The long commands, run briefly."""

import json

import cv2
import numpy as np
import pytest
from safetensors.numpy import load, load_file

from leafid.augment.backdrops import pattern
from leafid.inputs.frames import crop
from leafid.model.runtime import Network
from leafid_converters.verify import data
from leafid_trainer.architectures.stages import read_layout
from leafid_trainer.pretraining.mobilenet import mobilenet_stages
from leafid_trainer.teacher.weights import DownloadFailed
from leafid_trainer.weights import shipped_weights
from leafid_workflows import demo
from leafid_workflows.cli.main import trainer
from leafid_workflows.reproduce import gcnn, tree
from leafid_workflows.synthetic import write_collection
from tests.helpers import assert_one_line_error, call, few_copies, grow_briefly, json_lines, new_leaf


def in_process(*arguments):
    trainer.main(list(map(str, arguments)), standalone_mode=False)


@pytest.fixture(scope="module")
def pool(leaves, tmp_path_factory):
    folder = tmp_path_factory.mktemp("backgrounds")
    for seed in range(4):
        cv2.imwrite(str(folder / f"{seed}.png"), pattern(np.random.default_rng(seed), (200, 200)))
    return leaves, "--backgrounds", folder


def test_help_starts_with_the_options_that_most_users_need():
    first, tuning = call("trainer", "grow", "--help").stdout.split("Tuning")
    assert ("--no-teacher" in first, "--epochs" in first, "--epochs" in tuning) == (True, False, True)


def test_the_demo_ends_with_a_plot(tmp_path, monkeypatch, capfd):
    monkeypatch.setattr(demo, "_SPECIES", range(2))
    monkeypatch.setattr(demo, "_VARIETY", 0.5)
    monkeypatch.setattr(demo, "_SHIPPED_BRANCHES", 2)
    in_process("demo", "--out", tmp_path)
    assert "synthetic 02" in capfd.readouterr().out
    assert json.loads((tmp_path / "synthetic-ladder" / "bench.json").read_text())["rungs"][-1]["top1"] >= 0.95
    assert (tmp_path / "synthetic-ladder" / "bench.svg").exists()


def test_pretrain_finds_out_at_once_that_it_cannot_write(pool, tmp_path):
    (tmp_path / "file").touch()
    assert_one_line_error(call("trainer", "pretrain", "locator", *pool, "--out", tmp_path / "file" / "x"), "file")
    assert_one_line_error(call("trainer", "pretrain", "leafness", *pool, "--out", tmp_path), "is a folder")


def test_pretrain_makes_a_locator_and_a_probe_in_a_new_folder(pool, tmp_path):
    in_process("pretrain", "locator", *pool, "--scenes", 256, "--epochs", 2, "--out", tmp_path / "new" / "locator")
    mask = Network((tmp_path / "new" / "locator").read_bytes())(crop(new_leaf(0), None, 64))
    assert (mask.shape, mask.dtype) == ((32, 32, 1), np.uint8)
    in_process("pretrain", "leafness", *pool, "--scenes", 64, "--out", tmp_path / "probe")
    ours, shipped = load_file(tmp_path / "probe"), load(shipped_weights("leafness"))
    shapes = {name: probe.shape for name, probe in shipped.items()} | {"things": (32, shipped["things"].shape[1])}
    assert {name: probe.shape for name, probe in ours.items()} == shapes
    assert all(probe.any() for probe in ours.values())


def test_pretrain_distils_branches_that_fit_in_place_of_the_shipped_ones(pool, tiny_teacher, tmp_path):
    try:
        start = load(mobilenet_stages())
    except DownloadFailed as error:
        pytest.skip(str(error))
    in_process(
        "pretrain",
        "branches",
        *pool,
        "--view",
        "sharp",
        "--steps",
        10,
        "--teacher",
        tiny_teacher,
        "--out",
        tmp_path / "s",
    )
    content, shipped = (tmp_path / "s").read_bytes(), shipped_weights("sharp")
    assert read_layout(content) == read_layout(shipped)
    for name in (name for name in start if name.endswith("kernel")):
        assert not np.array_equal(load(content)[name], start[name])
        assert np.corrcoef(load(content)[name].ravel(), load(shipped)[name].ravel())[0, 1] > 0.8


def test_pretrain_teaches_the_quick_view_behind_its_first_stage(pool, tmp_path):
    in_process("pretrain", "quick-view", *pool, "--crops", 64, "--steps", 10, "--out", tmp_path / "leaf")
    content, shipped = (tmp_path / "leaf").read_bytes(), shipped_weights("leaf")
    assert read_layout(content) == read_layout(shipped)
    for depth, stage in enumerate(read_layout(content), 1):
        for name in (f"{each['name']}.kernel" for block in stage for each in block["convolutions"]):
            ours, theirs = load(content)[name], load(shipped)[name]
            assert np.array_equal(ours, theirs) == (depth == 1)
            assert np.corrcoef(ours.ravel(), theirs.ravel())[0, 1] > 0.9


def shortened(monkeypatch, module, name, **settings):
    train = getattr(module, name)

    def briefly(*arguments, **given):
        return train(*arguments, **given | (settings if "arch" in given else {"max_branches": 1}))

    monkeypatch.setattr(module, name, briefly)
    monkeypatch.setattr(data, "_REFIT_CROPS", 200)


@few_copies()
def test_reproduce_gcnn_writes_the_table_and_the_figures(tmp_path, monkeypatch):
    for split, seed in (("train", 0), ("test", 100)):
        write_collection(tmp_path / "data" / split, range(3), 6, first_seed=seed)
    monkeypatch.setattr(gcnn, "_BRANCHES", range(2, 3))
    names = ["CNN", "CNN+PSLM", "HSV+SVM", "PHOG+SVM", "HSV+PHOG+SVM", "GCNN 2", "GCNN 2+PSLM"]
    monkeypatch.setattr(gcnn, "PAPER", dict.fromkeys(names, gcnn.PAPER["CNN"]))
    shortened(monkeypatch, gcnn, "fit", max_steps=1, step_pictures=32)
    shortened(monkeypatch, gcnn, "grow", max_steps=1, step_pictures=32, max_branches=2)
    in_process("reproduce", "gcnn", tmp_path / "data", "--out", tmp_path, "--seeds", 1)
    rows = [line.split(" | ") for line in (tmp_path / "table.md").read_text(encoding="utf-8").splitlines()[2:9]]
    assert {row[0][2:]: float(row[1].split()[0]) > 50 for row in rows} == dict.fromkeys(names, True)
    assert all((tmp_path / name).stat().st_size for name in ("figure-6.png", "figure-7.svg", "trade-off.svg"))


@few_copies()
def test_reproduce_tree_writes_the_table_and_the_curves(leaves, tmp_path, monkeypatch):
    shortened(monkeypatch, tree, "fit", filters=(4,), merged_filters=(), dense=(8,))
    in_process("reproduce", "tree", leaves, "--out", tmp_path, "--epochs", 1, 2)
    rows = [line.split(" | ")[:2] for line in (tmp_path / "table.md").read_text(encoding="utf-8").splitlines()[2:]]
    assert rows == [["| binary-tree", "1"], ["| ternary-tree", "2"]]
    assert len(list(tmp_path.glob("*-tree-*.svg"))) == 4


def test_training_runs_on_jax(tiny_teacher, tmp_path):
    pytest.importorskip("jax")
    write_collection(tmp_path / "photos", range(5), 20, variety=6)
    # Compiling would take longer than the work.
    on_jax = {"KERAS_BACKEND": "jax", "JAX_DISABLE_MOST_OPTIMIZATIONS": "1"}
    finished = grow_briefly(tmp_path / "photos", tmp_path / "run", on_jax, teacher=str(tiny_teacher))
    learned = json_lines(finished)[0][1]
    assert "with jax" in finished.stderr
    assert (learned["kind"], learned["validation_top1"] >= 0.6) == ("learned", True)

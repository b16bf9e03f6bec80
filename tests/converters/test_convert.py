import os
import shutil
from contextlib import ExitStack
from dataclasses import replace

import numpy as np
import pytest
from filelock import FileLock

from leafid import Identifier, LeafidError
from leafid.learning.output_layer import OutputLayer
from leafid_converters import convert
from leafid_converters.folder import earlier_ladder
from leafid_converters.graph.parts import Parts
from leafid_converters.quantize import refit
from leafid_converters.verify import data
from leafid_converters.verify.comparison import Comparison
from tests.helpers import SPECIES, call, contents, name_of, new_leaf, with_settings


@pytest.fixture(autouse=True)
def few_crops(monkeypatch):
    monkeypatch.setattr(data, "_REFIT_CROPS", 400)


def only(run, *branches):
    return replace(run, manifest=run.manifest | {"rungs": [run.rungs[count - 1] for count in branches]})


@pytest.mark.parametrize(
    ("options", "precision", "method"),
    [({}, "float32", "float32"), ({"float16": True}, "float16", "float16"), ({"qat": True}, "int8", "QAT")],
)
def test_each_precision_names_the_leaves(run, tmp_path, options, precision, method):
    ladder = convert(only(run, 2), tmp_path, **options)
    identifier = Identifier(ladder.model)
    assert (identifier.settings.precision, ladder.rungs[0].method) == (precision, method)
    assert [identifier.identify(new_leaf(species)).candidates[0].label for species in SPECIES] == list(
        map(name_of, SPECIES)
    )


def spoil_exports(monkeypatch, times):
    """The first exports lose their first kernel."""
    export, calls = Parts.export_trunk, []

    def spoiled(self, precision, calibration):
        calls.append(precision)
        first, *rest = self.trunk
        blind = replace(self, trunk=[replace(first, weights=(0 * first.weights[0], first.weights[1])), *rest])
        return export(blind if len(calls) <= times else self, precision, calibration)

    monkeypatch.setattr(Parts, "export_trunk", spoiled)
    monkeypatch.setattr(refit, "_REFIT_PRIOR", 1e9)
    monkeypatch.setattr("leafid_converters.quantize.qat.STEPS", 5)


@pytest.mark.parametrize(("times", "method"), [(1, "recalibrated"), (2, "QAT")])
def test_a_loss_is_repaired(run, tmp_path, monkeypatch, times, method):
    spoil_exports(monkeypatch, times)
    (written,) = convert(only(run, 1), tmp_path, int8=True).rungs
    assert (written.method, written.path.exists()) == (method, True)


def test_a_rung_that_still_loses_is_not_written(run, ladder, tmp_path, monkeypatch):
    folder = shutil.copytree(ladder, tmp_path / "ladder")
    spoil_exports(monkeypatch, 3)
    converted = convert(only(run, 1, 2), folder, int8=True)
    assert sorted(path.name for path in folder.glob("*.tflite")) == ["branches-01.tflite", "model.tflite"]
    assert all(text in converted.refusal() for text in ("rung 2 loses", "points", "--float16"))


def test_smaller_rungs_are_cut_from_one_export_and_give_what_their_own_would(run, tmp_path, monkeypatch):
    export, calls = Parts.export_trunk, []
    monkeypatch.setattr(Parts, "export_trunk", lambda *given: calls.append(1) or export(*given))
    cut, *others = convert(run, tmp_path / "all").rungs
    assert len(calls) == len({Identifier(each.path).settings.input_side for each in (cut, *others)}) < 3
    (own,) = convert(only(run, 1), tmp_path / "one").rungs
    assert cut.size_bytes == pytest.approx(own.size_bytes, rel=0.01)
    ours, theirs = (Identifier(each.path).identify(new_leaf(0)).outputs for each in (cut, own))
    assert ours == pytest.approx(theirs, abs=1e-5)


def test_an_interrupted_conversion_leaves_the_earlier_ladder(run, ladder, tmp_path, monkeypatch):
    folder, syncs = shutil.copytree(ladder, tmp_path / "ladder"), []

    def sync(_):
        syncs.append(1)
        if len(syncs) == 2:
            raise KeyboardInterrupt

    monkeypatch.setattr(os, "fsync", sync)
    with pytest.raises(KeyboardInterrupt):
        convert(only(run, 1), folder)
    assert contents(folder) == contents(ladder)


def test_only_what_a_conversion_wrote_is_removed(run, ladder, tmp_path):
    folder, mine = shutil.copytree(ladder, tmp_path / "ladder"), ["branches-03 (copy).tflite", "branches-old.tflite"]
    for name in mine:
        shutil.copy(ladder / "branches-03.tflite", folder / name)
    convert(only(run, 1), folder)
    assert sorted(contents(folder)) == ["branches-01.tflite", *mine, "model.tflite"]
    (folder / mine[0]).rename(folder / "branches-99.tflite")
    with pytest.raises(LeafidError, match="was renamed"):
        convert(only(run, 1), folder)


def test_fast_models_go_with_their_ladder_and_a_users_file_of_that_name_stays(ladder, staged_model, tmp_path):
    folder = shutil.copytree(ladder, tmp_path / "ladder")
    with_settings(staged_model, folder / "fast-1.tflite", fast=1)
    assert "fast-1.tflite" in earlier_ladder(folder)
    shutil.copy(staged_model, folder / "fast-2.tflite")
    with pytest.raises(LeafidError, match=r"fast-2\.tflite was renamed"):
        earlier_ladder(folder)


def test_two_conversions_cannot_share_a_ladder(run, tmp_path):
    with FileLock(tmp_path / ".lock"), pytest.raises(LeafidError, match="another conversion"):
        convert(run, tmp_path)


def test_someone_elses_model_is_not_replaced(run, tmp_path):
    (tmp_path / "model.tflite").write_text("mine")
    with pytest.raises(LeafidError, match="would be replaced"):
        convert(run, tmp_path)


def test_refitting_undoes_a_shift_and_a_scale(run):
    layer = OutputLayer.unpacked("final/1", run.arrays)
    wanted = np.random.default_rng(0).normal(size=(20_000, len(layer.projection))).astype(np.float32)
    found = 0.8 * wanted + 0.5
    refitted = refit.refitter(wanted, found)(layer)
    before, after = (
        np.abs(found @ each.projection + each.offset - wanted @ layer.projection - layer.offset).mean()
        for each in (layer, refitted)
    )
    assert after < before / 20


@pytest.mark.parametrize("crops", [40, 400])
def test_refitting_is_the_ridge_solution_with_few_crops_or_many(run, crops):
    layer, random = OutputLayer.unpacked("final/1", run.arrays), np.random.default_rng(0)
    found = random.normal(size=(crops, len(layer.projection)))
    found = ((found - found.mean(axis=0)) / found.std(axis=0)).astype(np.float32)
    lacking = 0.1 * found + random.normal(0, 0.05, found.shape).astype(np.float32)
    ridge = found.T @ found + refit._REFIT_PRIOR * np.eye(found.shape[1])
    wanted = np.linalg.solve(ridge, found.T @ lacking @ layer.projection)
    change = refit.refitter(found + lacking, found)(layer).projection - layer.projection
    assert change == pytest.approx(wanted, abs=0.01 * np.abs(wanted).max())


@pytest.mark.parametrize(
    ("pictures", "newly_wrong", "lost"), [(10, 1, False), (10, 5, True), (1000, 10, False), (1000, 30, True)]
)
def test_a_small_validation_set_is_allowed_its_luck(pictures, newly_wrong, lost):
    after = np.repeat((np.arange(pictures) >= newly_wrong)[:, None], 3, axis=1)
    assert Comparison(np.ones_like(after), after).surely_lost == lost


@pytest.mark.parametrize(("shift", "lost"), [(0.002, False), (0.3, True)])
def test_near_ties_that_fall_the_other_way_are_no_loss(run, shift, lost):
    with ExitStack() as files:
        validation = data.VerificationData(run, files)
    right = np.eye(len(run.species) + 2)[validation.labels.repeat(3)]
    rival = np.eye(len(run.species) + 2)[(validation.labels.repeat(3) + 1) % len(run.species)]
    before = 0.501 * right + 0.499 * rival
    comparison = validation.compare(before, before + shift * (rival - right))
    assert (comparison.loss, comparison.surely_lost) == (1, lost)


def test_the_command_prints_sizes_and_accuracies_and_no_chatter(run, tmp_path):
    finished = call("convert", run.folder, "--out", tmp_path)
    assert (finished.returncode, finished.stderr) == (0, "")
    assert (finished.stdout.count("float32"), finished.stdout.count(" %")) == (3, 7)


def test_fast_models_are_written_and_listed(run, tmp_path, monkeypatch):
    # This run's three quick rungs lie too close together for any.
    monkeypatch.setattr("leafid_converters.fast_models._MOST_FIRST_WORK", 0.8)
    monkeypatch.setattr("leafid_converters.early_exit._LEAST_SAVING", 1)
    printed, fast = convert(run, tmp_path).table(), sorted(tmp_path.glob("fast-*"))
    assert printed.count(" %") == 7 + len(fast)
    assert all(f"{path} answers" in printed for path in fast)
    assert {Identifier(path).identify(new_leaf(0)).label for path in fast} == {name_of(0)}

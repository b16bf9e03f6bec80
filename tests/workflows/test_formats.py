"""Runs that a release stored must keep opening, whole. Never make these files again; add new versions."""

import shutil

import numpy as np
import pytest
from safetensors.numpy import load

from leafid import Identifier, teach
from leafid_converters import convert
from leafid_converters.verify import data
from leafid_trainer import Run, add, architectures, weights
from leafid_trainer.architectures.stages import read_layout, write_stages
from leafid_trainer.networks.graph import pack_arrays
from leafid_trainer.report.page import write_report
from leafid_workflows.synthetic import write_collection
from tests.helpers import ROOT, VARIETY, name_of, new_leaf, weight_bytes

STORED = sorted((ROOT / "tests" / "formats").glob("*/run"))
pytestmark = pytest.mark.parametrize("stored", STORED, ids=lambda path: path.parent.name)


def top_rung_guesses(run, folder, count):
    run.manifest["rungs"] = run.rungs[-1:]
    identifier = Identifier(convert(run, folder).model)
    assert identifier.identify(np.full((480, 640, 3), 200, np.uint8)).verdict == "no leaf"
    return [identifier.identify(new_leaf(species)).candidates[0].label for species in range(count)]


@pytest.fixture(autouse=True)
def few_crops(monkeypatch):
    monkeypatch.setattr(data, "_REFIT_CROPS", 400)


def forced_to_grow(stored):
    run = Run.open(stored)
    run.manifest["options"]["tuning"]["min_branches"] = len(run.branches) + 1
    run.manifest["options"]["tuning"]["max_branches"] = len(run.branches) + 1
    return run


def test_a_stored_run_reports_and_converts_to_a_model_that_can_be_taught(stored, tmp_path):
    run = Run.open(stored)
    assert {branch.name.split()[0] for branch in run.branches} == {"leaf", "sharp"}
    assert name_of(1) in write_report(run, tmp_path).read_text(encoding="utf-8")
    assert top_rung_guesses(run, tmp_path / "ladder", 3) == list(map(name_of, range(3)))
    write_collection(tmp_path / "new", range(3, 4), 6, VARIETY)
    taught = Identifier(teach(tmp_path / "new", tmp_path / "taught.tflite", tmp_path / "ladder"))
    assert [taught.identify(new_leaf(n)).candidates[0].label for n in range(4)] == list(map(name_of, range(4)))


def test_a_stored_run_takes_a_species_and_grows_further(stored, tmp_path):
    old = forced_to_grow(stored)
    write_collection(tmp_path / "new", range(3, 4), 6, VARIETY)
    new = add(old, tmp_path / "new", tmp_path / "bigger", teacher=False)
    assert len(new.branches) == len(old.branches) + 1
    assert weight_bytes(new.branches[:-1]) == weight_bytes(old.branches)
    assert top_rung_guesses(new, tmp_path / "ladder", 4) == list(map(name_of, range(4)))


def test_a_stored_run_gets_the_bank_of_just_the_weights_that_it_has(stored):
    run = Run.open(stored)
    files = run.starting_weights(architectures.create(run.options))
    banked = {key.partition("/")[2].partition("_")[0] for key in load(files["bank"]) if key.startswith("others/")}
    assert banked == {"teacher", "sharp"} | {"leaf"} & set(files)
    assert ("disturbance/1" in load(files["bank"])) == ("leaf" in files)


def test_a_stored_run_goes_on_from_its_own_weights_once_the_shipped_ones_are_retrained(stored, tmp_path, monkeypatch):
    monkeypatch.setattr(weights, "_FOLDER", folder := shutil.copytree(weights._FOLDER, tmp_path / "retrained"))
    for path in folder.glob("*.safetensors"):
        content = path.read_bytes()
        arrays = {name: -array for name, array in load(content).items()}
        path.write_bytes(write_stages(read_layout(content), arrays) if "branches" in path.name else pack_arrays(arrays))
    old = forced_to_grow(stored)
    write_collection(tmp_path / "new", range(3, 4), 6, VARIETY)
    new = add(old, tmp_path / "new", tmp_path / "bigger", teacher=False)
    assert weight_bytes(new.branches) == weight_bytes(old.branches)
    assert top_rung_guesses(new, tmp_path / "ladder", 4) == list(map(name_of, range(4)))

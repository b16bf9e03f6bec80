"""Runs and models that earlier releases stored must keep opening. Never regenerate these files; add new versions."""

import pytest

from leafid import Identifier
from leafid_converters import convert
from leafid_trainer import Run, add
from leafid_trainer.report.page import write_report
from leafid_workflows.synthetic import write_collection
from tests.helpers import ROOT, VARIETY, name_of, new_leaf

pytestmark = pytest.mark.parametrize(
    "stored", sorted((ROOT / "tests" / "formats").iterdir()), ids=lambda path: path.name
)


def best_guesses(model, count):
    return [Identifier(model).identify(new_leaf(species)).candidates[0].label for species in range(count)]


def test_a_stored_model_names_its_leaves(stored):
    assert best_guesses(stored / "model.tflite", 2) == [name_of(0), name_of(1)]


def test_a_stored_run_reports_takes_a_species_and_converts(stored, tmp_path):
    run = Run.open(stored / "run")
    assert name_of(1) in write_report(run, tmp_path).read_text(encoding="utf-8")
    write_collection(tmp_path / "new", range(2, 3), 5, VARIETY)
    ladder = convert(add(run, tmp_path / "new", tmp_path / "bigger"), tmp_path / "ladder")
    assert best_guesses(ladder.model, 3) == list(map(name_of, range(3)))

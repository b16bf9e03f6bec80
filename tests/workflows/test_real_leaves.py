"""The main job's floors on real pictures. The figures themselves are in docs/results.md."""

from leafid import Identifier
from leafid.bench.evaluation import evaluate
from leafid.inputs.collection import read_collection, rows_to_score
from leafid.inputs.pictures import read_picture
from tests.pages import agreement_with_python, needs_npm


def scored(ladder, collection):
    return evaluate([ladder / "model.tflite"], rows_to_score(read_collection(collection)))[0]


def test_scans_are_named_with_calibrated_scores(paper40_ladder, data):
    figures = scored(paper40_ladder, data / "paper40.csv")
    assert figures["top1"] >= 0.99
    assert figures["rejected"] <= 0.05
    assert figures["calibration_error"] < 0.05


def test_training_on_scans_carries_over_to_camera_frames(paper40_ladder, data):
    kinds = scored(paper40_ladder, data / "frames.csv")["by_kind"]
    assert kinds["paper"]["top1"] >= 0.97
    assert kinds["texture"]["top1"] >= 0.88


def test_the_starter_model_calls_most_other_things_no_leaf(data):
    identifier = Identifier()
    verdicts = [identifier.identify_file(path).verdict for path in (data / "not-leaves").iterdir()]
    assert verdicts.count("no leaf") >= 0.85 * len(verdicts)


def test_other_things_and_most_other_species_are_not_named(paper40_ladder, data):
    identifier = Identifier(paper40_ladder)
    things = [identifier.identify_file(path).label for path in (data / "not-leaves").iterdir()]
    assert things.count(None) >= 0.98 * len(things)
    others = [row for row in read_collection(data / "new-plants.csv") if row.label not in identifier.settings.species]
    assert evaluate([paper40_ladder / "model.tflite"], others)[0]["other_species"]["rejected"] >= 0.6


@needs_npm
def test_the_page_agrees_with_python_on_real_frames(browser, paper40_ladder, data, tmp_path):
    frames = [read_picture(path).rgb for path in sorted((data / "frames").iterdir())]
    assert agreement_with_python(browser, paper40_ladder / "model.tflite", frames, tmp_path) >= 0.98

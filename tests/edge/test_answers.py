"""Several leaves, several pictures, strictness, and whole folders."""

import subprocess

import numpy as np
import pytest

from leafid import Identifier, LeafidError, SteadyIdentifier
from leafid.inputs.frames import Box
from leafid.model.identifier import Prediction
from tests.helpers import (
    MARKUP,
    SPECIES,
    call,
    command_line,
    json_lines,
    name_of,
    new_leaf,
    on_desk,
    plain_desk,
    read_csv,
    with_settings,
    write_pictures,
)

THREE = [(2, 500, 250, (160, 240)), (0, 500, 170, (480, 120)), (4, 500, 170, (480, 360))]


def test_each_leaf_gets_its_box_and_name_and_the_largest_stands_for_the_frame(model):
    identifier, frame = Identifier(model), on_desk(plain_desk(), *THREE)
    for results in (identifier.identify_all(frame), SteadyIdentifier(identifier).identify_all(frame)):
        found = {each.label: Box.from_corners(each.box).centre for each in results}
        assert found == {name_of(species): pytest.approx(centre, abs=25) for species, _, _, centre in THREE}
        assert results[0].label == identifier.identify(frame).label == name_of(2)
    assert identifier.identify_all(plain_desk()) == []


def test_all_gives_a_list_in_json_and_a_row_for_each_leaf(model, tmp_path):
    folder = write_pictures(tmp_path, [on_desk(plain_desk(), *THREE), plain_desk()])
    for command in (["identify", folder], ["camera", "--source", folder]):
        lines = json_lines(call("leafid", *command, "--model", model, "--all", "--json"))
        assert [len(line["leaves"]) for line in lines] == [3, 0]
    table = subprocess.check_output(command_line("leafid", "identify", folder, "--model", model, "--all", "--csv"))
    assert sorted(row["label"] for row in read_csv(table)) == ["no leaf", *map(name_of, (0, 2, 4))]


def test_a_small_leaf_is_found_and_named(model):
    frames = (on_desk(plain_desk((150, 110, 70)), (species, 500, 110, (450, 150))) for species in SPECIES)
    results = list(map(Identifier(model).identify, frames))
    assert all(Box.from_corners(each.box).centre == pytest.approx((450, 150), abs=15) for each in results)
    assert sum(each.label == name_of(species) for species, each in enumerate(results)) >= 4


@pytest.mark.parametrize(
    ("output", "min_score", "text"),
    [
        ((0.26, 0.25, 0.25, 0.24, 0, 0, 0, 0), 0.5, f"unknown (nearest: {name_of(0)})"),
        ((0.26, 0.25, 0.25, 0.24, 0, 0, 0, 0), 0.2, f"{name_of(0)} (26%)"),
        ((0.01, 0, 0, 0, 0, 0, 0.99, 0), 0.5, f"unknown (nearest: {name_of(0)})"),
        ((0.8, 0, 0, 0, 0, 0, 0.2, 0), 0.9, f"unknown (nearest: {name_of(0)})"),
        ((0.01, 0, 0, 0, 0, 0, 0, 0.99), 0, "no leaf"),
    ],
)
def test_a_weak_guess_is_no_name_and_no_score_misleads(model, output, min_score, text):
    assert str(Identifier(model, min_score=min_score).interpret(Prediction(np.array(output), 3, True), None)) == text


def test_every_score_is_within_reach(model):
    result = Identifier(model).identify(new_leaf(1))
    assert (len(result.scores), next(iter(result.scores))) == (6, name_of(1))
    assert sum(result.scores.values()) == pytest.approx(1)


def test_pictures_of_one_plant_give_one_answer_that_a_stray_one_does_not_turn(model, tmp_path):
    frames = [new_leaf(1, 1), plain_desk(), new_leaf(3), new_leaf(1, 2), new_leaf(1, 3)]
    assert Identifier(model).identify_together(frames).label == name_of(1)
    assert Identifier(model).identify_together([plain_desk()]).verdict == "no leaf"
    (line,) = json_lines(
        call("leafid", "identify", write_pictures(tmp_path, frames), "--model", model, "--together", "--json")
    )
    assert (line["label"], len(line["paths"])) == (name_of(1), 5)
    with pytest.raises(LeafidError, match="at least one"):
        Identifier(model).identify_together([])


def test_sorting_copies_keeps_doubts_apart_and_can_be_repeated(model, tmp_path):
    write_pictures(tmp_path / "photos" / "a", [new_leaf(0), plain_desk()])
    write_pictures(tmp_path / "photos" / "b", [new_leaf(0, 501), new_leaf(1)])
    renamed = with_settings(model, tmp_path / "m.tflite", species=("Oak", "../x", *"cdef"))
    originals = {path: path.read_bytes() for path in (tmp_path / "photos").rglob("*.jpg")}
    for _ in range(2):
        call(
            "leafid", "identify", tmp_path / "photos", "--model", renamed, "--sort-into", tmp_path / "photos" / "sorted"
        )
    copies = {path.relative_to(tmp_path).as_posix(): path for path in (tmp_path / "photos" / "sorted").rglob("*.jpg")}
    assert set(copies) == {f"photos/sorted/{n}.jpg" for n in ("Oak/0", "Oak/0 (2)", "no leaf/1", "_._x/1")}
    assert sorted(path.read_bytes() for path in copies.values()) == sorted(originals.values())
    assert {path: path.read_bytes() for path in originals} == originals


def test_the_table_keeps_names_as_text(model, tmp_path):
    renamed = with_settings(model, tmp_path / "m.tflite", species=("=1+1", "Érable, 楓", *"cdef"))
    folder = write_pictures(tmp_path / "photos", [new_leaf(0), new_leaf(1)])
    table = subprocess.check_output(command_line("leafid", "identify", folder, "--model", renamed, "--csv"))
    assert [(row["label"], float(row["score"]) > 0.5) for row in read_csv(table)] == [("'=1+1", 1), ("Érable, 楓", 1)]
    assert table.startswith(b"\xef\xbb\xbf")


def test_eval_gives_intervals_species_confusions_and_strictness(model, tmp_path):
    renamed = with_settings(model, tmp_path / "m.tflite", species=(MARKUP.replace('"', "'"), *"bcdef"))
    write_pictures(tmp_path / "data" / "b", [new_leaf(1, 1), new_leaf(1, 2), new_leaf(1, 3), new_leaf(0)])
    write_pictures(tmp_path / "data" / "c", [new_leaf(2)])
    page = tmp_path / "eval.html"
    (figures,) = json_lines(call("leafid", "eval", tmp_path / "data", "--model", renamed, "--json", "--page", page))
    assert (figures["top1"], figures["top1_interval"]) == (0.8, pytest.approx([0.376, 0.964], abs=0.001))
    assert {label: each["top1"] for label, each in figures["by_species"].items()} == {"b": 0.75, "c": 1}
    assert [(each["label"], each["pictures"]) for each in figures["confusions"]] == [("b", 1)]
    answered = [each["answered"] for each in figures["strictness"]]
    assert (answered[0], answered) == (1, sorted(answered, reverse=True))
    text = page.read_text(encoding="utf-8")
    assert ("&lt;img src=x" in text, "<img src=x" in text, "80.0 %" in text) == (True, False, True)

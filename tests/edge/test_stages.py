"""Early exit, and the teacher as the last stage."""

import shutil
import threading
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np
import pytest

from leafid import Identifier, SteadyIdentifier
from leafid.bench import measure
from leafid.bench.report import report_plot, report_table
from leafid.bench.timing import best_within
from leafid.model.file import Stage, read_model
from leafid.model.runtime import UnsupportedGraph
from tests.helpers import (
    SPECIES,
    call,
    name_of,
    new_leaf,
    on_desk,
    plain_desk,
    wait_until,
    with_exits,
    with_settings,
    with_turning,
)

SURE, UNSURE, UNKNOWN, NO_LEAF = (0.95, 0.05, 0, 0), (0.6, 0.4, 0, 0), (0.01, 0, 0.99, 0), (0, 0, 0, 1)


def output(first, second, unknown, no_leaf):
    return np.float32([first, second, 0, 0, 0, 0, unknown, no_leaf])


def scripted(model, quick, main, teacher=lambda *_: output(0, 1, 0, 0)):
    identifier = Identifier(model)
    (first, _), (second, _) = identifier.networks
    identifier.networks = [(first, lambda _: output(*quick)), (second, lambda _: output(*main))]
    identifier.teacher = lambda: teacher
    return identifier


@pytest.mark.parametrize(
    ("quick", "main", "branches", "label"),
    [
        (SURE, UNSURE, 1, name_of(0)),
        (NO_LEAF, SURE, 1, None),
        (UNSURE, SURE, 2, name_of(0)),
        (UNKNOWN, SURE, 2, name_of(0)),
        ((0.93, 0, 0.07, 0), SURE, 1, name_of(0)),
        ((0.88, 0, 0.12, 0), SURE, 2, name_of(0)),
        (UNSURE, UNKNOWN, 3, name_of(1)),
    ],
)
def test_a_frame_leaves_at_the_first_stage_that_is_sure(staged_model, quick, main, branches, label):
    result = scripted(staged_model, quick, main).identify(new_leaf(0))
    assert (result.branches, result.label) == (branches, label)


@pytest.mark.parametrize(("first", "label", "looks"), [(0.55, name_of(1), 2), (0.65, name_of(0), 1)])
def test_an_unsure_teacher_also_sees_the_crop_upside_down(staged_model, tmp_path, first, label, looks):
    answers, crops = [output(first / 2, (1 - first) / 2, 0.1, 0), output(0.1, 0.9, 0.1, 0)], []
    model = with_turning(staged_model, tmp_path / "m.tflite", 0.6)
    identifier = scripted(model, UNSURE, UNSURE, lambda crop, _: crops.append(crop) or answers[len(crops) - 1])
    assert (identifier.identify(new_leaf(0)).label, len(crops)) == (label, looks)
    assert np.array_equal(crops[-1], np.rot90(crops[0], 2 * (looks - 1)))


def test_a_budget_leaves_no_room_for_a_second_look(staged_model, tmp_path):
    staged = read_model(with_turning(staged_model, tmp_path / "m.tflite", 0.6))
    stages = tuple(replace(stage, validation_top1=stage.branches / 3) for stage in staged.settings.stages)
    identifier, _ = best_within(with_settings(staged_model, tmp_path / "m.tflite", stages=stages), 1e6)
    assert identifier.teacher_stage == replace(stages[-1], turn_below=0)


def test_the_teacher_takes_over_the_verdict_no_leaf(staged_model, tmp_path):
    identifier = Identifier(with_exits(staged_model, tmp_path / "m.tflite"))
    result = identifier.identify(np.zeros((480, 640, 3), np.uint8))
    assert (result.branches, result.verdict) == (3, "no leaf")


def test_a_live_frame_never_waits_for_the_teacher_whose_answer_follows(staged_model):
    release = threading.Event()
    identifier = scripted(staged_model, UNSURE, UNSURE, lambda *_: release.wait(60) and output(0, 1, 0, 0))
    steady, frame = SteadyIdentifier(identifier, live=True), new_leaf(0)
    assert {steady.identify(frame).label for _ in range(10)} == {name_of(0)}
    release.set()
    wait_until(lambda: steady.identify(frame).label == name_of(1))
    release.clear()
    assert steady.identify(255 - frame).label == name_of(0)
    release.set()


def test_a_runtime_without_the_teacher_says_so_once_and_goes_on(staged_model, tmp_path, monkeypatch, capsys):
    identifier = Identifier(with_exits(staged_model, tmp_path / "m.tflite"))

    def refuse(*_):
        raise UnsupportedGraph

    monkeypatch.setattr("leafid.model.identifier.Network", refuse)
    assert {identifier.identify(new_leaf(species)).branches for species in SPECIES} == {2}
    assert capsys.readouterr().err.count("runs without") == 1


def test_a_budget_cuts_the_stages_short_and_allows_for_the_worst_frame(staged_model, monkeypatch):
    monkeypatch.setattr("leafid.bench.timing.interleaved_ms", lambda *_: [[1], [2], [50]])
    identifier = best_within(staged_model, 3)[0]
    assert identifier.teacher_stage is None
    assert [stage.exit_from for stage in identifier.settings.stages] == [None] * len(identifier.networks)


def test_bench_gives_the_mean_time_and_the_share_of_each_exit(staged_model, leaves, monkeypatch):
    monkeypatch.setattr(measure, "_TURNS", 1)
    report = measure.bench(staged_model, leaves)
    identifier, exits = Identifier(staged_model), report["early_exit"]["exits"]
    answered = [identifier.identify_file(path).branches for path in leaves.glob("test/*/*")]
    assert {each["branches"]: each["share"] for each in exits} == {n: answered.count(n) / 30 for n in (1, 2, 3)}
    assert report["early_exit"]["mean_ms"] == pytest.approx(sum(e["share"] * e["mean_ms"] for e in exits), abs=1e-3)
    assert "early exit" in report_plot([report])
    assert "the teacher tiny" in call("leafid", "info", staged_model).stdout


def test_bench_shows_a_ladders_fast_models_too(ladder, staged_model, tmp_path, monkeypatch):
    monkeypatch.setattr(measure, "_TURNS", 1)
    folder = shutil.copytree(ladder, tmp_path / "ladder")
    stages = read_model(staged_model).settings.stages
    for number, shares in enumerate([(0, 0.5, 0.5), (1, 0, 0)], 1):
        leaving = tuple(replace(stage, validation_share=share) for stage, share in zip(stages, shares, strict=True))
        with_settings(staged_model, folder / f"fast-{number}.tflite", stages=leaving)
    report = measure.bench(folder)
    slower, faster = report["fast"]
    quick, main, teacher = (each["mean_ms"] for each in slower["exits"])
    assert [slower["mean_ms"], faster["mean_ms"]] == pytest.approx([(main + teacher) / 2, quick], abs=1e-3)
    assert (report["early_exit"], len(report["rungs"])) == (None, 3)
    assert "fast-2.tflite: " in report_table(report)
    assert "fast-N.tflite" in report_plot([report])
    without_first = report_plot([report | {"fast": [faster]}])
    assert ("fast-1" in without_first, "fast-2" in without_first) == (False, True)


def test_a_fast_stage_sends_up_an_unfamiliar_frame_only_if_its_species_is_in_doubt():
    stage = Stage(1, None, 96, 1.0, exit_from=0.7, exit_unknown_below=1.0)
    assert stage.exits(np.stack([output(0.09, 0.01, 0.9, 0), output(0.05, 0.05, 0.9, 0)])).tolist() == [True, False]


def test_threads_may_share_one_identifier(staged_model, tmp_path):
    identifier = Identifier(with_exits(staged_model, tmp_path / "m.tflite", 0.99, 0.99))
    frames = [new_leaf(species) for species in range(12)]
    with ThreadPoolExecutor(4) as pool:
        shared = list(pool.map(identifier.identify, frames * 20))
    assert shared == list(map(identifier.identify, frames)) * 20


def counting(model):
    identifier, looks = Identifier(model), []
    predict = identifier.predict
    identifier.predict = lambda *given: looks.append(1) or predict(*given)
    return SteadyIdentifier(identifier), looks


def test_a_leaf_that_moves_keeps_its_answer_and_box_without_the_networks_until_it_is_swapped(model):
    steady, looks = counting(model)
    frame = on_desk(plain_desk(), (0, 500, 260, (200, 240)))
    for shift in range(0, 240, 6):
        result = steady.identify(np.roll(frame, shift, axis=1))
        assert (result.label, np.mean(result.box, axis=0)[0]) == (name_of(0), pytest.approx(200 + shift, abs=20))
    assert len(looks) <= 12
    swapped = on_desk(plain_desk(), (3, 500, 260, (434, 240)))
    assert [steady.identify(swapped).label for _ in range(4)][-1] == name_of(3)

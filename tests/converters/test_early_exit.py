from dataclasses import replace

import numpy as np
import pytest

from leafid import Identifier
from leafid.bench.synthetic import draw_leaf
from leafid.model.file import Stage, read_model
from leafid_converters import convert
from leafid_converters.chains import model_of
from leafid_converters.early_exit import best_student, lossless_chain
from leafid_converters.fast_models import fast_models
from leafid_converters.verify import data
from leafid_converters.verify.comparison import Comparison, ConvertedRung
from tests.helpers import name_of

PICTURES = 1000


@pytest.fixture
def rung(model):
    file = read_model(model)

    def scripted(branches, work, scores, right, teacher=False, unknown=0):
        """A rung that has these best scores for the validation pictures, and is right or not."""
        scores, right = (np.resize(each, PICTURES)[:, None] for each in (scores, right))
        stages = (Stage(branches - 1, None, 96, 1), Stage(branches, "t", 448, 1, teacher="t")) if teacher else ()
        settings = replace(file.settings, branches=branches, multiply_adds=work, stages=stages)
        outputs = np.stack([scores, 1 - scores, np.resize(unknown, PICTURES)[:, None], 0 * scores], axis=-1)
        own = replace(file, settings=settings, graph=bytes([branches]), other_graphs={"t": b"t"} if teacher else {})
        return ConvertedRung(own, "", Comparison(right, right), outputs, 1.0 - right[:, 0])

    return scripted


def with_early_exit(students, teacher):
    return model_of(lossless_chain(students, teacher))


def exits_of(model):
    return [(stage.branches, stage.exit_from, stage.validation_share) for stage in model.settings.all_stages]


def test_the_quick_rung_is_the_one_that_saves_most_and_exits_only_where_it_is_right(rung):
    seldom_sure, careless = rung(1, 10e6, [0.99, 0.6, 0.6, 0.6], True), rung(2, 20e6, [0.97] * 3 + [0.92], [1, 1, 1, 0])
    model = with_early_exit([seldom_sure, careless, rung(3, 150e6, 0.99, True)], None)
    assert exits_of(model) == [(2, 0.95, 0.75), (3, None, 0.25)]
    assert (model.graph, model.other_graphs, model.settings.validation_top1) == (b"\3", {"quick.tflite": b"\2"}, 1)


def test_the_least_familiar_frames_go_up_however_sure_the_quick_rung_is(rung):
    quick = rung(1, 10e6, 0.99, True, unknown=np.linspace(0, 0.01, PICTURES))
    assert exits_of(with_early_exit([quick, rung(2, 150e6, 0.99, True)], None)) == [(1, 0.9, 0.95), (2, None, 0.05)]


def test_a_rung_that_is_sure_and_wrong_never_answers(rung):
    top = rung(2, 150e6, 0.99, True)
    assert with_early_exit([rung(1, 10e6, 0.999, [1] * 9 + [0]), top], None) is top.model


def test_the_teacher_gets_what_the_best_student_is_unsure_of(rung):
    model = with_early_exit([rung(1, 150e6, [0.99, 0.7], [1, 0])], rung(2, 6e9, 0.99, True, teacher=True))
    assert (exits_of(model), model.settings.validation_top1) == ([(1, 0.9, 0.5), (2, None, 0.5)], 1)
    assert [stage.turn_below for stage in model.settings.stages] == [0, 0.6]


def test_each_fast_model_sends_fewer_of_the_least_sure_frames_up(rung):
    scores = np.linspace(0.5, 0.9, PICTURES)
    students = [rung(1, 5e6, scores, False), rung(2, 20e6, scores, scores > 0.7), rung(3, 150e6, scores, scores > 0.54)]
    models = fast_models(students, lossless_chain(students, rung(4, 6e9, 0.99, True, teacher=True))).values()
    found = [[(stage.branches, stage.validation_share) for stage in each.settings.stages] for each in models]
    wanted = [(3, 0.5), (3, 0.2), (2, 0.5), (2, 0.25), (2, 0.1), (2, 0.04)]
    assert found == [[(first, 1 - share), (first + 1, share)] for first, share in wanted]
    assert [each.settings.validation_top1 for each in models] == pytest.approx([1, 1, 0.9, 0.65, 0.5, 0.5])
    assert [each.settings.fast for each in models] == [1, 2, 3, 4, 5, 6]


def test_no_fast_model_is_as_slow_as_the_lossless_one(rung):
    students = [rung(1, 20e6, np.linspace(0.89, 1, PICTURES), True), rung(2, 150e6, 0.99, True)]
    (fast,) = fast_models(students, lossless_chain(students, None)).values()
    assert fast.settings.stages[-1].validation_share == 0.04


@pytest.mark.parametrize(("wrong", "branches"), [(2, 2), (20, 1)])
def test_the_largest_rung_is_passed_over_only_if_it_is_surely_worse(rung, wrong, branches):
    assert best_student([rung(1, 1, 1, True), rung(2, 2, 1, np.arange(PICTURES) >= wrong)]).branches == branches


def test_a_learned_branch_and_the_teacher_reach_the_device(taught_run, tmp_path, monkeypatch):
    monkeypatch.setattr(data, "_REFIT_CROPS", 400)
    top_two = replace(taught_run, manifest=taught_run.manifest | {"rungs": taught_run.rungs[-2:]})
    ladder = convert(top_two, tmp_path, int8=True)
    assert [(each.branches, each.path is not None, each.recommended) for each in ladder.rungs] == [
        (8, True, False),
        (9, True, True),
    ]
    leaves = [(name_of(n), draw_leaf(n, seed, variety=3)) for n in range(5) for seed in range(500, 506)]
    for path, answering in ((ladder.rungs[0].path, {8}), (ladder.rungs[1].path, {9}), (ladder.model, {8, 9})):
        results = list(map(Identifier(path).identify, (leaf for _, leaf in leaves)))
        assert {result.branches for result in results} <= answering
        assert np.mean([r.candidates[0].label == name for r, (name, _) in zip(results, leaves, strict=True)]) >= 0.8

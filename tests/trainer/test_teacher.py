"""The teacher's graph, and growth beyond the shipped branches."""

import shutil

import numpy as np
import pytest
from scipy.special import erf, softmax

import leafid_trainer
from leafid import LeafidError
from leafid.inputs.frames import crop
from leafid.model.runtime import Network
from leafid_trainer.architectures import create
from leafid_trainer.networks.building import multiply_adds
from leafid_trainer.networks.graph import active, all_nodes, rung_nodes
from leafid_trainer.options import Options
from leafid_trainer.runs.checkpoints import Checkpoints
from leafid_trainer.teacher import weights
from leafid_trainer.teacher.dinov2 import INPUT_SIDE, PIXEL_DEVIATION, PIXEL_MEAN, teacher_graph
from leafid_workflows.synthetic import write_collection
from tests.helpers import contents, few_copies, grow_briefly, json_lines, new_leaf, write_video


def plain_dinov2(model, pixels, read):
    """The network as it is usually written, with nothing folded or rounded."""

    def norm(tokens, name):
        standard = (tokens - tokens.mean(-1, keepdims=True)) / np.sqrt(tokens.var(-1, keepdims=True) + 1e-6)
        return standard * model.weights[f"{name}.weight"] + model.weights[f"{name}.bias"]

    def dense(tokens, name):
        kernel = model.weights[f"{name}.weight"]
        return tokens @ kernel.reshape(len(kernel), -1).T + model.weights[f"{name}.bias"]

    scaled = (pixels.reshape(224, 2, 224, 2, 3).mean(axis=(1, 3)) - PIXEL_MEAN) / PIXEL_DEVIATION
    patches = scaled.reshape(16, 14, 16, 14, 3).transpose(0, 2, 4, 1, 3).reshape(256, -1)
    tokens = np.vstack(
        [model.weights["embeddings.cls_token"][0], dense(patches, "embeddings.patch_embeddings.projection")]
    )
    tokens += model.weights["embeddings.position_embeddings"][0]
    tokens = tokens[np.append(True, read)]
    count = len(tokens)
    for layer in (f"encoder.layer.{index}" for index in range(model.layers)):
        query, key, value = (
            dense(norm(tokens, f"{layer}.norm1"), f"{layer}.attention.attention.{part}").reshape(count, model.heads, -1)
            for part in ("query", "key", "value")
        )
        shares = softmax(np.einsum("ihd,jhd->hij", query, key) / np.sqrt(key.shape[-1]), axis=-1)
        mixed = np.einsum("hij,jhd->ihd", shares, value).reshape(count, -1)
        tokens += dense(mixed, f"{layer}.attention.output.dense") * model.weights[f"{layer}.layer_scale1.lambda1"]
        hidden = dense(norm(tokens, f"{layer}.norm2"), f"{layer}.mlp.fc1")
        hidden *= (1 + erf(hidden / np.sqrt(2))) / 2
        tokens += dense(hidden, f"{layer}.mlp.fc2") * model.weights[f"{layer}.layer_scale2.lambda1"]
    return norm(tokens, "layernorm")[0]


def test_the_graph_computes_dinov2(tiny_teacher):
    model, pixels = weights.load_teacher(str(tiny_teacher)), crop(new_leaf(0), None, INPUT_SIDE)
    whole, disc = np.ones(256, bool), np.hypot(*(np.indices((16, 16)) - 7.5)).ravel() < 8
    # The disc has 208 patches, and its last gives way to the class token.
    disc[np.flatnonzero(disc)[-1]] = False
    assert Network(teacher_graph(model, 1))(pixels) == pytest.approx(plain_dinov2(model, pixels, whole), abs=0.05)
    assert Network(teacher_graph(model))(pixels) == pytest.approx(plain_dinov2(model, pixels, disc), abs=0.05)


def test_the_corners_are_not_read(tiny_teacher):
    network, pixels = Network(teacher_graph(weights.load_teacher(str(tiny_teacher)))), crop(new_leaf(0), None, 448)
    cornered, centred = pixels.copy(), pixels.copy()
    cornered[:56, :56] = cornered[-56:, -56:] = centred[200:256, 200:256] = 255, 0, 255
    assert np.array_equal(network(cornered), network(pixels))
    assert not np.allclose(network(centred), network(pixels))


def test_a_hard_collection_gets_shipped_branches_a_learned_one_and_the_teacher(taught_run):
    assert [rung["kind"] for rung in taught_run.rungs] == ["shipped"] * 7 + ["learned", "teacher"]
    assert taught_run.manifest["pictures"]["unlabelled"] == 20
    assert len(taught_run.split) == 50
    shipped = {node.name: node.weights for node in all_nodes(create(Options("gcnn")).shipped())}
    own = {node.name: node.weights for node in all_nodes(taught_run.branches)}
    assert all(all(map(np.array_equal, own[name], arrays)) for name, arrays in shipped.items())
    kernels = [arrays[0] for name, arrays in own.items() if arrays and name not in shipped]
    assert kernels
    assert not any(np.array_equal(kernel, arrays[0]) for kernel in kernels for arrays in shipped.values() if arrays)


@few_copies()
def test_a_run_that_is_cut_off_during_distillation_resumes_to_the_same_bytes(
    taught_run, hard_leaves, teaching, monkeypatch
):
    saved, save = [], Checkpoints.save
    monkeypatch.setattr(Checkpoints, "save", lambda self, key, arrays: saved.append(key) or save(self, key, arrays))
    monkeypatch.setattr(weights, "downloaded", None)
    resumed = leafid_trainer.grow(hard_leaves / "photos", hard_leaves / "cut off", resume=True, **teaching)
    assert contents(resumed.folder) == contents(taught_run.folder)
    assert [names for names, _ in saved] == [["all stages #1"]]


def test_a_retrained_branch_takes_the_place_of_its_original_and_costs_no_more():
    gcnn = create(Options("gcnn"))
    shipped = gcnn.shipped()
    late, siblings, deep = (student.branch for student in gcnn.students(shipped, 1000))
    work = [multiply_adds(rung_nodes([*shipped, *more]), 192) for more in ([], [late], [deep], [siblings])]
    assert work[0] == work[1] == work[2] < work[3]
    assert [branch.name for branch in active([*shipped, late, deep])[4:]] == [deep.name]
    (again,) = (student.branch for student in gcnn.students([*shipped, deep], 1000))
    assert again.output != deep.output
    assert multiply_adds(rung_nodes([*shipped, deep, again]), 192) == work[0]


def test_without_a_network_growth_says_so_and_goes_on(hard_leaves, tmp_path):
    offline = {"HF_HUB_OFFLINE": "1", "HF_HUB_CACHE": str(tmp_path / "empty")}
    finished = grow_briefly(hard_leaves / "photos", tmp_path / "run", offline)
    assert [rung["kind"] for rung in json_lines(finished)[0]] == ["shipped", "learned"]
    assert all(text in finished.stderr for text in ("could not be downloaded", "without a teacher", " left)"))


def test_unlabelled_videos_are_read_and_test_pictures_are_not(leaves, tmp_path, monkeypatch, capsys):
    write_collection(tmp_path / "more" / "test", range(1), 2, first_seed=70)
    shutil.copy(next(leaves.glob("test/*/*")), tmp_path / "more" / "renamed.jpg")
    write_video(tmp_path / "more" / "walk.avi", [new_leaf(0, 600 + number // 15) for number in range(45)])
    monkeypatch.setattr(
        "leafid_trainer.training.train", lambda store, *_: [e.name for e in store.entries if not e.label]
    )
    assert leafid_trainer.grow(leaves, tmp_path / "run", unlabelled=tmp_path / "more") == ["walk.avi"] * 3
    assert "Left out 3 unlabelled" in capsys.readouterr().err


def test_a_tree_learns_from_the_teacher_too(leaves, tiny_teacher, tmp_path):
    small = {"arch": "tree", "filters": (4,), "input_side": 16, "max_branches": 1, "max_steps": 1, "step_pictures": 64}
    taught, alone = (
        leafid_trainer.grow(leaves, tmp_path / name, teacher=teacher, pslm=False, **small)
        for name, teacher in (("taught", tiny_teacher), ("alone", False))
    )
    assert (taught.options.teacher, alone.options.teacher, taught.teacher) == ("tiny", None, None)
    assert not np.array_equal(taught.arrays["tree0_conv/0"], alone.arrays["tree0_conv/0"])


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"teacher": "nobody/nothing"}, "neither facebook/dinov2-small"),
        ({"arch": "paper", "teacher": "facebook/dinov2-base"}, "without a teacher"),
        ({"teacher": False, "unlabelled": "."}, "needs a teacher"),
        ({"unlabelled": "nowhere"}, "not a folder"),
        ({"effort": 0}, "above 0"),
        ({"max_steps": 3}, "leave --epochs out; --effort"),
        ({"stall_speed": 0.1}, "leave --stall-speed out"),
    ],
)
def test_options_that_could_do_nothing_are_refused_before_any_work(leaves, tmp_path, settings, cause):
    with pytest.raises(LeafidError, match=cause):
        leafid_trainer.grow(leaves, tmp_path / "run", **settings)
    assert not (tmp_path / "run").exists()

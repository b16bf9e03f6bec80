import json
import os
import subprocess
import sys
from xml.etree import ElementTree

import numpy as np
import pytest
from PIL import Image

from leafid.bench.timing import best_within
from leafid.model.ladder import STARTER_MODEL
from tests.helpers import (
    MARKUP,
    SPECIES,
    assert_one_line_error,
    call,
    jpeg,
    json_lines,
    name_of,
    new_leaf,
    with_settings,
    write_video,
)


def test_identify_goes_on_past_a_broken_picture_and_fails(model, tmp_path):
    (tmp_path / "a.jpg").write_bytes(b"")
    (tmp_path / "b.jpg").write_bytes(jpeg(new_leaf(2)))
    finished = call("leafid", "identify", tmp_path, "--model", model, "--json")
    assert_one_line_error(finished, "a.jpg")
    line = json.loads(finished.stdout)
    assert (line["path"], line["label"], len(line["box"])) == (str(tmp_path / "b.jpg"), name_of(2), 4)
    assert set(line["candidates"][0]) == {"label", "score"}


def test_eval_scores_test_rows_by_kind_and_keeps_other_species_apart(model, leaves, tmp_path):
    first, second = (leaves / "test" / name_of(species) / "100.jpg" for species in (0, 1))
    rows = [
        f"{first},{name_of(0)},test,scan",
        f"{second},{name_of(0)},test,photo",
        f"{second},Oak,test,",
        f"{leaves}/train/{name_of(0)}/000.jpg,x,train,",
    ]
    (tmp_path / "list.csv").write_text("\n".join(["path,label,split,kind", *rows]))
    (figures,) = json_lines(call("leafid", "eval", tmp_path / "list.csv", "--model", model, "--json"))
    assert (figures["pictures"], figures["top1"], figures["other_species"]["pictures"]) == (2, 0.5, 1)
    assert {kind: part["top1"] for kind, part in figures["by_kind"].items()} == {"scan": 1, "photo": 0}
    assert "50.0 %" in call("leafid", "eval", tmp_path / "list.csv", "--model", model).stdout


def test_camera_reads_every_frame_of_videos_and_folders_in_order(model, tmp_path):
    frames = [new_leaf(species) for species in SPECIES]
    (folder := tmp_path / "frames").mkdir()
    for number, frame in enumerate(frames, 8):
        (folder / f"frame{number}.jpg").write_bytes(jpeg(frame))
    for source in (write_video(tmp_path / "clip.avi", frames), folder):
        finished = call("leafid", "camera", "--model", model, "--source", source, "--json")
        assert [(line["frame"], line["label"]) for line in json_lines(finished)] == [(n, name_of(n)) for n in SPECIES]
        assert finished.stderr == ""


def test_bench_gives_table_json_and_plot_and_joins_devices(ladder, leaves, tmp_path):
    (report,) = json_lines(call("leafid", "bench", ladder, "--data", leaves, "--json", "--out", tmp_path))
    assert report == json.loads((tmp_path / "bench.json").read_text())
    assert [rung["branches"] for rung in report["rungs"]] == [1, 2, 3]
    assert sum(rung["recommended"] for rung in report["rungs"]) == 1
    for rung in report["rungs"]:
        assert 0 < rung["p50_ms"] <= rung["p95_ms"]
        assert rung["top1"] > 0.7
        assert min(rung["network_p50_ms"], rung["size_kb"], rung["memory_mb"]) > 0

    (tmp_path / "pi.json").write_text(
        json.dumps(report | {"device": {"name": MARKUP, "throttling": ["under-voltage"]}})
    )
    table = call("leafid", "bench", ladder, "--with", tmp_path / "pi.json", "--out", tmp_path).stdout
    assert (table.count(MARKUP), table.count("under-voltage")) == (4, 1)
    assert f"{MARKUP} (ringed: model.tflite)" in ElementTree.parse(tmp_path / "bench.svg").getroot().itertext()


def test_bench_refuses_the_times_of_another_model(model, tmp_path):
    report = json_lines(call("leafid", "bench", model, "--json", "--out", tmp_path))[0]
    report["rungs"][0]["checksum"] += 1
    (tmp_path / "other.json").write_text(json.dumps(report))
    assert_one_line_error(call("leafid", "bench", model, "--with", tmp_path / "other.json"), "another model")


def test_a_budget_takes_the_most_accurate_rung_that_fits(tmp_path, model, monkeypatch):
    for branches, top1 in enumerate((0.5, 0.9, 0.8, 1.0), 1):
        with_settings(model, tmp_path / f"branches-0{branches}.tflite", branches=branches, validation_top1=top1)
    monkeypatch.setattr("leafid.bench.timing.interleaved_ms", lambda *_: [[1], [2], [3], [4]])
    assert [best_within(tmp_path, budget)[0].settings.branches for budget in (1, 3.5, 4)] == [1, 2, 4]


def test_info_describes_a_model_and_defaults_to_the_starter(model):
    text = call("leafid", "info", model).stdout
    assert all(
        fact in text for fact in (name_of(5), "3 branch", "96 x 96", " kB", "validation pictures", "Format version")
    )
    (starter,) = json_lines(call("leafid", "info", "--json"))
    assert len(starter["species"]) == 71
    assert starter["size_bytes"] == STARTER_MODEL.stat().st_size < 4_000_000


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["identify", "a.jpg", "--model", "none.tflite"], "none.tflite does not exist"),
        (["identify", "."], "holds no pictures"),
        (["eval", "none"], "none does not exist"),
        (["camera", "--source", "none.avi"], "none.avi is not a file"),
        (["camera", "--source", __file__], "not a video"),
        (["camera", "--source", "/dev/null"], "gives no picture"),
        (["camera", "--source", ".", "--budget-ms", "1e-9"], "raise --budget-ms"),
        (["bench", "."], "holds no branches"),
        (["bench", STARTER_MODEL, "--on", "pi"], "ssh://"),
        (["bench", STARTER_MODEL, "--with", __file__], "not a result"),
        (["info", "--nonsense"], "--help"),
    ],
)
def test_mistakes_give_one_line(tmp_path, arguments, cause):
    assert_one_line_error(call("leafid", *arguments, cwd=tmp_path), cause)


def test_commands_load_no_heavy_library_before_they_run():
    modules = "sys, leafid.cli.commands, leafid_workflows.cli.main"
    code = f"import {modules}; print({{'numpy', 'cv2', 'keras'}} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "set()\n"


def test_eval_matches_spellings_and_counts_missing_files_and_copies(model, leaves, tmp_path):
    first, second = (leaves / "test" / name_of(0) / f"{number}.jpg" for number in (100, 101))
    Image.open(second).resize((300, 225)).save(tmp_path / "small.jpg")
    rows = [f"{first},SYNTHETIC_01,test", "gone.jpg,Oak,test", "small.jpg,Oak,test", f"{second},Oak,train"]
    (tmp_path / "list.csv").write_text("\n".join(["path,label,split", *rows]))
    finished = call("leafid", "eval", tmp_path / "list.csv", "--model", model)
    assert finished.returncode == 1
    assert [" ".join(line.split()[:4]) for line in finished.stdout.partition("\n\n")[0].splitlines()[1:]] == [
        "all 1 100.0 %",
        "missing or unreadable 1",
        "copies of training pictures",
    ]
    assert all(name in finished.stderr for name in ("gone.jpg", "small.jpg", "SYNTHETIC_01"))


def test_a_name_that_the_console_cannot_print_ends_nothing(model, tmp_path):
    for name in ("a.jpg", "liść.jpg", "z.jpg"):
        (tmp_path / name).write_bytes(jpeg(new_leaf(0)))
    finished = call("leafid", "identify", tmp_path, "--model", model, env=os.environ | {"PYTHONIOENCODING": "cp1252"})
    assert (finished.returncode, finished.stdout.count(name_of(0))) == (0, 3)


@pytest.mark.parametrize(("damage", "least", "cause"), [("hole", 85, "is damaged"), ("cut", 30, "cut short")])
def test_a_damaged_video_is_read_on_and_reported(model, tmp_path, damage, least, cause):
    path, codec = (tmp_path / "v.mp4", "mp4v") if damage == "hole" else (tmp_path / "v.avi", "MJPG")
    content = bytearray(write_video(path, [np.roll(new_leaf(0), n, 1) for n in range(100)], codec).read_bytes())
    start, length = len(content) // 3, len(content) // 20
    content[start : start + length] = bytes(length)
    path.write_bytes(content if damage == "hole" else content[: len(content) // 2])
    finished = call("leafid", "camera", "--model", model, "--source", path, "--json")
    assert least <= len(json_lines(finished)) < 100
    assert cause in finished.stderr

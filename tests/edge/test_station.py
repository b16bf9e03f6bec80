"""Capturing, and the log of sightings."""

import errno
import os
from contextlib import closing

import cv2
import numpy as np
import pytest

from leafid import Identifier, LeafidError, Recorder, SteadyIdentifier, capture
from leafid.inputs.collection import read_collection
from leafid.inputs.frames import RgbFrame
from tests.helpers import (
    SPECIES,
    assert_one_line_error,
    call,
    name_of,
    on_desk,
    plain_desk,
    read_csv,
    with_settings,
    write_video,
)

DESK = plain_desk()


def visit(species, seed=500, rests=(320,)):
    """At ten frames a second, a leaf slides in, rests at some places, and slides out."""
    way = [-160, -40, 80, 200, *(x for x in rests for _ in range(7)), 520, 640, 800, 800, 800, 800]
    frames = {x: on_desk(DESK, (species, seed, 300, (x, 240))) for x in set(way)}
    return [frames[x] for x in way]


def logged(folder, model, frames, every_leaf=False):
    identifier = Identifier(model)
    steady = SteadyIdentifier(identifier)
    with closing(Recorder(folder, identifier)) as recorder:
        for frame in map(RgbFrame, frames):
            recorder.watch(frame, steady.identify_all(frame) if every_leaf else [steady.identify(frame)])
    return read_csv((folder / "sightings.csv").read_bytes())


def test_six_leaves_give_six_lines_rows_and_photos(model, tmp_path):
    video = write_video(tmp_path / "clip.avi", [frame for species in SPECIES for frame in visit(species)])
    finished = call("leafid", "camera", "--model", model, "--source", video, "--log", tmp_path / "log")
    rows = read_csv((tmp_path / "log" / "sightings.csv").read_bytes())
    assert list(rows[0])[:4] == ["time", "label", "score", "photo"]
    assert [row["label"] for row in rows] == list(map(name_of, SPECIES))
    assert len(finished.stdout.splitlines()) == 6
    assert [Identifier(model).identify_file(tmp_path / "log" / row["photo"]).label for row in rows] == [
        row["label"] for row in rows
    ]


def test_a_leaf_that_is_only_moved_is_logged_once_and_its_twin_again(model, tmp_path):
    assert len(logged(tmp_path, model, visit(0, rests=(280, 360)) + visit(0))) == 2


def test_each_of_several_leaves_is_logged_when_it_joins(model, tmp_path):
    leaves = [(0, 500, 190, (130, 130)), (1, 500, 190, (500, 140)), (2, 500, 190, (320, 360))]
    frames = [frame for count in (1, 2, 3) for frame in [on_desk(DESK, *leaves[:count])] * 7]
    assert [row["label"] for row in logged(tmp_path, model, frames, every_leaf=True)] == list(map(name_of, range(3)))


def test_unknown_leaves_are_kept_to_be_taught(model, tmp_path):
    other = min(range(50, 60), key=lambda species: Identifier(model).identify(visit(species)[5]).familiarity)
    (row,) = logged(tmp_path, model, visit(other))
    assert (row["label"], row["score"]) == ("unknown", "")
    assert [each.path for each in read_collection(tmp_path)] == [tmp_path / row["photo"]]


def test_names_stay_text_and_within_the_folder(model, tmp_path):
    names = ("=1+1", "../Érable, 楓", *"cdef")
    rows = logged(tmp_path / "log", with_settings(model, tmp_path / "m.tflite", species=names), visit(0) + visit(1))
    assert [row["label"] for row in rows] == ["'=1+1", names[1]]
    assert (tmp_path / "log" / "sightings.csv").read_bytes().startswith(b"\xef\xbb\xbf")
    assert len(list((tmp_path / "log").glob("*/*.jpg"))) == 2
    assert all((tmp_path / "log" / row["photo"]).is_file() for row in rows)


@pytest.mark.parametrize("remains", [b"", b'"2024-05-01 10:00:00","synth', bytes(500)])
def test_a_log_is_continued_after_a_power_cut(model, tmp_path, remains):
    (first,) = logged(tmp_path, model, visit(0))
    with (tmp_path / "sightings.csv").open("ab") as file:
        file.write(remains)
    rows = logged(tmp_path, model, visit(1))
    assert (rows[0], rows[-1]["label"], len(rows)) == (first, name_of(1), 2 + bool(remains.strip(b"\0")))


def test_a_full_disk_is_reported_once_and_rows_wait(model, tmp_path, monkeypatch, capsys):
    sync, full = os.fsync, True

    def failing(descriptor):
        if full:
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
        sync(descriptor)

    def frames():
        nonlocal full
        yield from visit(0) + visit(1)
        full = False
        yield from visit(2)

    monkeypatch.setattr(os, "fsync", failing)
    rows = logged(tmp_path, model, frames())
    assert [(row["label"], bool(row["photo"])) for row in rows] == [(name_of(n), n == 2) for n in range(3)]
    assert capsys.readouterr().err.count(os.strerror(errno.ENOSPC)) == 1
    assert len(list(tmp_path.glob("*/*"))) == 1


def test_someone_elses_table_is_left_alone(model, tmp_path):
    (tmp_path / "sightings.csv").write_text("bird,count\nwren,2\n")
    with pytest.raises(LeafidError, match="other columns"):
        Recorder(tmp_path, Identifier(model))
    assert (tmp_path / "sightings.csv").read_text() == "bird,count\nwren,2\n"


def test_capture_groups_each_leaf_says_when_it_has_enough_and_never_overwrites(tmp_path):
    video = write_video(tmp_path / "clip.avi", [f for seed in range(5) for f in visit(0, seed, rests=(270, 370))])
    finished = call("leafid", "capture", "Oak", "--out", tmp_path / "data", "--source", video)
    rows = read_collection(tmp_path / "data")
    assert (len(rows), len({row.group for row in rows}), {row.label for row in rows}) == (10, 5, {"Oak"})
    assert sorted(finished.stdout.splitlines()) == [str(row.path) for row in rows]
    assert finished.stderr.count("enough") == 1
    before = {row.path: row.path.read_bytes() for row in rows}
    (added,) = capture("OAK", tmp_path / "data", map(RgbFrame, visit(1)))
    assert (added.parents[1].name, added.parent.name in {row.group for row in rows}) == ("Oak", False)
    assert {path: path.read_bytes() for path in before} == before


def test_capture_keeps_no_blurred_moving_or_empty_frame(tmp_path, capsys):
    blurred = [cv2.GaussianBlur(frame, (0, 0), 7) for frame in visit(0)]
    moving = [on_desk(DESK, (0, 1, 300, (x, 240))) for x in np.arange(160, 480, 25)]
    with pytest.raises(LeafidError, match="nothing was saved"):
        list(capture("Oak", tmp_path, map(RgbFrame, [*[DESK] * 9, *blurred, *moving])))
    assert "blurred" in capsys.readouterr().err
    assert not list(tmp_path.rglob("*.jpg"))


@pytest.mark.parametrize("name", ["../Oak", "", "test"])
def test_capture_refuses_a_name_that_is_no_species_folder(tmp_path, name):
    video = write_video(tmp_path / "clip.avi", [DESK])
    assert_one_line_error(call("leafid", "capture", name, "--out", tmp_path / "data", "--source", video), "cannot name")

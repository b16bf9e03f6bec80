import errno
import itertools
import os
import shutil
import subprocess

import pytest
from filelock import FileLock

import leafid_trainer
from leafid import LeafidError
from leafid_trainer import Run
from tests.helpers import command_line, contents, few_copies, wait_until

GCNN = {"min_branches": 3, "max_branches": 3}


def test_a_killed_trainer_resumes_to_the_unbroken_result_even_after_an_upgrade(run, leaves, tmp_path, monkeypatch):
    line = command_line("trainer", "grow", leaves, "--out", tmp_path, "--min-branches", 3, "--max-branches", 3)
    with subprocess.Popen(line, stderr=subprocess.PIPE, text=True) as trainer:
        wait_until(lambda: "Branch 1" in trainer.stderr.readline())
        trainer.kill()
    with pytest.raises(LeafidError, match="--resume"):
        Run.open(tmp_path)
    with pytest.raises(LeafidError, match="other options"):
        leafid_trainer.grow(leaves, tmp_path, resume=True, seed=1, **GCNN)
    monkeypatch.setattr("leafid_trainer.training.shipped_weights", lambda _: b"other weights")
    monkeypatch.setattr("leafid_trainer.api.shipped_locator", lambda: b"another locator")
    leafid_trainer.grow(leaves, tmp_path, resume=True, **GCNN)
    assert contents(tmp_path) == contents(run.folder)
    assert not (tmp_path / "unfinished").exists()


@pytest.mark.parametrize(
    "settings",
    [
        {
            "arch": "paper",
            "min_branches": 3,
            "max_branches": 3,
            "max_steps": 2,
            "step_pictures": 128,
            "first_pictures": 8,
        },
        {"arch": "binary-tree", "filters": (4,), "dense": (8,), "input_side": 16, "max_steps": 5, "pslm": False},
    ],
    ids=lambda settings: settings["arch"],
)
@few_copies()
def test_a_disk_that_keeps_filling_up_changes_nothing(leaves, tmp_path, monkeypatch, settings):
    unbroken = leafid_trainer.grow(leaves, tmp_path / "unbroken", **settings)
    writes, failures = itertools.count(1), []

    def sync(_):
        if next(writes) in (3, 6, 9, 12):
            raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(os, "fsync", sync)
    while not (tmp_path / "broken" / "manifest.json").exists():
        try:
            leafid_trainer.grow(leaves, tmp_path / "broken", resume=True, **settings)
        except OSError as error:
            failures.append(error.errno)
    assert failures == [errno.ENOSPC] * 4
    assert contents(tmp_path / "broken") == contents(unbroken.folder)


def test_a_run_is_replaced_only_when_asked_and_stays_whole_until_then(run, leaves, tmp_path, monkeypatch):
    folder = shutil.copytree(run.folder, tmp_path / "run")
    with pytest.raises(LeafidError, match="--overwrite"):
        leafid_trainer.grow(leaves, folder)
    assert leafid_trainer.grow(leaves, folder, resume=True, **GCNN).manifest == run.manifest
    with monkeypatch.context() as patch:
        patch.setattr("leafid_trainer.runs.run.write_store", lambda *_: 1 / 0)
        with pytest.raises(ZeroDivisionError):
            leafid_trainer.grow(leaves, folder, overwrite=True, max_branches=1)
    assert len(Run.open(folder).branches) == 3
    assert len(leafid_trainer.grow(leaves, folder, resume=True, max_branches=1).branches) == 1
    assert len(contents(folder)) == len(contents(run.folder))


@pytest.mark.parametrize("name", ["notes.txt", "manifest.json", "unfinished/draft.txt"])
def test_other_files_are_never_touched(leaves, tmp_path, name):
    (tmp_path / name).parent.mkdir(exist_ok=True)
    (tmp_path / name).write_text("mine")
    with pytest.raises(LeafidError, match=r"other files|not leafid's"):
        leafid_trainer.grow(leaves, tmp_path, overwrite=True)
    assert (tmp_path / name).read_text() == "mine"


@pytest.mark.parametrize("damage", ["manifest cut", "manifest gone", "plan cut"])
@few_copies()
def test_a_damaged_run_is_replaced_when_asked(run, leaves, tmp_path, monkeypatch, damage):
    folder = shutil.copytree(run.folder, tmp_path / "run")
    (folder / "manifest.json").unlink() if damage == "manifest gone" else os.truncate(folder / "manifest.json", 5)
    if damage == "plan cut":
        (folder / "unfinished").mkdir()
        (folder / "unfinished" / "plan.json").write_text("{")
    with pytest.raises(LeafidError, match=r"damaged.*--overwrite"):
        leafid_trainer.grow(leaves, folder, resume=True)
    assert len(leafid_trainer.grow(leaves, folder, overwrite=True, max_branches=1).rungs) == 1


@few_copies()
def test_a_run_inside_the_photos_resumes(leaves, tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(leaves / "train", tmp_path / "photos"))
    with monkeypatch.context() as patch, pytest.raises(ZeroDivisionError):  # noqa: PT012
        patch.setattr("leafid_trainer.training.train", lambda *_: 1 / 0)
        leafid_trainer.grow(".", "run", max_branches=1)
    assert len(leafid_trainer.grow(".", "run", max_branches=1, resume=True).species) == 6


def test_two_trainers_cannot_share_a_run(leaves, tmp_path):
    with FileLock(tmp_path / ".lock"), pytest.raises(LeafidError, match="another trainer"):
        leafid_trainer.grow(leaves, tmp_path, resume=True)


def test_damaged_and_newer_runs_name_the_cause(run, tmp_path):
    folder = shutil.copytree(run.folder, tmp_path / "run")
    os.truncate(folder / run.manifest["files"]["weights"], 1000)
    with pytest.raises(LeafidError, match="cut short"):
        _ = Run.open(folder).branches
    (folder / "manifest.json").write_text('{"format_version": 99}')
    with pytest.raises(LeafidError, match="upgrade leafid"):
        Run.open(folder)

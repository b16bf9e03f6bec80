from pathlib import Path

import pytest

from leafid import Identifier, LeafidError
from leafid.model.ladder import ladder_paths
from leafid_converters.folder import swap_files

OLD = {"model.tflite": b"old", "branches-01.tflite": b"old", "branches-02.tflite": b"old"}
NEW = {"branches-01.tflite": b"new", "model.tflite": b"new"}


def visible(folder):
    return {path.name: path.read_bytes() for path in folder.glob("*.tflite")}


@pytest.fixture
def folder(tmp_path):
    for name, content in OLD.items():
        (tmp_path / name).write_bytes(content)
    return tmp_path


def test_no_moment_of_a_swap_mixes_two_ladders_or_passes_for_a_whole_one(folder, monkeypatch):
    rename, seen = Path.replace, []

    def watched(source, target):
        rename(source, target)
        seen.append(now := visible(folder))
        if now not in (OLD, NEW):
            for use in (Identifier, ladder_paths):
                with pytest.raises(LeafidError, match="cut off"):
                    use(folder)

    monkeypatch.setattr(Path, "replace", watched)
    swap_files(folder, list(OLD), NEW)
    assert all(len(set(now.values())) <= 1 for now in seen)
    assert ({} in seen, visible(folder), len(list(folder.iterdir()))) == (True, NEW, 2)


@pytest.mark.parametrize("done_first", [False, True])
@pytest.mark.parametrize("failing", range(7))
def test_an_interruption_at_any_rename_puts_the_old_ladder_back(folder, monkeypatch, failing, done_first):
    rename, calls = Path.replace, []

    def interrupted(source, target):
        calls.append(source)
        if len(calls) - 1 != failing or done_first:
            rename(source, target)
        if len(calls) - 1 == failing:
            raise KeyboardInterrupt

    monkeypatch.setattr(Path, "replace", interrupted)
    with pytest.raises(KeyboardInterrupt):
        swap_files(folder, list(OLD), NEW)
    assert (visible(folder), len(list(folder.iterdir()))) == (OLD, 3)


def test_a_users_copy_is_no_rung(folder):
    (folder / "branches-01 (copy).tflite").touch()
    assert [path.name for path in ladder_paths(folder)] == ["branches-01.tflite", "branches-02.tflite"]

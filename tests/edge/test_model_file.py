import json
import shutil
import zipfile
from pathlib import Path

import pytest

from leafid import Identifier, LeafidError
from leafid.files import write_atomically
from leafid.model import file as model_file
from leafid.model.file import read_model
from leafid.model.ladder import STARTER_MODEL
from tests.helpers import ROOT, name_of, new_leaf, with_settings


def test_a_model_survives_rewriting(model, tmp_path):
    assert read_model(model).to_bytes() == model.read_bytes()
    names = ("Érable, 楓", *"abcde")
    assert read_model(with_settings(model, tmp_path / "m.tflite", species=names)).settings.species == names


@pytest.mark.parametrize(
    ("spoil", "cause"),
    [
        (lambda content: b"", "cut short"),
        (lambda content: content[: len(content) // 2], "cut short"),
        (lambda content: content[:-5], "cut short"),
        (lambda content: content[:9000] + bytes([content[9000] ^ 1]) + content[9001:], "damaged"),
        (lambda content: read_model(STARTER_MODEL).locator, "not a leafid model"),
        (lambda content: b"<html>not found</html>", "not a TFLite file"),
    ],
)
def test_bad_files_name_the_cause(model, tmp_path, spoil, cause):
    (tmp_path / "m.tflite").write_bytes(spoil(model.read_bytes()))
    with pytest.raises(LeafidError, match=cause):
        read_model(tmp_path / "m.tflite")


def test_a_newer_format_asks_for_an_upgrade(model, tmp_path, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(model_file, "FORMAT_VERSION", model_file.FORMAT_VERSION + 1)
        newer = with_settings(model, tmp_path / "m.tflite")
    with pytest.raises(LeafidError, match="upgrade leafid"):
        read_model(newer)


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda record: record["crop_rule"].update(twist=1), "setting twist"),
        (lambda record: record.update(colours="BGR"), "setting colours"),
        (lambda record: record["crop_rule"].update(reach="far"), "reach .* not a number"),
        (lambda record: record.pop("species"), "damaged"),
        (lambda record: record["species"].pop(), "do not fit"),
    ],
)
def test_settings_that_are_not_ours_name_the_cause(model, tmp_path, change, cause):
    (tmp_path / "m.tflite").write_bytes(read_model(model).graph)
    with zipfile.ZipFile(model) as old, zipfile.ZipFile(tmp_path / "m.tflite", "a") as new:
        change(record := json.loads(old.read("leafid.json")))
        new.writestr("leafid.json", json.dumps(record))
    with pytest.raises(LeafidError, match=cause):
        Identifier(tmp_path / "m.tflite")


@pytest.mark.parametrize("stored", sorted((ROOT / "tests" / "formats").iterdir()), ids=lambda path: path.name)
def test_a_model_of_each_format_version_names_its_leaves(stored):
    identifier = Identifier(stored / "model.tflite")
    assert identifier.settings.format_version == int(stored.name)
    assert [identifier.identify(new_leaf(n)).candidates[0].label for n in range(2)] == [name_of(0), name_of(1)]


def test_a_lazy_model_reads_its_teacher_only_when_asked_and_outlasts_a_new_file(staged_model, tmp_path):
    whole, path = read_model(staged_model), tmp_path / "m.tflite"
    content = bytearray(staged_model.read_bytes())
    content[content.index(whole.other_graphs["teacher.tflite"]) + 100] ^= 1
    path.write_bytes(content)
    damaged = read_model(path, lazily=True)
    assert damaged.other_graphs["quick.tflite"] == whole.other_graphs["quick.tflite"]
    for read in (lambda: damaged.other_graphs["teacher.tflite"], lambda: read_model(path)):
        with pytest.raises(LeafidError, match="damaged"):
            read()
    lazy = read_model(Path(shutil.copy(staged_model, path)), lazily=True)
    write_atomically(path, b"newer")
    assert lazy.to_bytes() == whole.to_bytes()

import pytest

from leafid import LeafidError
from leafid.model import file as model_file
from leafid.model.file import read_model
from leafid_trainer.weights import shipped_locator
from tests.helpers import with_settings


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
        (lambda content: shipped_locator(), "not a leafid model"),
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

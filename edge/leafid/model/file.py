"""The model file: a TFLite graph with an uncompressed zip appended. docs/model-file.md specifies it."""

import io
import json
import zipfile
import zlib
from dataclasses import asdict, dataclass
from pathlib import Path

from leafid.errors import LeafidError
from leafid.model.locate import CropRule

FORMAT_VERSION = 1
MAX_MODEL_BYTES = 500_000_000
MARKER = "leafid model"
LABELS_FILE = "labels.txt"
OTHER_LABELS = ("unknown", "no leaf")
"""What the last two outputs stand for."""
RECOMMENDED_FILE = "model.tflite"
RUNG_PATTERN = "branches-*.tflite"
STARTER_MODEL = Path(__file__).parents[1] / "data" / "starter.tflite"
_SETTINGS_FILE = "leafid.json"
_LOCATOR_FILE = "locator.tflite"


@dataclass(frozen=True)
class Settings:
    """What a model says about itself."""

    species: tuple[str, ...]
    architecture: str
    branches: int
    input_side: int
    precision: str
    parameters: int
    multiply_adds: int
    validation_top1: float
    """Measured through the device runtime, before the output layer learned from the validation pictures."""
    validation_pictures: int
    unknown_below: float | None
    no_leaf_below: float | None
    """The thresholds built into the graph; None where it never gives that verdict."""
    crop_rule: CropRule


@dataclass(frozen=True)
class ModelFile:
    settings: Settings
    graph: bytes
    locator: bytes | None

    def to_bytes(self) -> bytes:
        """The whole file. The same model always gives the same bytes."""
        record = {
            "format_version": FORMAT_VERSION,
            "graph_bytes": len(self.graph),
            "graph_crc32": zlib.crc32(self.graph),
        }
        members = {
            LABELS_FILE: "".join(f"{label}\n" for label in (*self.settings.species, *OTHER_LABELS)).encode(),
            _SETTINGS_FILE: json.dumps(record | asdict(self.settings), ensure_ascii=False).encode(),
        }
        if self.locator is not None:
            members[_LOCATOR_FILE] = self.locator
        file = io.BytesIO(self.graph)
        with zipfile.ZipFile(file, "a") as archive:
            for name, content in members.items():
                archive.writestr(zipfile.ZipInfo(name), content)
        return file.getvalue()


def rung_file(branches: int) -> str:
    """A rung's file name within a ladder."""
    return RUNG_PATTERN.replace("*", f"{branches:02d}")


def model_path(path: str | Path | None) -> Path:
    """The file that a user means: a ladder stands for its recommended rung, and None for the starter model."""
    path = STARTER_MODEL if path is None else Path(path)
    return path / RECOMMENDED_FILE if path.is_dir() else path


def ladder_of(model: Path | None) -> Path:
    """The ladder that a recommended rung stands in; any other file stands alone."""
    path = model_path(model)
    return path.parent if path.name == RECOMMENDED_FILE and any(path.parent.glob(RUNG_PATTERN)) else path


def ladder_paths(ladder: Path) -> list[Path]:
    """The rungs of a ladder, smallest first. A single file is a ladder of one rung."""
    paths = [ladder] if ladder.is_file() else sorted(ladder.glob(RUNG_PATTERN))
    if not paths:
        raise LeafidError(f"{ladder} holds no {RUNG_PATTERN}: give a folder that `convert` wrote, or one model")
    return paths


def read_model(path: Path) -> ModelFile:
    """Read and check a model file."""
    if not path.is_file():
        raise LeafidError(f"{path} does not exist: make a model with `convert RUN --int8 --out LADDER`")
    if path.stat().st_size > MAX_MODEL_BYTES:
        raise LeafidError(f"{path} is not a leafid model: it is over the limit of {MAX_MODEL_BYTES // 10**6} MB")
    content = path.read_bytes()
    damaged = LeafidError(f"{path} is cut short or damaged: copy or convert it again")
    if content[4:8] != b"TFL3":
        raise (
            damaged if len(content) < 8 else LeafidError(f"{path} is not a TFLite file: give one that `convert` wrote")
        )
    if MARKER.encode() not in content:
        raise LeafidError(f"{path} is a TFLite file, but not a leafid model: give one that `convert` wrote")
    try:
        with zipfile.ZipFile(io.BytesIO(content)) as archive:
            record = json.loads(archive.read(_SETTINGS_FILE))
            locator = archive.read(_LOCATOR_FILE) if _LOCATOR_FILE in archive.namelist() else None
    except (zipfile.BadZipFile, KeyError, ValueError, NotImplementedError) as error:
        raise damaged from error
    if (version := record.pop("format_version")) > FORMAT_VERSION:
        raise LeafidError(
            f"{path} has format version {version}, and this leafid reads {FORMAT_VERSION}: upgrade leafid"
        )
    graph = content[: record.pop("graph_bytes")]
    if zlib.crc32(graph) != record.pop("graph_crc32"):
        raise damaged
    record |= {"species": tuple(record["species"]), "crop_rule": CropRule(**record["crop_rule"])}
    return ModelFile(Settings(**record), graph, locator)

"""The model file: a TFLite graph with an uncompressed zip appended. docs/model-file.md specifies it."""

import io
import json
import zipfile
import zlib
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import asdict, dataclass, field, fields, replace
from functools import cache
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from leafid.errors import LeafidError
from leafid.model.ladder import SWAP_FOLDER
from leafid.model.locate import CropRule

FORMAT_VERSION = 2
MAX_MODEL_BYTES = 500_000_000
MARKER = "leafid model"
FRAME_MARKER = "leafid, from whole frames"
LABELS_FILE = "labels.txt"
OTHER_LABELS = ("unknown", "no leaf")
"""What the last two outputs stand for."""
_SETTINGS_FILE = "leafid.json"
_LOCATOR_FILE = "locator.tflite"
_SPACE_FILE = "space-{:02d}.npz"
Key = TypeVar("Key", str, int)
Record = TypeVar("Record", "Settings", "Stage", CropRule)


@dataclass(frozen=True)
class Stage:
    """One of the graphs that a frame passes in turn, until one is sure."""

    branches: int
    graph: str | None
    """Its name in the zip; None for the main graph."""
    input_side: int
    validation_top1: float
    """Of its rung, on all validation pictures."""
    exit_from: float | None = None
    """It answers from this `sureness`. With None, only as the last stage."""
    exit_unknown_below: float = 0.1
    """And only where "unknown" is lower than this, since a smaller rung is the worse judge of what it never saw."""
    validation_share: float = 1.0
    """The share of validation pictures that it answered."""
    teacher: str | None = None
    """The teacher's name, where this stage is one. Its second input takes the output of the stage before."""
    turn_below: float = 0.0
    """A teacher whose best score is lower sees the crop upside down too."""

    def exits(self, output: NDArray[Any]) -> Any:
        """Whether it is sure enough to answer, for one output or many."""
        if self.exit_from is None:
            return False
        return (sureness(output) >= self.exit_from) & (output[..., -2] < self.exit_unknown_below)


def sureness(output: NDArray[Any]) -> Any:
    """The best answer's share of all that is not "unknown", for one output or many."""
    return np.maximum(output[..., :-2].max(axis=-1), output[..., -1]) / (1 - output[..., -2] + 1e-7)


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
    """The thresholds built into the main graph; None where it never gives that verdict."""
    crop_rule: CropRule
    stages: tuple[Stage, ...] = ()
    """Empty where there is only the main graph."""
    cross_validated_top1: float | None = None
    """The better estimate, where there were few validation pictures. It is of the float network."""
    refuses_others: float | None = None
    """The share of other species' leaves that it is expected to call unknown."""
    taught: tuple[str, ...] = ()
    """Species that got pictures on the device after the figures were measured."""
    fast: int | None = None
    """Its number among a ladder's fast models, if it is one."""
    format_version: int = FORMAT_VERSION

    @property
    def all_stages(self) -> tuple[Stage, ...]:
        """The stages in order, the main graph among them."""
        return self.stages or (Stage(self.branches, None, self.input_side, self.validation_top1),)


@dataclass(frozen=True)
class ModelFile:
    settings: Settings
    graph: bytes
    locator: bytes | None
    other_graphs: Mapping[str, bytes] = field(default_factory=dict)
    spaces: Mapping[int, bytes] = field(default_factory=dict)
    """For each stage, by its branch count, what `leafid teach` needs."""

    def graph_of(self, stage: Stage) -> bytes:
        return self.graph if stage.graph is None else self.other_graphs[stage.graph]

    def leaving_at(self, index: int) -> "ModelFile":
        """This model as a frame meets it that runs all stages up to this one, and no further."""
        stages = tuple(replace(stage, exit_from=None) for stage in self.settings.all_stages[: index + 1])
        last = stages[-1]
        settings = replace(self.settings, stages=stages, branches=last.branches, validation_top1=last.validation_top1)
        graphs = {stage.graph: self.other_graphs[stage.graph] for stage in stages if stage.graph}
        return replace(self, settings=settings, other_graphs=graphs)

    def to_bytes(self) -> bytes:
        """The whole file. The same model always gives the same bytes."""
        record = {"graph_bytes": len(self.graph), "graph_crc32": zlib.crc32(self.graph)}
        record |= asdict(self.settings) | {"format_version": FORMAT_VERSION}
        members = {
            LABELS_FILE: labels_file(self.settings.species),
            _SETTINGS_FILE: json.dumps(record, ensure_ascii=False).encode(),
        }
        if self.locator is not None:
            members[_LOCATOR_FILE] = self.locator
        members |= {_SPACE_FILE.format(branches): space for branches, space in sorted(self.spaces.items())}
        return with_zip(self.graph, {**members, **self.other_graphs})


def labels_file(species: Sequence[str]) -> bytes:
    return "".join(f"{label}\n" for label in (*species, *OTHER_LABELS)).encode()


def with_zip(graph: bytes, members: Mapping[str, bytes]) -> bytes:
    file = io.BytesIO(graph)
    with zipfile.ZipFile(file, "a") as archive:
        for name, content in members.items():
            archive.writestr(zipfile.ZipInfo(name), content)
    return file.getvalue()


def read_model(path: Path, lazily: bool = False) -> ModelFile:
    """Read and check a model file.

    `lazily` leaves the further graphs and the spaces on disk until they are used. The file stays open meanwhile.
    """
    if not path.is_file():
        if (path.parent / SWAP_FOLDER).exists():
            raise LeafidError(f"{path} is missing, since a conversion into its folder was cut off: convert again")
        raise LeafidError(f"{path} does not exist: make a model with `convert RUN --int8 --out LADDER`")
    if path.stat().st_size > MAX_MODEL_BYTES:
        raise LeafidError(f"{path} is not a leafid model: it is over the limit of {MAX_MODEL_BYTES // 10**6} MB")
    with _damage_explained(path), path.open("rb") as file:
        archive = zipfile.ZipFile(path)
        record = json.loads(archive.read(_SETTINGS_FILE))
        if (version := record["format_version"]) > FORMAT_VERSION:
            raise LeafidError(
                f"{path} has format version {version}, and this leafid reads {FORMAT_VERSION}: upgrade leafid"
            )
        graph = file.read(record.pop("graph_bytes"))
        if zlib.crc32(graph) != record.pop("graph_crc32"):
            raise _why_unreadable(path)
        record["crop_rule"] = _typed(path, CropRule, record["crop_rule"])
        record["stages"] = tuple(_typed(path, Stage, stage) for stage in record.get("stages", ()))
        record["taught"] = tuple(record.get("taught", ()))
        settings = _typed(path, Settings, record | {"species": tuple(record["species"])})
        locator = archive.read(_LOCATOR_FILE) if _LOCATOR_FILE in archive.namelist() else None
        others = _Members(path, archive, {stage.graph: stage.graph for stage in settings.stages if stage.graph})
        names = {stage.branches: _SPACE_FILE.format(stage.branches) for stage in settings.all_stages}
        spaces = _Members(path, archive, {key: name for key, name in names.items() if name in archive.namelist()})
    if lazily:
        return ModelFile(settings, graph, locator, others, spaces)
    with archive:
        return ModelFile(settings, graph, locator, dict(others), dict(spaces))


class _Members(Mapping[Key, bytes]):
    """Files of a zip, each read once, and only when asked for."""

    def __init__(self, path: Path, archive: zipfile.ZipFile, names: Mapping[Key, str]) -> None:
        self._path, self._read = path, cache(archive.read)
        self._entries: dict[Key, zipfile.ZipInfo] = {key: archive.getinfo(name) for key, name in names.items()}

    def __getitem__(self, key: Key) -> bytes:
        entry = self._entries[key]
        with _damage_explained(self._path):
            return self._read(entry)

    def __iter__(self) -> Iterator[Key]:
        return iter(self._entries)

    def __len__(self) -> int:
        return len(self._entries)


@contextmanager
def _damage_explained(path: Path) -> Iterator[None]:
    try:
        yield
    except (
        zipfile.BadZipFile,
        KeyError,
        ValueError,
        TypeError,
        AttributeError,
        NotImplementedError,
        EOFError,
    ) as error:
        raise _why_unreadable(path) from error


def _typed(path: Path, kind: type[Record], record: dict[str, Any]) -> Record:
    types = {each.name: each.type for each in fields(kind)}
    if unknown := sorted(set(record) - set(types)):
        raise LeafidError(f"{path} has the setting {unknown[0]}, which this leafid does not know: upgrade leafid")
    if wrong := [name for name in record if types[name] in (int, float) and not isinstance(record[name], int | float)]:
        raise LeafidError(f"the setting {wrong[0]} of {path} is not a number: convert the model again")
    return kind(**record)


def _why_unreadable(path: Path) -> LeafidError:
    content = path.read_bytes()
    if len(content) >= 8 and content[4:8] != b"TFL3":
        return LeafidError(f"{path} is not a TFLite file: give one that `convert` wrote")
    if len(content) >= 8 and MARKER.encode() not in content:
        return LeafidError(f"{path} is a TFLite file, but not a leafid model: give one that `convert` wrote")
    if FRAME_MARKER.encode() in content:
        return LeafidError(f"{path} is for MediaPipe and other runtimes: give leafid the model.tflite beside it")
    return LeafidError(f"{path} is cut short or damaged: copy or convert it again")

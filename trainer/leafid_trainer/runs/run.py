"""A run: the folder that training leaves. docs/run-format.md specifies it."""

import hashlib
import json
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np
from safetensors.numpy import load

from leafid.augment.copies import Cropping
from leafid.errors import LeafidError
from leafid.files import write_atomically
from leafid.model.locate import CropRule
from leafid_trainer.architectures.base import Architecture
from leafid_trainer.data.store import Packed, Store, write_store
from leafid_trainer.networks.graph import Array, Branch, unpack_branches
from leafid_trainer.options import Options
from leafid_trainer.runs.migrations import manifest_from_version_1, split_from_version_1
from leafid_trainer.runs.records import Contents, Manifest, PictureRecord, Rung

FORMAT_VERSION = 2
MANIFEST = "manifest.json"
UNFINISHED = "unfinished"
_STORED_FILES = {
    **dict.fromkeys(["weights", "leaf", "sharp", "leafness", "bank"], "safetensors"),
    **dict.fromkeys(["network", "split"], "json"),
    **dict.fromkeys(["locator", "teacher"], "tflite"),
    "pictures": "zip",
}
_DIGEST_LENGTH = 12


def to_json(value: object) -> bytes:
    return json.dumps(value, indent=1).encode()


@dataclass(frozen=True)
class Run:
    """A finished run. Its files are read when they are first needed."""

    folder: Path
    manifest: Manifest

    @classmethod
    def open(cls, folder: str | Path) -> "Run":
        folder = Path(folder)
        if not (folder / MANIFEST).is_file():
            if (folder / UNFINISHED).is_dir():
                raise LeafidError(f"{folder} is unfinished: run its `trainer` command again with --resume")
            raise LeafidError(f"{folder} is not a run: make one with `trainer grow DATA --out RUN`")
        try:
            manifest = json.loads((folder / MANIFEST).read_bytes())
            if (version := manifest["format_version"]) > FORMAT_VERSION:
                raise LeafidError(
                    f"{folder} has format version {version}, and this leafid reads {FORMAT_VERSION}: upgrade leafid"
                )
            if version == 1:
                manifest_from_version_1(manifest)
            Options(**manifest["options"])
            return cls(folder, Manifest(**{name: manifest[name] for name in Manifest.__annotations__}))  # type: ignore[typeddict-item]
        except (ValueError, KeyError, TypeError) as error:
            raise LeafidError(f"{folder / MANIFEST} is damaged, or not leafid's: copy the run again") from error

    def _path(self, role: str) -> Path:
        path = self.folder / Path(self.manifest["files"][role]).name
        if not path.is_file():
            raise LeafidError(f"{path} is missing: copy the whole run again")
        return path

    def _read(self, role: str) -> bytes:
        path = self._path(role)
        if _file_name(role, content := path.read_bytes()) != path.name:
            raise LeafidError(f"{path} is cut short or damaged: copy the run again")
        return content

    @property
    def species(self) -> list[str]:
        return list(self.manifest["species"])

    @property
    def rungs(self) -> list[Rung]:
        return list(self.manifest["rungs"])

    @property
    def student_rungs(self) -> list[Rung]:
        """All but the teacher's."""
        return [rung for rung in self.rungs if rung["kind"] != "teacher"]

    @property
    def options(self) -> Options:
        return Options(**self.manifest["options"])

    @cached_property
    def arrays(self) -> dict[str, Array]:
        return dict(load(self._read("weights")))

    @cached_property
    def branches(self) -> list[Branch]:
        """The teacher is not among them."""
        return unpack_branches(json.loads(self._read("network")), self.arrays)

    @cached_property
    def teacher(self) -> bytes | None:
        """The teacher's graph, where it is the last rung."""
        return self.weight_files(["teacher"]).get("teacher")

    def weight_files(self, names: Sequence[str]) -> dict[str, bytes]:
        """Those that the run has."""
        return {name: self._read(name) for name in names if name in self.manifest["files"]}

    def starting_weights(self, architecture: Architecture) -> dict[str, bytes]:
        """The files that its shipped branches came from."""
        kept = self.weight_files(architecture.weight_files)
        return kept or architecture.files_behind(self.branches, self._leaf_probes())

    def _leaf_probes(self) -> dict[int, Array]:
        """By branch count, the "no leaf" probe that is built into the rung's output layer."""
        layers = {rung["branches"]: f"final/{rung['branches']}" for rung in self.student_rungs}
        return {
            count: np.append(self.arrays[f"{layer}/projection"][:, -1], self.arrays[f"{layer}/offset"][-1])
            for count, layer in layers.items()
            if f"{layer}/no_leaf_below" in self.arrays
        }

    @cached_property
    def split(self) -> list[PictureRecord]:
        """Every labelled picture that training read, with its role and the network's opinion of it."""
        pictures = json.loads(self._read("split"))
        if self.manifest["format_version"] == 1:
            split_from_version_1(pictures, self.manifest["single_group_species"])
        return list(pictures)

    @cached_property
    def cropping(self) -> Cropping:
        locator, crops = self.weight_files(["locator"]).get("locator"), self.manifest["crops"]
        return Cropping(crops["side"], locator, CropRule(**crops["rule"]), crops["restages"], self.options.seed)

    def open_pictures(self) -> Store:
        """The kept pictures. An entry's `split` is `val`, `train`, or empty where PSLM left it unused."""
        return Store(self._path("pictures"))


def _file_name(role: str, content: bytes) -> str:
    return f"{role}-{hashlib.sha256(content).hexdigest()[:_DIGEST_LENGTH]}.{_STORED_FILES[role]}"


def stored_files(folder: Path) -> list[Path]:
    """The files in a folder that have a name which only a run gives."""
    digest = "[0-9a-f]" * _DIGEST_LENGTH
    return [path for role, suffix in _STORED_FILES.items() for path in folder.glob(f"{role}-{digest}.{suffix}")]


def write_run(folder: Path, contents: Contents, files: Mapping[str, bytes], pictures: Iterable[Packed]) -> Run:
    """Files are named by their content and the manifest comes last, so an earlier run stays whole until then."""
    names = {role: _file_name(role, content) for role, content in files.items()}
    for role, content in files.items():
        write_atomically(folder / names[role], content)
    # The split lists the digest of every picture.
    names["pictures"] = _file_name("pictures", files["split"])
    write_store(folder / names["pictures"], pictures)
    manifest: Manifest = {"format_version": FORMAT_VERSION, **contents, "files": names}
    write_atomically(folder / MANIFEST, to_json(manifest))
    for path in stored_files(folder):
        if path.name not in names.values():
            path.unlink()
    return Run.open(folder)

"""A run: the folder that training leaves. docs/run-format.md specifies it."""

import hashlib
import json
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
from safetensors.numpy import load, save

from leafid.errors import LeafidError
from leafid.files import write_atomically
from leafid.model.locate import CropRule
from leafid_trainer.augment.examples import Cropping
from leafid_trainer.data.store import Packed, Store, write_store
from leafid_trainer.networks.graph import Array, Branch, unpack_branches
from leafid_trainer.options import Options

FORMAT_VERSION = 1
MANIFEST = "manifest.json"
UNFINISHED = "unfinished"
KEPT_PICTURES = 100
"""The most pictures of one species that a run keeps."""
_STORED_FILES = {"weights": "safetensors", "network": "json", "split": "json", "locator": "tflite", "pictures": "zip"}


def pack_arrays(arrays: Mapping[str, Array], metadata: dict[str, str] | None = None) -> bytes:
    # safetensors would write a transposed array's bytes as they lie.
    return bytes(save({name: np.ascontiguousarray(array) for name, array in arrays.items()}, metadata))


def to_json(value: object) -> bytes:
    return json.dumps(value, indent=1).encode()


@dataclass(frozen=True)
class Run:
    """A finished run. Its files are read when they are first needed."""

    folder: Path
    manifest: dict[str, Any]

    @classmethod
    def open(cls, folder: str | Path) -> "Run":
        folder = Path(folder)
        if not (folder / MANIFEST).is_file():
            if (folder / UNFINISHED).is_dir():
                raise LeafidError(f"{folder} is unfinished: run its `trainer` command again with --resume")
            raise LeafidError(f"{folder} is not a run: make one with `trainer grow DATA --out RUN`")
        try:
            manifest = json.loads((folder / MANIFEST).read_bytes())
            version = manifest["format_version"]
        except (ValueError, KeyError, TypeError) as error:
            raise LeafidError(f"{folder / MANIFEST} is damaged, or not leafid's: copy the run again") from error
        if version > FORMAT_VERSION:
            raise LeafidError(
                f"{folder} has format version {version}, and this leafid reads {FORMAT_VERSION}: upgrade leafid"
            )
        return cls(folder, manifest)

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
    def rungs(self) -> list[dict[str, Any]]:
        """For each branch count: `branches`, `parameters`, `validation_top1` and more."""
        return list(self.manifest["rungs"])

    @property
    def options(self) -> Options:
        return Options(**self.manifest["options"])

    @cached_property
    def arrays(self) -> dict[str, Array]:
        return dict(load(self._read("weights")))

    @cached_property
    def branches(self) -> list[Branch]:
        return unpack_branches(json.loads(self._read("network")), self.arrays)

    @cached_property
    def split(self) -> list[dict[str, Any]]:
        """Every picture that training read, with its role and the network's opinion of it."""
        return list(json.loads(self._read("split")))

    @cached_property
    def cropping(self) -> Cropping:
        locator = self._read("locator") if "locator" in self.manifest["files"] else None
        crops = self.manifest["crops"]
        return Cropping(crops["side"], locator, CropRule(**crops["rule"]), crops["restages"], self.options.seed)

    def open_pictures(self) -> Store:
        """The kept pictures. An entry's `split` is `val`, `train`, or empty where PSLM left it unused."""
        return Store(self._path("pictures"))


def _file_name(role: str, content: bytes) -> str:
    return f"{role}-{hashlib.sha256(content).hexdigest()[:12]}.{_STORED_FILES[role]}"


def write_run(folder: Path, manifest: dict[str, Any], files: Mapping[str, bytes], pictures: Iterable[Packed]) -> Run:
    """Files are named by their content and the manifest comes last, so an earlier run stays whole until then."""
    names = {role: _file_name(role, content) for role, content in files.items()}
    for role, content in files.items():
        write_atomically(folder / names[role], content)
    # The split lists the digest of every picture.
    names["pictures"] = _file_name("pictures", files["split"])
    write_store(folder / names["pictures"], pictures)
    write_atomically(folder / MANIFEST, to_json({"format_version": FORMAT_VERSION, **manifest, "files": names}))
    for role, suffix in _STORED_FILES.items():
        for path in folder.glob(f"{role}-{'[0-9a-f]' * 12}.{suffix}"):
            if path.name not in names.values():
                path.unlink()
    return Run.open(folder)

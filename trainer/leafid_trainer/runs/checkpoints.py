"""What a cut-off run keeps of its work.

A resumed run starts from the beginning, and takes each slow result from here instead of computing it. Training is
deterministic, so it meets the same steps in the same order, and ends with the same bytes.
"""

import hashlib
from collections.abc import Callable, Mapping
from pathlib import Path

from safetensors import SafetensorError
from safetensors.numpy import load

from leafid.errors import LeafidError
from leafid.files import write_atomically
from leafid_trainer.networks.graph import Array, pack_arrays


class Checkpoints:
    def __init__(self, folder: Path) -> None:
        self.folder = folder

    def _path(self, key: object) -> Path:
        return self.folder / f"checkpoint-{hashlib.sha256(ascii(key).encode()).hexdigest()[:16]}.safetensors"

    def load(self, key: object) -> dict[str, Array] | None:
        """The arrays that were saved last under a key of strings and numbers, if any."""
        if not (path := self._path(key)).exists():
            return None
        try:
            return dict(load(path.read_bytes()))
        except SafetensorError as error:
            raise LeafidError(f"{path} is damaged: start again with --overwrite in place of --resume") from error

    def save(self, key: object, arrays: Mapping[str, Array]) -> None:
        write_atomically(self._path(key), pack_arrays(arrays))

    def file(self, name: str, make: Callable[[], bytes]) -> bytes:
        """A file that is made once, so that the run goes on from the same weights even after an upgrade."""
        if not (path := self.folder / name).exists():
            write_atomically(path, make())
        return path.read_bytes()

"""Pictures decoded once and kept small, in a zip: the trainer's cache, and what a run keeps of the originals."""

import json
import zipfile
from collections.abc import Iterable, Sequence
from dataclasses import asdict, dataclass
from pathlib import Path

import cv2
import numpy as np

from leafid.augment.cutout import Mask
from leafid.errors import LeafidError
from leafid.files import replacing
from leafid.inputs.duplicates import FINGERPRINT_SIDE
from leafid.inputs.frames import Pixels

_INDEX = "index.json"


@dataclass(frozen=True)
class Entry:
    """What is known of one stored picture."""

    key: str
    """A digest of its pixels."""
    name: str
    """Its path from the collection's folder, for reports."""
    label: str
    """Empty for an unlabelled picture and for a counter-example."""
    split: str
    group: str
    collection: str = ""
    """The name of the folder or list that it came from."""
    answer: str = ""
    """For a counter-example, "unknown" or "no leaf"."""
    taken: float | None = None
    """The camera's clock, in seconds."""
    series: str = ""
    """Without a group: shared by the pictures that seem to show one plant."""


Packed = tuple[Entry, dict[str, bytes]]
"""An entry, and its files by suffix."""


class Store:
    """Reads a zip of pictures, from any thread."""

    def __init__(self, path: Path) -> None:
        try:
            self._zip = zipfile.ZipFile(path)
        except zipfile.BadZipFile as error:
            raise LeafidError(f"{path} is cut short or damaged: copy the run again") from error
        self._names = set(self._zip.namelist())
        index = json.loads(self._zip.read(_INDEX))
        self.entries = [Entry(**entry) for entry in index["entries"]]
        self.skipped: list[str] = index["skipped"]

    def close(self) -> None:
        self._zip.close()

    def packed(self, index: int, suffixes: Sequence[str] = ("picture", "mask", "fingerprint")) -> Packed:
        entry = self.entries[index]
        names = {suffix: f"{entry.key}.{suffix}" for suffix in suffixes}
        try:
            return entry, {suffix: self._zip.read(name) for suffix, name in names.items() if name in self._names}
        except zipfile.BadZipFile as error:
            raise LeafidError(f"{self._zip.filename} is damaged: copy the run again") from error

    def has_mask(self, index: int) -> bool:
        return f"{self.entries[index].key}.mask" in self._names

    def read(self, index: int) -> tuple[Pixels, Mask | None]:
        """The picture, and the leaf's mask where it lies on a plain sheet."""
        files = self.packed(index, ("picture", "mask"))[1]
        picture = cv2.cvtColor(_decode(files["picture"]), cv2.COLOR_BGR2RGB)
        return picture, _decode(files["mask"]) if "mask" in files else None

    def fingerprints(self) -> Pixels:
        """A tiny grey version of each whole picture, one to a row, for finding copies."""
        prints = b"".join(self.packed(index, ["fingerprint"])[1]["fingerprint"] for index in range(len(self.entries)))
        return np.frombuffer(prints, np.uint8).reshape(-1, FINGERPRINT_SIDE, FINGERPRINT_SIDE)


def _decode(content: bytes) -> Pixels:
    return np.asarray(cv2.imdecode(np.frombuffer(content, np.uint8), cv2.IMREAD_UNCHANGED))


def write_store(path: Path, pictures: Iterable[Packed | str]) -> None:
    """Write pictures, and the reasons why others were skipped, all or nothing."""
    entries, skipped, written = [], [], set()
    with replacing(path) as file, zipfile.ZipFile(file, "w") as archive:
        for picture in pictures:
            if isinstance(picture, str):
                skipped.append(picture)
                continue
            entry, files = picture
            entries.append(asdict(entry))
            for suffix, content in files.items() if entry.key not in written else ():
                archive.writestr(zipfile.ZipInfo(f"{entry.key}.{suffix}"), content)
            written.add(entry.key)
        archive.writestr(zipfile.ZipInfo(_INDEX), json.dumps({"entries": entries, "skipped": skipped}))

"""Pictures decoded once and kept small, in a zip: the trainer's cache, and what a run keeps of the originals."""

import hashlib
import json
import zipfile
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import asdict, dataclass
from pathlib import Path

import cv2
import numpy as np
from tqdm import tqdm

from leafid.errors import LeafidError, PictureError
from leafid.files import replacing
from leafid.inputs.collection import Row
from leafid.inputs.frames import Box, Pixels, RgbFrame
from leafid.inputs.pictures import read_picture
from leafid.messages import say
from leafid.model.locate import Cropper, CropRule
from leafid.parallel import in_parallel, per_thread
from leafid_trainer.augment.cutout import Mask, cut_out

STORED_SIDE = 512
FINGERPRINT_SIDE = 24
_LOSSLESS_SIDE = 128
_SURROUNDINGS = 1.35
_INDEX = "index.json"


@dataclass(frozen=True)
class Entry:
    """What is known of one stored picture."""

    key: str
    """A digest of its pixels."""
    name: str
    """Its path within the collection, for reports."""
    label: str
    split: str
    group: str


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


def pack_rows(rows: Sequence[Row], root: Path, locator: bytes | None) -> Iterator[Packed | str]:
    """Decode the rows on all cores. A broken picture is named, and gives the reason in its place."""
    cropper = per_thread(lambda: Cropper(STORED_SIDE, locator, CropRule()))

    def pack(row: Row) -> Packed | str:
        name = row.path.relative_to(root).as_posix() if row.path.is_relative_to(root) else row.path.name
        try:
            whole = read_picture(row.path).rgb
        except PictureError as error:
            say(f"Skipped {error}")
            return str(error).replace(str(row.path), name)
        picture = whole
        if max(whole.shape) > STORED_SIDE:
            picture = _shrunk(_surroundings(whole, cropper().locate(RgbFrame(whole))))
        kind = (".png", ()) if max(picture.shape) <= _LOSSLESS_SIDE else (".jpg", (cv2.IMWRITE_JPEG_QUALITY, 92))
        grey = cv2.cvtColor(whole, cv2.COLOR_RGB2GRAY)
        files = {
            "picture": cv2.imencode(kind[0], cv2.cvtColor(picture, cv2.COLOR_RGB2BGR), kind[1])[1].tobytes(),
            "fingerprint": cv2.resize(grey, (FINGERPRINT_SIDE,) * 2, interpolation=cv2.INTER_AREA).tobytes(),
        }
        if locator is not None and (mask := cut_out(picture)) is not None:
            files["mask"] = cv2.imencode(".png", mask, (cv2.IMWRITE_PNG_BILEVEL, 1))[1].tobytes()
        key = hashlib.sha256(files["picture"] + files["fingerprint"]).hexdigest()[:16]
        return Entry(key, name, row.label, row.split, row.group), files

    yield from tqdm(in_parallel(pack, rows), "Reading pictures", len(rows), leave=False, disable=None)


def _surroundings(picture: Pixels, box: Box | None) -> Pixels:
    """The leaf and a rim around it, so that a small leaf in a large photo keeps its detail."""
    if box is None:
        return picture
    reach = max(_SURROUNDINGS * float(np.hypot(*box.down)), STORED_SIDE / 2)
    left, top = (max(0, round(middle - reach)) for middle in box.centre)
    right, bottom = (round(middle + reach) for middle in box.centre)
    return picture[top:bottom, left:right]


def _shrunk(picture: Pixels) -> Pixels:
    scale = min(1, STORED_SIDE / max(picture.shape))
    size = [max(1, round(side * scale)) for side in picture.shape[1::-1]]
    return cv2.resize(picture, size, interpolation=cv2.INTER_AREA)

"""The pictures that shared weights may learn from."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import cv2
import numpy as np

from leafid.augment.cutout import Mask, cut_out
from leafid.errors import LeafidError
from leafid.inputs.collection import Row, read_collection
from leafid.inputs.folders import find_pictures
from leafid.inputs.frames import Pixels
from leafid.inputs.pictures import read_picture
from leafid.parallel import in_parallel


@dataclass(frozen=True)
class Specimen:
    picture: Pixels
    mask: Mask | None
    blade: Mask | None
    """The mask without its stalk, and with the gaps between lobes and leaflets closed."""
    label: str = ""


def shared_rows(collections: Sequence[Path]) -> list[Row]:
    """Rows that are test rows in none of the collections, each picture once."""
    rows = [row for collection in collections for row in read_collection(collection)]
    tested = {row.path.resolve() for row in rows if row.split == "test"}
    return [row for path, row in {row.path.resolve(): row for row in rows}.items() if path not in tested]


def read_specimens(rows: Sequence[Row]) -> list[Specimen]:
    def read(row: Row) -> Specimen:
        picture = read_picture(row.path).rgb
        mask = cut_out(picture)
        return Specimen(picture, mask, None if mask is None else _blade(mask), row.label)

    return list(in_parallel(read, rows))


def read_photos(folder: Path) -> list[Pixels]:
    if not (paths := find_pictures(folder)):
        raise LeafidError(f"{folder} holds no pictures: give --backgrounds a folder of photos without leaves")
    return [picture.rgb for picture in in_parallel(read_picture, paths)]


def _blade(mask: Mask) -> Mask:
    length = max(cv2.boundingRect(mask)[2:])
    opened = cv2.morphologyEx(mask, cv2.MORPH_OPEN, np.ones((int(0.012 * length) * 2 + 1,) * 2, np.uint8))
    # Needles and fine leaflets are as thin as a stalk.
    blade: Mask = opened if opened.sum() > 0.7 * mask.sum() else mask
    radius = int(0.09 * length) + 1
    padded = np.pad(blade, 2 * radius)
    grown = cv2.distanceTransform(255 - padded, cv2.DIST_L2, 3) <= radius
    closed = cv2.distanceTransform(grown.astype(np.uint8), cv2.DIST_L2, 3) > radius
    return np.asarray(closed[2 * radius : -2 * radius, 2 * radius : -2 * radius] * np.uint8(255) | blade)

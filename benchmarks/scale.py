"""Default growth, with the teacher, on ten times the pictures and species of weeds.csv."""

from functools import partial
from pathlib import Path

import cv2
import numpy as np

from benchmarks.common import COLUMNS, folders, report, write_list
from leafid.inputs.collection import Row
from leafid.parallel import in_parallel

TIMES = 10


def variant(row: Row, number: int, folder: Path) -> Row:
    """The picture as one of another species: turned, with its colours mixed. Only time and memory are measured."""
    random, path = np.random.default_rng(number), folder / f"{number}-{row.path.name}"
    if not path.exists():
        picture = cv2.transform(cv2.imread(str(row.path)), np.eye(3)[random.permutation(3)])
        size = picture.shape[1::-1]
        turn = cv2.getRotationMatrix2D((size[0] / 2, size[1] / 2), 360 / TIMES * number, 1)
        turned = cv2.warpAffine(picture, turn, size, borderMode=cv2.BORDER_REPLICATE)
        cv2.imwrite(str(path), turned, (cv2.IMWRITE_JPEG_QUALITY, 85))
    return Row(path, f"{row.label} {number}", "train")


def main() -> None:
    data, work = folders(__doc__)
    rows, folder = COLUMNS["weeds"].training_rows(data), work / "variants"
    folder.mkdir(exist_ok=True)
    many = [each for n in range(TIMES) for each in in_parallel(partial(variant, number=n, folder=folder), rows)]
    listed = write_list(work / "tenfold.csv", many)
    report(f"{len(many):,} pictures", "trainer", "grow", listed, "--out", listed.with_suffix(""), "--overwrite")


if __name__ == "__main__":
    main()

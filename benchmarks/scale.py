"""Default growth, with the teacher, on 1,500 hard pictures and on ten times as many pictures and species."""

from dataclasses import replace
from functools import partial
from itertools import chain
from pathlib import Path

import cv2
import numpy as np

from benchmarks.common import arguments, report, write_list
from leafid.inputs.collection import Row, read_collection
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
    return Row(path, f"{row.label} {number}", "train", f"{row.group} {number}")


def main() -> None:
    data, work, sizes = arguments(__doc__, ["1500", "15000"])
    photos = [row for row in read_collection(data / "field.csv") if row.kind == "photograph"]
    rows = [replace(row, split="train") for row in (*photos, *read_collection(data / "beans.csv"))][:1500]
    (folder := work / "variants").mkdir(exist_ok=True)
    for size in sizes:
        variants = (in_parallel(partial(variant, number=n, folder=folder), rows) for n in range(TIMES))
        listed = write_list(work / f"scale{size}.csv", rows if size == "1500" else chain.from_iterable(variants))
        report(f"{size} pictures", "trainer", "grow", listed, "--out", listed.with_suffix(""), "--overwrite")


if __name__ == "__main__":
    main()

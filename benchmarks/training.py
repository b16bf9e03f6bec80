"""Time and memory of training, converting and adding species. Run it on an idle machine."""

import shutil
from pathlib import Path

import cv2

from benchmarks.common import COLUMNS, int8_model, report, run_parts, scored, write_list
from leafid.inputs.collection import read_collection
from leafid.inputs.pictures import read_picture
from leafid.messages import percent
from leafid.parallel import in_parallel
from leafid_trainer import Run, grow


def large_photos(collection: Path, folder: Path) -> Path:
    """500 scans of 20 species, each enlarged onto a sheet of 4000 x 3000."""
    rows = [row for row in read_collection(collection) if row.split == "train"]
    labels = [row.label for row in rows]
    species = [label for label in dict.fromkeys(labels) if labels.count(label) >= 25][:20]

    def enlarge(path_and_label: tuple[Path, str]) -> None:
        path, label = path_and_label
        scan = read_picture(path).rgb[..., ::-1]
        matrix = cv2.getRotationMatrix2D((0, 0), 0, 2400 / max(scan.shape))
        matrix[:, 2] = 900, 300
        (folder / label).mkdir(parents=True, exist_ok=True)
        cv2.imwrite(
            str(folder / label / path.name), cv2.warpAffine(scan, matrix, (4000, 3000), borderValue=scan[0, 0].tolist())
        )

    shutil.rmtree(folder, ignore_errors=True)
    list(
        in_parallel(
            enlarge, [(row.path, label) for label in species for row in [r for r in rows if r.label == label][:25]]
        )
    )
    return folder


def hard(data: Path, work: Path) -> None:
    """1,500 pictures that need a learned branch and the teacher: field.csv's photos on the tree, and some scans."""
    rows = sorted(COLUMNS["field photos"].training_rows(data), key=lambda row: (row.kind != "photograph", row.label))
    collection = write_list(work / "hard.csv", rows[:1500])
    report("grow on 1,500 hard pictures", "trainer", "grow", collection, "--out", work / "hard", "--overwrite")


def one_branch(data: Path, work: Path) -> None:
    options = "--out", work / "one-branch", "--overwrite", "--max-branches", 1
    report("grow one branch on paper40.csv", "trainer", "grow", data / "paper40.csv", *options)


def adding(data: Path, work: Path) -> None:
    collection, run = data / "paper40.csv", work / "paper40-0"
    report("grow on paper40.csv", "trainer", "grow", collection, "--out", run, "--overwrite")
    report("convert --int8", "convert", run, "--int8", "--out", run / "ladder")

    rows = read_collection(collection)
    later = sorted({row.label for row in rows})[::4]
    old = grow(write_list(work / "thirty.csv", [r for r in rows if r.label not in later]), work / "thirty", resume=True)
    ten = write_list(work / "ten.csv", [row for row in rows if row.label in later])
    report("add 10 species to 30", "trainer", "add", old.folder, ten, "--out", work / "forty", "--overwrite")
    shutil.rmtree(work / "forty" / "ladder", ignore_errors=True)
    added, at_once = (percent(scored(int8_model(Run.open(each)), collection)["top1"]) for each in (work / "forty", run))
    print(f"test top-1 after adding: {added}; of all 40 at once: {at_once}")


def large(data: Path, work: Path) -> None:
    photos = large_photos(data / "paper40.csv", work / "large")
    report("grow on 500 photos of 12 MP", "trainer", "grow", photos, "--out", work / "large-run", "--overwrite")


if __name__ == "__main__":
    run_parts(__doc__, hard, one_branch, adding, large)

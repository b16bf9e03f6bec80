"""`trainer report`: one page that needs no other file, and a list of all pictures for a spreadsheet."""

import base64
from contextlib import closing
from pathlib import Path
from typing import Any

import cv2
import jinja2
import numpy as np

from leafid.bench.plot import Series, plot_svg
from leafid.files import write_together
from leafid.inputs.frames import Pixels
from leafid.messages import percent
from leafid.spreadsheet import BYTE_ORDER_MARK, csv_rows
from leafid_trainer.data.examples import Examples
from leafid_trainer.report.summary import Summary, expectations, summarise
from leafid_trainer.runs.records import PictureRecord
from leafid_trainer.runs.run import Run

_TILE = 128
_PICTURES_A_PAIR = 3
_MOST_PAIRS, _MOST_DOUBTS = 8, 36
_SPECIES_SHOWN = 12
_COPIES_SHOWN = 6
_CSV_COLUMNS = ("name", "label", "group", "role", "guess", "score", "collection")


def _address(kind: str, content: bytes) -> str:
    return f"data:image/{kind};base64,{base64.b64encode(content).decode()}"


def _tile(picture: Pixels) -> str:
    scale = _TILE / max(picture.shape[:2])
    small = cv2.resize(
        picture, [max(1, round(side * scale)) for side in picture.shape[1::-1]], interpolation=cv2.INTER_AREA
    )
    return _address(
        "jpeg",
        cv2.imencode(".jpg", cv2.cvtColor(small, cv2.COLOR_RGB2BGR), (cv2.IMWRITE_JPEG_QUALITY, 80))[1].tobytes(),
    )


def _plots(summary: Summary) -> dict[str, str]:
    rounds, rungs = summary["rounds"], summary["rungs"]
    growth = Series(
        "points: pictures in use",
        [(each["branches"], each["validation_error"], str(each["pictures_in_use"])) for each in rounds],
    )
    ladder = Series(
        "points: branches. model.tflite goes as far as the ringed one",
        [(each["multiply_adds"] / 1e6, 100 * each["validation_top1"], str(each["branches"])) for each in rungs],
        ringed=str(rungs[-1]["branches"]),
    )
    plots = {
        "growth": plot_svg([growth], "Growth", "branches", "validation error E"),
        "ladder": plot_svg(
            [ladder], "The ladder", "million multiply-adds", "validation top-1, %", log_x=rungs[-1]["kind"] == "teacher"
        ),
    }
    return {name: _address("svg+xml", svg.encode()) for name, svg in plots.items()}


def _page(run: Run) -> str:
    summary = summarise(run)
    with closing(run.open_pictures()) as store:
        index_of = {entry.key: index for index, entry in enumerate(store.entries)}
        kept = [picture for picture in run.split if picture["key"] in index_of]

        def shown(pictures: list[PictureRecord]) -> list[dict[str, Any]]:
            return [
                {**each, "tile": each["key"] in index_of and _tile(store.read(index_of[each["key"]])[0])}
                for each in pictures
            ]

        def beside_each_other(pair: tuple[str, ...]) -> list[dict[str, Any]]:
            """Of each species, pictures that were taken for the other, then ones that were not."""
            own = ([each for each in kept if each["label"] == label and each["guess"] in pair] for label in pair)
            return shown(
                [
                    each
                    for some in own
                    for each in sorted(some, key=lambda p: p["guess"] == p["label"])[:_PICTURES_A_PAIR]
                ]
            )

        learned = list({each["label"]: each for each in kept if each["role"] == "training"}.values())
        sample = [learned[index] for index in np.unique(np.linspace(0, len(learned) - 1, _SPECIES_SHOWN).astype(int))]
        copies = range(min(_COPIES_SHOWN, run.manifest["crops"]["copies"]))
        crops = Examples(store, run.cropping).crops([(index_of[each["key"]], copies) for each in sample])
        confusions = summary["confusions"][:_MOST_PAIRS]
        pictures = {
            "crops": [(each["label"], list(map(_tile, batch))) for each, batch in zip(sample, crops, strict=True)],
            "pairs": [{**pair, "examples": beside_each_other(pair["species"])} for pair in confusions],
            "doubts": shown(summary["likely_wrong_labels"][:_MOST_DOUBTS]),
        }
    templates = jinja2.Environment(
        loader=jinja2.PackageLoader("leafid_trainer", "report"), autoescape=True, undefined=jinja2.StrictUndefined
    )
    templates.filters["percent"] = percent
    return templates.get_template("report.html").render(
        {**summary, **pictures}, name=run.folder.resolve().name, plots=_plots(summary), expectations=expectations(run)
    )


def _picture_list(run: Run) -> bytes:
    rows = ([picture.get(column) for column in _CSV_COLUMNS] for picture in run.split)
    return BYTE_ORDER_MARK + csv_rows([_CSV_COLUMNS, *rows])


def write_report(run: Run, out: Path) -> Path:
    """Write `report.html` and `report.csv` into a folder, and give the page's path."""
    out.mkdir(parents=True, exist_ok=True)
    page = out / "report.html"
    write_together({page: _page(run).encode(errors="replace"), out / "report.csv": _picture_list(run)})
    return page

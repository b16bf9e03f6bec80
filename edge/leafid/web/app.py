"""Assembles the offline page around a model."""

import hashlib
import json
import re
from collections.abc import Iterable, Mapping
from dataclasses import replace
from pathlib import Path

import cv2
import numpy as np

from leafid.bench.measure import describe_rung
from leafid.errors import LeafidError
from leafid.files import write_together
from leafid.model.file import read_model
from leafid.model.ladder import RECOMMENDED_FILE, ladder_of, ladder_paths, model_path
from leafid.web.litert_js import litert_files
from leafid.web.serving import page_files

_PAGE = (
    "index.html",
    "style.css",
    "app.js",
    "view.js",
    "camera.js",
    "store.js",
    "timing.js",
    "crop.js",
    "following.js",
    "locate.js",
    "identifier.js",
    "steady.js",
    "teacher.js",
    "app.webmanifest",
)
_LADDER = "ladder.json"
_RUNGS = "rungs"
_WORKER = "offline.js"


def _icon(side: int) -> bytes:
    """A leaf where two discs overlap, within the middle that every launcher's mask keeps."""
    y, x = np.indices((4 * side, 4 * side)) / (4 * side) - 0.5
    blade = (np.hypot(x - 0.14, y - 0.14) < 0.37) & (np.hypot(x + 0.14, y + 0.14) < 0.37)
    midrib = (np.abs(x + y) < 0.014) & (x < 0.12) & (x > -0.27)
    bgr = np.where((blade ^ midrib)[..., None], (228, 246, 236), (55, 120, 27)).astype(np.uint8)
    return cv2.imencode(".png", cv2.resize(bgr, (side, side), interpolation=cv2.INTER_AREA))[1].tobytes()


def _for_the_page(model: Path) -> bytes:
    """Without what only `leafid teach` reads."""
    return replace(read_model(model), spaces={}).to_bytes()


def app_files(model: Path | None) -> dict[str, bytes]:
    """Every file of the page, by name. A `model.tflite` brings its ladder, to be timed and chosen from."""
    models, rungs = {RECOMMENDED_FILE: _for_the_page(model_path(model))}, []
    for path in ladder_paths(ladder_of(model)):
        content = _for_the_page(path)
        # Named by its content, so that the user's choice of a rung does not pass to another model's.
        name = RECOMMENDED_FILE if content == models[RECOMMENDED_FILE] else f"{_RUNGS}/{_digest([content])}.tflite"
        models[name] = content
        rungs.append({"url": name, "rung": describe_rung(path)})
    page = page_files(*_PAGE) | litert_files() | {f"icon-{side}.png": _icon(side) for side in (192, 512)}
    site = page | models | page_files(_WORKER)
    listing = {
        "version": _digest(site.values()),
        # Of the 9 MB builds of LiteRT, a browser takes only what it runs.
        "page": [name for name in page if "litert_wasm" not in name],
        "sizes": {name: len(content) for name, content in site.items()},
        "rungs": rungs,
    }
    return site | {_LADDER: json.dumps(listing).encode()}


def _digest(contents: Iterable[bytes]) -> str:
    return hashlib.sha256(b"".join(contents)).hexdigest()[:16]


def export_app(site: Mapping[str, bytes], out: Path) -> None:
    """Write the page into a folder. Only an earlier export is replaced, and its models do not stay to be published."""
    earlier = list((out / _RUNGS).glob("*.tflite")) if (out / _LADDER).exists() else None
    if earlier is None and (taken := [name for name in site if (out / name).exists()]):
        raise LeafidError(f"{out / taken[0]} would be replaced: give --out a new folder")
    for name in site:
        (out / name).parent.mkdir(parents=True, exist_ok=True)
    write_together({out / name: content for name, content in site.items()})
    for path in earlier or ():
        if re.fullmatch("[0-9a-f]+", path.stem) and f"{_RUNGS}/{path.name}" not in site:
            path.unlink()

"""Assembles the offline page around a model."""

import hashlib
import json
from collections.abc import Mapping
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
    "crop.js",
    "locate.js",
    "identifier.js",
    "steady.js",
    "teacher.js",
    "app.webmanifest",
)
_LADDER = "ladder.json"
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
    """Every file of the page, by name. A `model.tflite` brings its ladder, for the page's benchmark."""
    read_model(model_path(model))
    rungs = {f"rungs/{index}.tflite": path for index, path in enumerate(ladder_paths(ladder_of(model)), 1)}
    site = page_files(*_PAGE) | litert_files() | {f"icon-{side}.png": _icon(side) for side in (192, 512)}
    site |= {name: _for_the_page(path) for name, path in {RECOMMENDED_FILE: model_path(model), **rungs}.items()}
    site[_LADDER] = json.dumps([{"url": name, "rung": describe_rung(path)} for name, path in rungs.items()]).encode()
    # A browser installs a worker anew when its bytes change, so they carry a digest of all that it keeps.
    version = hashlib.sha256(b"".join(site.values())).hexdigest()[:16]
    preamble = f"const VERSION = {json.dumps(version)};\nconst FILES = {json.dumps(list(site))};\n"
    return site | {_WORKER: preamble.encode() + page_files(_WORKER)[_WORKER]}


def export_app(site: Mapping[str, bytes], out: Path) -> None:
    """Write the page into a folder. Only an earlier export is replaced."""
    if not (out / _LADDER).exists() and (taken := [name for name in site if (out / name).exists()]):
        raise LeafidError(f"{out / taken[0]} would be replaced: give --out a new folder")
    for name in site:
        (out / name).parent.mkdir(parents=True, exist_ok=True)
    write_together({out / name: content for name, content in site.items()})

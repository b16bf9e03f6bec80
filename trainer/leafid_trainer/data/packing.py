"""Decodes the user's files into what the store keeps of them."""

import hashlib
import os
from collections.abc import Iterator, Sequence
from contextlib import closing, suppress
from itertools import islice
from pathlib import Path

import cv2
from tqdm import tqdm

from leafid.augment.copies import KEPT_SIDE, kept_part
from leafid.augment.cutout import cut_out
from leafid.cameras.recorded import video_frames
from leafid.errors import LeafidError, PictureError
from leafid.inputs.collection import Row
from leafid.inputs.duplicates import fingerprint
from leafid.inputs.folders import VIDEO_SUFFIXES
from leafid.inputs.frames import Pixels
from leafid.inputs.pictures import read_picture
from leafid.messages import say
from leafid.model.locate import LEAF_RULE, Cropper
from leafid.parallel import in_parallel, per_thread
from leafid_trainer.data.store import Entry, Packed

_LOSSLESS_SIDE = 128
_JPEG_QUALITY = 92
# About two frames a second, for at most an hour.
_FRAME_STEP, _MOST_FRAMES = 15, 108_000


def pack_rows(rows: Sequence[Row], data: Path, locator: bytes | None) -> Iterator[Packed | str]:
    """Decode a collection's rows on all cores. A broken file is named, and gives the reason in its place.

    A row without a label may be a video, which gives some of its frames.
    """
    cropper = per_thread(lambda: Cropper(KEPT_SIDE, locator, LEAF_RULE))
    root, collection = data if data.is_dir() else data.parent, data.resolve().name

    def packed(row: Row, name: str, whole: Pixels, taken: float | None = None) -> Packed:
        picture = kept_part(whole, cropper())
        lossless = max(picture.shape) <= _LOSSLESS_SIDE
        suffix, settings = (".png", ()) if lossless else (".jpg", (cv2.IMWRITE_JPEG_QUALITY, _JPEG_QUALITY))
        files = {
            "picture": cv2.imencode(suffix, cv2.cvtColor(picture, cv2.COLOR_RGB2BGR), settings)[1].tobytes(),
            "fingerprint": fingerprint(whole).tobytes(),
        }
        if locator is not None and (mask := cut_out(picture)) is not None:
            files["mask"] = cv2.imencode(".png", mask, (cv2.IMWRITE_PNG_BILEVEL, 1))[1].tobytes()
        key = hashlib.sha256(files["picture"] + files["fingerprint"]).hexdigest()[:16]
        return Entry(key, name, row.label, row.split, row.group, collection, taken=taken), files

    def pack(row: Row) -> Packed | str:
        name = name_from(root, row.path)
        try:
            picture = read_picture(row.path)
            return packed(row, name, picture.rgb, picture.taken)
        except PictureError as error:
            say(f"Skipped {error}")
            return str(error).replace(str(row.path), name)

    def pack_video(row: Row) -> Iterator[Packed | str]:
        name = name_from(root, row.path)
        try:
            with closing(video_frames(row.path)) as frames:
                some = islice(frames, 0, _MOST_FRAMES, _FRAME_STEP)
                yield from in_parallel(lambda frame: packed(row, name, frame.rgb()), some)
                if next(frames, None):
                    say(f"Only the first {_MOST_FRAMES:,} frames of {row.path} are used")
        except LeafidError as error:
            say(f"Skipped {error}")
            yield str(error).replace(str(row.path), name)

    videos = {row: None for row in rows if not row.label and row.path.suffix.lower() in VIDEO_SUFFIXES}
    pictures = [row for row in rows if row not in videos]
    yield from tqdm(in_parallel(pack, pictures), "Reading pictures", len(pictures), leave=False, disable=None)
    for row in tqdm(videos, "Reading videos", leave=False, disable=None if videos else True):
        yield from pack_video(row)


def name_from(root: Path, path: Path) -> str:
    """The way from a collection's folder to one of its files."""
    if path.is_relative_to(root):
        return path.relative_to(root).as_posix()
    # Windows has no way from one drive to another.
    with suppress(ValueError):
        path = Path(os.path.relpath(path.parent.resolve(), root.resolve()), path.name)
    return path.as_posix()

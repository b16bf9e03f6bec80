"""Video files and picture folders: every frame, in order."""

import os
import re
from collections import deque
from collections.abc import Generator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import cv2

from leafid.errors import LeafidError, PictureError
from leafid.inputs.frames import BgrFrame, RgbFrame
from leafid.messages import say
from leafid.parallel import in_parallel

_FRAMES_AHEAD = 4
# Frames a second. A file without a rate of its own may declare its clock's ticks.
_USUAL_RATE, _GREATEST_RATE = 30, 480
# A read fails alike at a damaged frame and at the end, where it fails for good.
_FAILURES_AT_THE_END = 1000
# Some containers only estimate their count of frames.
_LEAST_DECLARED_SHARE = 0.98


def _opened(path: Path) -> cv2.VideoCapture:
    name = str(path.resolve())
    if name.encode(errors="ignore").decode() == name:
        return cv2.VideoCapture(name, cv2.CAP_FFMPEG)
    # OpenCV crashes on a name that is not UTF-8, unless it gets the bytes. Version 4.11 refuses those.
    try:
        return cv2.VideoCapture(os.fsencode(name), cv2.CAP_FFMPEG)  # type: ignore[call-overload, no-any-return]
    except cv2.error as error:
        raise LeafidError(f"the name of {path} is not in UTF-8, which this OpenCV needs: rename it") from error


def video_frames(path: Path) -> Generator[RgbFrame, None, None]:
    """Every frame that can be decoded. Damage is passed over, and reported at the end."""
    capture = _opened(path)
    # OpenCV 4.11 leaves a portrait video on its side unless it is asked.
    capture.set(cv2.CAP_PROP_ORIENTATION_AUTO, 1)
    rate = capture.get(cv2.CAP_PROP_FPS)
    rate = rate if 0 < rate <= _GREATEST_RATE else _USUAL_RATE
    declared, given, damaged, failures = capture.get(cv2.CAP_PROP_FRAME_COUNT), 0, 0, 0
    try:
        # The next frames are decoded while the caller identifies this one.
        with ThreadPoolExecutor(1) as decoder:
            upcoming = deque(decoder.submit(capture.read) for _ in range(_FRAMES_AHEAD))
            while failures < _FAILURES_AT_THE_END:
                upcoming.append(decoder.submit(capture.read))
                decoded, pixels = upcoming.popleft().result()
                if decoded:
                    given, damaged, failures = given + 1, damaged + failures, 0
                    frame = BgrFrame(pixels)
                    frame.seconds = (given + damaged - 1) / rate
                    yield frame
                else:
                    failures += 1
    finally:
        capture.release()
    if not given:
        raise LeafidError(f"{path} is not a video that can be read: save it as MP4 or AVI")
    if damaged:
        say(f"{path} is damaged: {given} frames were read, and at least {damaged} passed over")
    elif given < _LEAST_DECLARED_SHARE * declared - 1:
        say(f"{path} may be damaged or cut short: it declares {declared:.0f} frames, and {given} could be read")


def folder_frames(folder: Path) -> Generator[RgbFrame, None, None]:
    from leafid.inputs.folders import find_pictures
    from leafid.inputs.pictures import read_picture

    def read(path: Path) -> RgbFrame | None:
        try:
            picture = read_picture(path)
        except PictureError as error:
            say(f"Skipped {error}")
            return None
        return picture.frame()

    def in_counting_order(path: Path) -> list[str | int]:
        return [int(part) if index % 2 else part for index, part in enumerate(re.split("([0-9]+)", str(path)))]

    frames = filter(None, in_parallel(read, sorted(find_pictures(folder), key=in_counting_order)))
    if (first := next(frames, None)) is None:
        raise LeafidError(f"{folder} holds no readable pictures: give a folder of frames, or a video")
    yield first
    yield from frames

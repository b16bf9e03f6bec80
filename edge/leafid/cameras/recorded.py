"""Video files and picture folders: every frame, in order."""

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


def video_frames(path: Path) -> Generator[RgbFrame, None, None]:
    capture = cv2.VideoCapture(str(path.resolve()), cv2.CAP_FFMPEG)
    try:
        decoded, pixels = capture.read()
        if not decoded:
            raise LeafidError(f"{path} is not a video that can be read: save it as MP4 or AVI")
        # The next frames are decoded while the caller identifies this one.
        with ThreadPoolExecutor(1) as decoder:
            upcoming = deque(decoder.submit(capture.read) for _ in range(_FRAMES_AHEAD))
            while decoded:
                yield BgrFrame(pixels)
                upcoming.append(decoder.submit(capture.read))
                decoded, pixels = upcoming.popleft().result()
    finally:
        capture.release()


def folder_frames(folder: Path) -> Generator[RgbFrame, None, None]:
    from leafid.inputs.pictures import find_pictures, read_picture

    def read(path: Path) -> RgbFrame | None:
        try:
            picture = read_picture(path)
        except PictureError as error:
            say(f"Skipped {error}")
            return None
        return RgbFrame(picture.rgb, picture.reduction)

    def in_counting_order(path: Path) -> list[str | int]:
        return [int(part) if index % 2 else part for index, part in enumerate(re.split("([0-9]+)", str(path)))]

    frames = filter(None, in_parallel(read, sorted(find_pictures(folder), key=in_counting_order)))
    if (first := next(frames, None)) is None:
        raise LeafidError(f"{folder} holds no readable pictures: give a folder of frames, or a video")
    yield first
    yield from frames

"""Where frames come from: files, folders, and live cameras."""

import re
from collections.abc import Generator
from pathlib import Path

from leafid.cameras.devices import PiCamera, UsbCamera, first_camera
from leafid.cameras.live import newest_frames
from leafid.cameras.recorded import folder_frames, video_frames
from leafid.errors import LeafidError
from leafid.inputs.frames import RgbFrame


def is_recording(source: str | None) -> bool:
    """Whether a source waits for its reader, as a video or a folder does."""
    return source is not None and "://" not in source and (Path(source).is_dir() or Path(source).is_file())


def open_source(source: str | None) -> Generator[RgbFrame, None, None]:
    """The frames of a source. A recording gives every frame; a live camera gives its newest.

    `source` is a video file, a folder of pictures, `picamera` or `picamera:N`, a USB camera's number or device
    file, or an HTTP or RTSP address. None is the first camera found.
    """
    if source is None:
        return newest_frames(first_camera())
    if "://" in source:
        from leafid.cameras.streams import Stream

        return newest_frames(Stream(source))
    if is_recording(source):
        return folder_frames(Path(source)) if Path(source).is_dir() else video_frames(Path(source))
    if match := re.fullmatch(r"picamera2?(?::([0-9]+))?", source):
        return newest_frames(PiCamera(int(match[1] or 0)))
    if re.fullmatch(r"[0-9]{1,4}", source):
        return newest_frames(UsbCamera(int(source)))
    if source.startswith("/dev/"):
        return newest_frames(UsbCamera(source))
    # An address typed without its scheme may hold a password.
    named = "the source" if "@" in source or "?" in source else source
    raise LeafidError(
        f"{named} is not a file, a folder, a camera's number, `picamera`, or an http:// or rtsp:// address"
    )

"""The kinds of live camera. A new kind is one class like these."""

import importlib
import importlib.util
import re
from collections.abc import Generator
from contextlib import closing, suppress
from pathlib import Path

import cv2

from leafid.cameras.live import Camera
from leafid.errors import LeafidError
from leafid.inputs.frames import BgrFrame, RgbFrame

_SIZE = (640, 480)
_TIMEOUT_SECONDS = 5


def _captured(capture: cv2.VideoCapture) -> Generator[RgbFrame, None, None]:
    try:
        while (frame := capture.read())[0]:
            yield BgrFrame(frame[1])
    finally:
        capture.release()


class UsbCamera:
    advice = "check its cable, that no other program uses it, and that you are in the `video` group"

    def __init__(self, device: int | str) -> None:
        self._device, self.name = device, f"camera {device}"

    def frames(self) -> Generator[RgbFrame, None, None]:
        capture = cv2.VideoCapture(self._device)
        capture.set(cv2.CAP_PROP_FRAME_WIDTH, _SIZE[0])
        capture.set(cv2.CAP_PROP_FRAME_HEIGHT, _SIZE[1])
        yield from _captured(capture)


class Stream:
    """MJPEG over HTTP, or RTSP."""

    advice = "check the address, the user name and the password (write @ : / ? # in a password as %40 %3A %2F %3F %23)"

    def __init__(self, url: str) -> None:
        scheme, _, rest = url.partition("://")
        if scheme.lower() not in ("http", "https", "rtsp", "rtsps"):
            raise LeafidError("a stream's address must start with http://, https://, rtsp:// or rtsps://")
        self._url = f"{scheme.lower()}://{rest}"
        # Cameras take passwords before the host, in the path and in the query, so only the host is ever shown.
        login, _, after_login = rest.rpartition("@")
        host = "" if re.search("[/?#]", login) else re.split("[/?#]", after_login)[0]
        self.name = f"the stream at {host}" if re.fullmatch(r"(\[.*\]|[^:]+)(:[0-9]+)?", host) else "the stream"

    def frames(self) -> Generator[RgbFrame, None, None]:
        limit = 1000 * _TIMEOUT_SECONDS
        timeouts = (cv2.CAP_PROP_OPEN_TIMEOUT_MSEC, limit, cv2.CAP_PROP_READ_TIMEOUT_MSEC, limit)
        # Each decoding thread would hold one frame back.
        yield from _captured(cv2.VideoCapture(self._url, cv2.CAP_FFMPEG, (*timeouts, cv2.CAP_PROP_N_THREADS, 1)))


class PiCamera:
    """A ribbon camera, which OpenCV cannot read."""

    advice = "check its ribbon with `rpicam-hello`, and that no other program uses it"

    def __init__(self, number: int = 0) -> None:
        if not importlib.util.find_spec("picamera2"):
            raise LeafidError(
                "Picamera2 is missing: run `sudo apt install python3-picamera2`, "
                "and make the environment with --system-site-packages"
            )
        self._number, self.name = number, f"Pi camera {number}"

    def frames(self) -> Generator[RgbFrame, None, None]:
        picamera2 = importlib.import_module("picamera2")
        with suppress(RuntimeError, IndexError, OSError), closing(picamera2.Picamera2(self._number)) as camera:
            # Picamera2 names formats by a little-endian word: BGR888 delivers R, G, B.
            camera.configure(camera.create_preview_configuration({"size": _SIZE, "format": "BGR888"}, queue=False))
            camera.start()
            if "AfMode" in camera.camera_controls:
                camera.set_controls({"AfMode": importlib.import_module("libcamera").controls.AfModeEnum.Continuous})
            try:
                while True:
                    yield RgbFrame(camera.wait(camera.capture_array(wait=False), timeout=_TIMEOUT_SECONDS))
            except TimeoutError:
                # Closing would wait behind the capture that never ends.
                camera.cancel_all_and_flush()


def first_camera() -> Camera:
    """A ribbon camera if there is one, or else the first USB camera that gives a picture."""
    if importlib.util.find_spec("picamera2"):
        for number, found in enumerate(importlib.import_module("picamera2").Picamera2.global_camera_info()):
            if "/usb" not in found["Id"]:
                return PiCamera(number)
    # On a Pi, numbers from 10 up are its codecs and image processor.
    for number in [int(path.name[-1]) for path in sorted(Path("/dev").glob("video[0-9]"))] or [0]:
        with closing(UsbCamera(number).frames()) as frames:
            if next(frames, None):
                return UsbCamera(number)
    raise LeafidError("no camera was found: plug one in, or give --source a video, a folder or a stream's address")

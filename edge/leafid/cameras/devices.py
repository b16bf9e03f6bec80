"""Cameras that are plugged in. A new kind is one class like these."""

import importlib
import importlib.util
import math
import sys
from collections.abc import Generator
from contextlib import closing, suppress
from pathlib import Path
from typing import Any

import cv2

from leafid.cameras.live import Camera
from leafid.errors import LeafidError
from leafid.inputs.frames import BgrFrame, RgbFrame

_SIZE = (640, 480)
TIMEOUT_SECONDS = 5
# From 30 down to 12 frames a second, which leaves time to expose in a dim room.
_FRAME_MICROSECONDS = 33_333, 83_333
_NEARLY_WHOLE = 0.95
_PERMISSIONS = {
    "darwin": "that your terminal may use it (System Settings > Privacy & Security > Camera); then run this again",
    "win32": "that desktop apps may use it (Settings > Privacy & security > Camera)",
}


def captured(capture: cv2.VideoCapture) -> Generator[RgbFrame, None, None]:
    try:
        while (frame := capture.read())[0]:
            yield BgrFrame(frame[1])
    finally:
        capture.release()


def _permission() -> str:
    return _PERMISSIONS.get(sys.platform, "that you are in the `video` group")


class UsbCamera:
    def __init__(self, device: int | str) -> None:
        self._device, self.name = device, f"camera {device}"
        if sys.platform == "darwin":
            # macOS asks the user for the camera only from the main thread, and frames are read in another.
            cv2.VideoCapture(device).release()

    @property
    def advice(self) -> str:
        return f"check its cable, that no other program uses it, and {_permission()}"

    def frames(self) -> Generator[RgbFrame, None, None]:
        capture = cv2.VideoCapture(self._device)
        capture.set(cv2.CAP_PROP_FRAME_WIDTH, _SIZE[0])
        capture.set(cv2.CAP_PROP_FRAME_HEIGHT, _SIZE[1])
        yield from captured(capture)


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
            camera.configure(_whole_view(camera))
            camera.start()
            if "AfMode" in camera.camera_controls:
                controls = importlib.import_module("libcamera").controls
                # The normal range ends before the distance at which a leaf fills the picture.
                camera.set_controls({"AfMode": controls.AfModeEnum.Continuous, "AfRange": controls.AfRangeEnum.Full})
            try:
                while True:
                    yield RgbFrame(camera.wait(camera.capture_array(wait=False), timeout=TIMEOUT_SECONDS))
            except TimeoutError:
                # Closing would wait behind the capture that never ends.
                camera.cancel_all_and_flush()


def _whole_view(camera: Any) -> Any:
    """By itself, Picamera2 takes the sensor mode nearest to the frame's size, which sees only the middle."""
    # Picamera2 names formats by a little-endian word: BGR888 delivers R, G, B.
    main = {"size": _SIZE, "format": "BGR888"}
    if not (modes := [mode for mode in camera.sensor_modes if "crop_limits" in mode]):
        return camera.create_preview_configuration(main, queue=False)
    widest = max(math.prod(mode["crop_limits"][2:]) for mode in modes)
    whole = [mode for mode in modes if math.prod(mode["crop_limits"][2:]) >= _NEARLY_WHOLE * widest]
    width, height = min(mode["size"] for mode in whole)
    # A frame of another shape than the sensor's would be cut from it.
    main["size"] = 32 * round(_SIZE[1] * width / height / 32), _SIZE[1]
    controls = {"FrameDurationLimits": _FRAME_MICROSECONDS}
    return camera.create_preview_configuration(main, raw={"size": (width, height)}, controls=controls, queue=False)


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
    raise LeafidError(
        f"no camera was found: plug one in, and check {_permission()}. Or give --source a video, a folder or a stream"
    )

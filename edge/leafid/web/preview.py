"""The live picture as a web page, for a device without a screen."""

import base64
import json
import time
from collections import deque
from collections.abc import Iterable, Iterator, Sequence

import cv2

from leafid.inputs.frames import RgbFrame
from leafid.messages import say
from leafid.model.result import Result
from leafid.web.serving import Site, page_files

_RATE_FRAMES = 30
_PICTURE_SECONDS = 1.0


class Preview(Site):
    """A frame is compressed only when a page asks for it, and travels with its own result."""

    def __init__(self, host: str, port: int) -> None:
        self._files = page_files("preview.html", "preview.js", "view.js", "style.css")
        self._files["index.html"] = self._files.pop("preview.html")
        self._times: deque[float] = deque(maxlen=_RATE_FRAMES)
        self._newest: tuple[RgbFrame, Sequence[Result], float] | None = None
        self._ended = False
        super().__init__(host, port, lambda name: self._state() if name == "state.json" else self._files.get(name))

    def show(self, frame: RgbFrame, results: Sequence[Result]) -> None:
        self._times.append(time.monotonic())
        self._newest = frame, results, (len(self._times) - 1) / max(self._times[-1] - self._times[0], 1e-9)

    def paced(self, recording: Iterable[RgbFrame]) -> Iterator[RgbFrame]:
        """A recording at its own speed, and pictures at one a second."""
        start = time.monotonic()
        for number, frame in enumerate(recording):
            seconds = number * _PICTURE_SECONDS if frame.seconds is None else frame.seconds
            time.sleep(max(0, start + seconds - time.monotonic()))
            yield frame

    def hold(self) -> None:
        """Keep the last frame up until interrupted."""
        self._ended = True
        say("The recording has ended; Ctrl-C closes the preview")
        self.wait()

    def _state(self) -> bytes:
        if self._newest is None:
            return b"null"
        frame, results, rate = self._newest
        jpeg = cv2.imencode(".jpg", cv2.cvtColor(frame.rgb(), cv2.COLOR_RGB2BGR), (cv2.IMWRITE_JPEG_QUALITY, 75))[1]
        state = {
            "picture": f"data:image/jpeg;base64,{base64.b64encode(jpeg.tobytes()).decode()}",
            "size": [side * frame.reduction for side in frame.size],
            "frames_per_second": rate,
            "age_seconds": time.monotonic() - self._times[-1],
            "ended": self._ended,
            "leaves": [result.to_json() for result in results],
        }
        return json.dumps(state).encode()

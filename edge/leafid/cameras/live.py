"""Reads a live camera in the background, so that a slow reader never gets a stale frame."""

import threading
import time
from collections.abc import Generator
from contextlib import closing
from typing import Protocol

from leafid.errors import LeafidError
from leafid.inputs.frames import RgbFrame
from leafid.messages import say

_FIRST_RETRY_SECONDS = 0.25
_LONGEST_RETRY_SECONDS = 5.0
_SHUTDOWN_SECONDS = 1.0
_SNAPSHOT_SECONDS = 0.05


class Camera(Protocol):
    name: str
    """Safe to print."""

    @property
    def advice(self) -> str:
        """What to check when it gives no picture."""

    def frames(self) -> Generator[RgbFrame, None, None]:
        """Connect, and yield frames until the connection is lost."""


class _Reader(threading.Thread):
    def __init__(self, camera: Camera) -> None:
        super().__init__(daemon=True)
        self.camera = camera
        self.stopping = threading.Event()
        self.arrived = threading.Condition()
        self.newest: RgbFrame | Exception | None = None

    def run(self) -> None:
        try:
            self._read_and_reconnect()
        except Exception as error:
            self._offer(error)

    def _offer(self, newest: RgbFrame | Exception) -> None:
        with self.arrived:
            self.newest = newest
            self.arrived.notify()

    def _read_and_reconnect(self) -> None:
        ever_seen, lost, pause = False, False, 0.0
        while not self.stopping.wait(pause):
            given = 0
            with closing(self.camera.frames()) as frames:
                for frame in frames:
                    if lost:
                        say(f"{self.camera.name} is back")
                    ever_seen, lost, given, frame.seconds = True, False, given + 1, time.monotonic()
                    self._offer(frame)
                    if self.stopping.is_set():
                        return
            if not ever_seen:
                raise LeafidError(f"{self.camera.name} gives no picture: {self.camera.advice}")
            if given == 1:
                # A snapshot's address gives one picture each time.
                pause = _SNAPSHOT_SECONDS
                continue
            if not lost:
                say(f"Lost {self.camera.name}; trying again")
            lost, pause = True, min(2 * pause if lost else _FIRST_RETRY_SECONDS, _LONGEST_RETRY_SECONDS)


def newest_frames(camera: Camera) -> Generator[RgbFrame, None, None]:
    """Frames without end. A camera that never worked is an error; one that is lost is retried."""
    reader = _Reader(camera)
    reader.start()
    try:
        while True:
            with reader.arrived:
                # Windows delivers Ctrl-C only between waits.
                while reader.newest is None:
                    reader.arrived.wait(0.5)
                newest, reader.newest = reader.newest, None
            if isinstance(newest, Exception):
                raise newest
            yield newest
    finally:
        reader.stopping.set()
        reader.join(_SHUTDOWN_SECONDS)

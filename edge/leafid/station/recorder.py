"""Watches a camera's results, and logs each leaf that comes to rest."""

from collections import deque
from collections.abc import Callable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path

from leafid.inputs.frames import Box, RgbFrame
from leafid.messages import say
from leafid.model.identifier import Identifier
from leafid.model.result import Result
from leafid.station.log import SightingLog
from leafid.station.tracking import LeafTracker, Rest

_MOST_WAITING = 48


class Recorder:
    """Call `watch` with each frame and its results, and `close` at the end."""

    def __init__(
        self,
        folder: str | Path,
        identifier: Identifier,
        on_sighting: Callable[[int, Result], None] | None = None,
        live: bool = False,
    ) -> None:
        """`on_sighting` gets the frame's number too. With `live`, no frame waits for the disk or the teacher."""
        self._log, self._tracker, self._on_sighting = SightingLog(folder, identifier), LeafTracker(), on_sighting
        self._worker, self._most_waiting = ThreadPoolExecutor(1), _MOST_WAITING if live else 0
        self._waiting: deque[Future[None]] = deque()
        self._frames = self._sightings = 0

    def watch(self, frame: RgbFrame, results: Sequence[Result]) -> None:
        shrink = 1 / frame.reduction
        leaves = [result for result in results if result.verdict != "no leaf"]
        boxes = [Box.from_corners(each.box).scaled(shrink, shrink) if each.box else None for each in leaves]
        for rest in self._tracker.rests(frame, boxes):
            self._waiting.append(self._worker.submit(self._record, rest, self._frames, len(boxes) == 1))
        self._frames += 1
        while self._waiting and (self._waiting[0].done() or len(self._waiting) > self._most_waiting):
            self._waiting.popleft().result()

    def _record(self, rest: Rest, frame_number: int, alone: bool) -> None:
        if result := self._log.add(rest, alone):
            self._sightings += 1
            if self._on_sighting:
                self._on_sighting(frame_number, result)

    def close(self) -> None:
        self._worker.shutdown()
        self._log.close()
        if self._frames and not self._sightings:
            say("No leaf lay still in view, so nothing was logged")

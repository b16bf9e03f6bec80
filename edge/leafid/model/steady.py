"""Keeps the answer steady on video."""

import math
from collections.abc import Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any

from numpy.typing import NDArray

from leafid.inputs.frames import Box, Frame, Pixels, as_frame, mean_change
from leafid.model.following import Follower
from leafid.model.identifier import Identifier, Prediction
from leafid.model.result import Result
from leafid.model.stillness import StillScene

# Smoothing counts in steps of this length. A frame is one step where frames come more slowly, or carry no time.
_STEP_SECONDS = 1 / 30
_NEWEST_WEIGHT = 0.3
_HOLDER_BONUS = 1.6
_STEPS_TO_FOLLOW = 4
_GLIMPSE_SIDE = 32
# The mean change of a glimpse's bytes, of 255, above which a frame shows another scene.
_CUT = 14


class SteadyIdentifier:
    """Identifies the frames of one video, in order.

    Scores are averaged over recent frames, and the present answer wins a near tie. Both start afresh at a cut,
    and once four frames in a row agree on another answer. Frames that cannot change the answer are mostly skipped.
    """

    def __init__(self, identifier: Identifier, live: bool = False) -> None:
        """With `live`, no frame waits for a model's teacher: it works in the background, and its answer follows."""
        self._identifier, self._worker = identifier, ThreadPoolExecutor(1) if live else None
        self._largest = _Smoother(identifier, self._worker)
        self._followed: list[tuple[Box, _Smoother]] = []
        self._still_largest, self._still_all = StillScene(self._look_at_largest), StillScene(self._look_at_all)

    def identify(self, picture: Pixels | Frame) -> Result:
        """The result for the next frame."""
        return self._still_largest.results(as_frame(picture))[0]

    def identify_all(self, picture: Pixels | Frame) -> list[Result]:
        """A result for each leaf in the next frame, largest first."""
        return self._still_all.results(as_frame(picture))

    def _look_at_largest(self, frame: Frame, afresh: bool) -> tuple[list[Result], bool]:
        return [self._largest.next(frame, self._identifier.cropper.locate(frame), None, afresh)], self._largest.final

    def _look_at_all(self, frame: Frame, afresh: bool) -> tuple[list[Result], bool]:
        before = self._followed
        boxes = self._identifier.cropper.locate_all(frame)
        self._followed = [
            (box, _Smoother(self._identifier, self._worker) if index is None else before[index][1])
            for box, index in zip(boxes, matched(boxes, [box for box, _ in before]), strict=True)
        ]
        results = [each.next(frame, box, Box.square(box.centre, box.length), afresh) for box, each in self._followed]
        results = results or [self._largest.next(frame, None, None, afresh)]
        final = all(each.final for _, each in self._followed) if boxes else self._largest.final
        return [each for each in results if each.verdict != "no leaf"], final


def matched(boxes: Sequence[Box], earlier: Sequence[Box]) -> Iterator[int | None]:
    """For each box, the index of the earlier one that shows the same leaf, if any: the nearest that is left."""
    free = dict(enumerate(earlier))
    for box in boxes:
        distance, index = min(((math.dist(box.centre, free[n].centre), n) for n in free), default=(math.inf, 0))
        yield index if distance < box.length / 2 and free.pop(index) else None


class _Smoother:
    """The recent scores of one leaf."""

    def __init__(self, identifier: Identifier, worker: ThreadPoolExecutor | None) -> None:
        self._identifier, self._background = identifier, worker and _BackgroundTeacher(identifier, worker)
        self._glimpse: Pixels | None = None
        self._average: NDArray[Any] | None = None
        self._seconds: float | None = None
        self._held, self._challenger, self._streak = 0, 0, 0.0
        self._follower = Follower()
        self._shown: Prediction | None = None
        self.final = False
        """Whether more frames like the last would leave the answer as it is."""

    def next(self, frame: Frame, box: Box | None, watched: Box | None, afresh: bool) -> Result:
        """A cut is looked for in the `watched` part of the frame."""
        if not self._follower.skips(frame, box, self.final and not afresh) or self._shown is None:
            self._shown = self._smoothed(frame, box, watched)
        return self._identifier.interpret(self._shown, box, frame.reduction)

    def _smoothed(self, frame: Frame, box: Box | None, watched: Box | None) -> Prediction:
        before, self._glimpse = self._glimpse, frame.crop(watched, _GLIMPSE_SIDE)
        prediction = self._identifier.predict(frame, box)
        if self._background:
            prediction = self._background.improved(prediction, frame, box, self._glimpse)
        else:
            prediction = self._identifier.with_teacher(prediction, frame, box)
        timed = frame.seconds is not None and self._seconds is not None
        steps = min(1.0, abs((frame.seconds or 0) - (self._seconds or 0)) / _STEP_SECONDS + 0.01) if timed else 1.0
        output, self._seconds = prediction.output, frame.seconds
        newest = int(output.argmax())
        self._streak = self._streak + steps if newest == self._challenger else steps
        self._challenger = newest
        outvoted = newest != self._held and self._streak >= _STEPS_TO_FOLLOW
        if before is None or _is_cut(before, self._glimpse) or outvoted or self._average is None:
            self._average, self._held = output, newest
        self._average = self._average + (1 - (1 - _NEWEST_WEIGHT) ** steps) * (output - self._average)
        shown = self._average.copy()
        if shown.argmax() != self._held:
            shown[self._held] *= _HOLDER_BONUS
            self._held = int(shown.argmax())
        self.final = self._held == newest and (prediction.sure or self._identifier.teacher_stage is None)
        return prediction._replace(output=shown)


def _is_cut(before: Pixels, after: Pixels) -> bool:
    return mean_change(before, after) > _CUT


class _BackgroundTeacher:
    """Asks the teacher about one unsure frame after another. An answer stands while the scene does."""

    def __init__(self, identifier: Identifier, worker: ThreadPoolExecutor) -> None:
        self._identifier, self._worker = identifier, worker
        self._running: Future[Prediction] | None = None
        self._asked_about: Pixels | None = None
        """A glimpse of the frame that is with the teacher; None once its answer can be of no use."""
        self._answer: tuple[Pixels, Prediction] | None = None

    def improved(self, prediction: Prediction, frame: Frame, box: Box | None, glimpse: Pixels) -> Prediction:
        if (stage := self._identifier.teacher_stage) is None or prediction.sure:
            self._asked_about = self._answer = None
            return prediction
        if self._running and self._running.done():
            answer, self._running = self._running.result(), None
            self._answer = None if self._asked_about is None else (self._asked_about, answer)
        if self._running is None:
            crop, self._asked_about = frame.crop(box, stage.input_side), glimpse
            self._running = self._worker.submit(self._identifier.ask_teacher, crop, prediction)
        return self._answer[1] if self._answer and not _is_cut(self._answer[0], glimpse) else prediction

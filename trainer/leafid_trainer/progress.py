"""One progress bar for a whole training, with the time that is left.

Work is counted in multiply-adds of a shipped branch. The constants say what else takes as long.
"""

import math
import time

from tqdm import tqdm

from leafid.messages import say

CROP_WORK = 80e6
"""Augmenting, locating and cutting one crop."""
BACKWARD_FACTOR = 6
"""A layer that learns, against one that only runs."""
TEACHER_FACTOR = 0.6
"""The teacher's large matrix products are quicker than small convolutions."""


class Progress:
    """Growth may stop at any round, so the time left is an upper estimate."""

    def __init__(self) -> None:
        layout = "{desc} |{bar}| {elapsed}{postfix}"
        self._bar = tqdm(desc="Growing", total=1, bar_format=layout, leave=False, disable=None, miniters=0)
        self._expected, self._done, self._start = 0.0, 0.0, time.monotonic()

    def close(self) -> None:
        self._bar.close()

    def begin(self, activity: str) -> None:
        self._bar.set_description_str(activity, refresh=False)

    def advance(self, work: float) -> None:
        self._done += work
        self._bar.set_postfix_str(self._time_left(), refresh=False)
        self._bar.n = min(1, self._done / self._expected) if self._expected else 0
        self._bar.update(0)

    def expect(self, work: float) -> None:
        """Say anew how much work is left; 0 where that cannot be known."""
        self._expected = self._done + work if work else 0

    def say(self, message: str) -> None:
        """A message that also gives the time left, for logs that show no bar."""
        left = self._time_left()
        say(f"{message} ({left})" if left else message)

    def _time_left(self) -> str:
        if not 0 < self._done < self._expected:
            return ""
        seconds = (time.monotonic() - self._start) * (self._expected / self._done - 1)
        return (
            f"up to {math.ceil(seconds / 60)} min left"
            if seconds > 50
            else f"up to {math.ceil(seconds / 10) * 10} s left"
        )

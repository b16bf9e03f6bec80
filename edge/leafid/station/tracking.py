"""Follows leaves from frame to frame, and tells when one has come to rest."""

import itertools
import math
from collections.abc import Sequence
from dataclasses import dataclass, field

import cv2
import numpy as np

from leafid.inputs.frames import Box, Pixels, RgbFrame, mean_change
from leafid.model.steady import matched

_REST_SECONDS = 0.35
# What a frame without a time counts for.
_FRAME_SECONDS = 0.1
# A leaf that is out of sight for longer may be another one. It is remembered, in case a hand only covered it.
_GAP_SECONDS, _MEMORY_SECONDS = 0.3, 5.0
# A leaf is still while its centre stays within this share of its length, and its glimpse within these grey levels.
_DRIFT, _STILL = 0.04, 7
# Grey levels by which one leaf's glimpse cannot change from frame to frame.
_SWAPPED = 22
_GLIMPSE_SIDE = 16
_SHARPNESS_SIDE = 160
_PHOTO_LENGTHS = 1.4


@dataclass(frozen=True)
class View:
    """A leaf in one frame. Without a box, the whole frame stands for it."""

    frame: RgbFrame
    box: Box | None

    @property
    def region(self) -> Box:
        return self.box or Box.whole(*self.frame.size)

    def glimpse(self) -> Pixels:
        crop = self.frame.crop(self.box, 4 * _GLIMPSE_SIDE)
        return cv2.resize(crop, (_GLIMPSE_SIDE,) * 2, interpolation=cv2.INTER_AREA)

    def sharpness(self) -> float:
        """How much a blur flattens its steepest edges: about 1 where they are blurred already, and 2 where crisp."""
        side = min(_SHARPNESS_SIDE, max(_GLIMPSE_SIDE, round(self.region.length / 2)))
        grey = cv2.cvtColor(self.frame.crop(self.box, side), cv2.COLOR_RGB2GRAY).astype(np.float32)
        # Motion blurs along one direction only.
        crisp, blurred = [
            [np.quantile(np.abs(np.diff(each, axis=axis)), 0.98) + 1 for axis in (0, 1)]
            for each in (grey, cv2.GaussianBlur(grey, (0, 0), 1.5))
        ]
        return float(np.min(np.divide(crisp, blurred)))

    def photo(self, alone: bool) -> bytes:
        """A JPEG of the frame; of the leaf's own part of it, unless the leaf is `alone` there."""
        rgb = self.frame.rgb()
        if self.box and not alone:
            reach = _PHOTO_LENGTHS * self.box.length / 2
            (left, right), (top, bottom) = ((max(0, round(x - reach)), round(x + reach)) for x in self.box.centre)
            rgb = rgb[top:bottom, left:right]
        return cv2.imencode(".jpg", cv2.cvtColor(rgb, cv2.COLOR_RGB2BGR), (cv2.IMWRITE_JPEG_QUALITY, 92))[1].tobytes()


@dataclass(frozen=True)
class Rest:
    leaf: int
    """A leaf keeps its number when it is only moved."""
    views: list[View]
    """From the start, the middle and the end of its time at rest."""

    def sharpest(self) -> View:
        return max(self.views, key=View.sharpness)


class _Place:
    """Where a leaf was, and how that place looked."""

    def __init__(self, view: View) -> None:
        self.view, self._glimpse = view, view.glimpse()

    def distance(self, now: View) -> float:
        return math.dist(now.region.centre, self.view.region.centre) / self.view.region.length

    def holds(self, now: View) -> bool:
        return (
            self.distance(now) < _DRIFT
            and mean_change(View(now.frame, self.view.box).glimpse(), self._glimpse) < _STILL
        )


@dataclass
class _Track:
    view: View
    seen: float
    leaf: int | None = None
    """None until it rests, and again once it may have been swapped."""
    glimpse: Pixels | None = None
    still_at: _Place | None = None
    still_since: float = 0.0
    still_views: list[View] = field(default_factory=list)
    rested_at: _Place | None = None


class LeafTracker:
    def __init__(self) -> None:
        self._tracks: list[_Track] = []
        self._numbers, self._now, self._before = itertools.count(1), 0.0, 0.0

    def rests(self, frame: RgbFrame, boxes: Sequence[Box | None]) -> list[Rest]:
        """Take the next frame with its leaves, and give those that have just come to rest."""
        self._before = self._now
        self._now = self._now + _FRAME_SECONDS if frame.seconds is None else frame.seconds
        self._tracks = [track for track in self._tracks if self._now - track.seen < _MEMORY_SECONDS]
        views, rests = [View(frame, box) for box in boxes], []
        tracks: dict[int, _Track] = {}
        # A leaf that was just seen goes before one that is only remembered, even if that lay nearer.
        for recent in (True, False):
            free = [each for each in self._tracks if (each.seen >= self._before - _GAP_SECONDS) == recent]
            open_views = [number for number in range(len(views)) if number not in tracks]
            matches = matched([views[number].region for number in open_views], [each.view.region for each in free])
            tracks |= {number: free[at] for number, at in zip(open_views, matches, strict=True) if at is not None}
        for number, view in enumerate(views):
            if number not in tracks:
                self._tracks.append(tracks.setdefault(number, _Track(view, self._now)))
            if rest := self._follow(tracks[number], view):
                rests.append(rest)
        return rests

    def _follow(self, track: _Track, view: View) -> Rest | None:
        before, track.glimpse = track.glimpse, view.glimpse()
        # A box may point either way along its leaf.
        jump = 0 if before is None else min(mean_change(each, track.glimpse) for each in (before, cv2.flip(before, -1)))
        lost, swapped = track.seen < self._before - _GAP_SECONDS, jump > _SWAPPED
        track.view, track.seen = view, self._now
        if not (still := bool(track.still_at and track.still_at.holds(view))) or (lost and track.still_views):
            track.still_at, track.still_since, track.still_views = _Place(view), self._now, [view]
        if not still and (lost or swapped or view.box is None):
            track.leaf = None
        if track.rested_at and track.rested_at.distance(view) > 0.5:
            track.rested_at = None
        waited = self._now - track.still_since
        if not track.still_views or waited < _REST_SECONDS / 2:
            return None
        if waited < _REST_SECONDS:
            track.still_views[1:] = track.still_views[1:] or [view]
            return None
        views, track.still_views = [*track.still_views, view], []
        if track.rested_at and track.rested_at.holds(view):
            return None
        track.rested_at, track.leaf = _Place(view), track.leaf or next(self._numbers)
        return Rest(track.leaf, views)

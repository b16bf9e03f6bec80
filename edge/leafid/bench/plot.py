"""Line plots as SVG, since a plotting library is too heavy for a device."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from html import escape

from leafid.messages import printable

_WIDTH, _LEFT, _RIGHT, _TOP, _BOTTOM = 720, 64, 696, 44, 384
_LEGEND_LINE = 20
_COLOURS = ("#1b7837", "#2166ac", "#d95f02", "#762a83", "#b2182b", "#4d4d4d", "#a6761d", "#17a2b8")
_MOST_DOTS = 30
# Of a note's characters, in the plot's units.
_CHARACTER_WIDTH, _LINE_HEIGHT = 8, 14


@dataclass(frozen=True)
class Series:
    name: str
    points: Sequence[tuple[float, float, str]]
    """x, y, and a note to write beside the point."""
    ringed: str | None = None
    """The note of a point to mark."""


def _axis(values: Sequence[float], start: float, end: float, log: bool) -> tuple[list[float], Callable[[float], float]]:
    """Round ticks that enclose the values, and the function that places a value on the page."""
    low, high = min(values), max(values)
    if log:
        ticks = [step * 10.0**power for power in range(-6, 7) for step in (1, 2, 5)]
        ticks = [tick for tick in ticks if low / 2.5 < tick < high * 2.5]
    else:
        rough = (high - low or abs(high) / 10 or 1) / 6
        power = 10.0 ** math.floor(math.log10(rough))
        step = next(size * power for size in (1, 2, 5, 10) if size * power >= rough)
        first = math.floor(low / step) - (low == high)
        ticks = [index * step for index in range(first, math.ceil(high / step) + 1)]
    scale: Callable[[float], float] = math.log if log else float
    origin, span = scale(ticks[0]), scale(ticks[-1]) - scale(ticks[0])
    return ticks, lambda value: round(start + (scale(value) - origin) / span * (end - start), 1)


def _text(x: float, y: float, content: str, extra: str = 'text-anchor="middle"') -> str:
    return f'<text x="{x}" y="{y}" {extra}>{escape(printable(content))}</text>'


def _notes(points: Sequence[tuple[float, float, str]]) -> list[tuple[float, float, str]]:
    """Notes that would overlap are joined into one, above the highest of their points."""
    notes: list[tuple[float, float, str]] = []
    for x, y, note in sorted((point for point in points if point[2]), key=lambda point: point[0]):
        while clash := [
            (at, level, other)
            for at, level, other in notes
            if abs(level - y) < _LINE_HEIGHT and abs(at - x) < _CHARACTER_WIDTH * (len(note + other) + 1) / 2
        ]:
            notes.remove(clash[0])
            x, y, note = (clash[0][0] + x) / 2, min(clash[0][1], y), f"{clash[0][2]}, {note}"
        notes.append((min(x, _WIDTH - _CHARACTER_WIDTH * len(note) / 2), y, note))
    return notes


def plot_svg(
    series: Sequence[Series], title: str, x_label: str, y_label: str, marks: Sequence[float] = (), log_x: bool = False
) -> str:
    """Plot lines, with a dashed vertical at each of `marks`."""
    xs, ys = ([x for line in series for x, _, _ in line.points], [y for line in series for _, y, _ in line.points])
    x_ticks, place_x = _axis(xs, _LEFT, _RIGHT, log_x)
    y_ticks, place_y = _axis(ys, _BOTTOM, _TOP, log=False)
    height = _BOTTOM + 56 + _LEGEND_LINE * len(series)
    parts = [
        f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {_WIDTH} {height}" width="{_WIDTH}" '
        'font-family="sans-serif" font-size="13" fill="#222">',
        f'<rect width="{_WIDTH}" height="{height}" fill="white"/>',
        _text(_LEFT, 22, title, 'font-size="16" font-weight="bold"'),
        _text((_LEFT + _RIGHT) / 2, _BOTTOM + 40, x_label),
        _text(-(_TOP + _BOTTOM) / 2, 18, y_label, 'text-anchor="middle" transform="rotate(-90)"'),
    ]
    for tick in x_ticks:
        parts.append(f'<path d="M{place_x(tick)} {_TOP}V{_BOTTOM}" stroke="#e4e4e4"/>')
        parts.append(_text(place_x(tick), _BOTTOM + 18, f"{tick:g}"))
    for tick in y_ticks:
        parts.append(f'<path d="M{_LEFT} {place_y(tick)}H{_RIGHT}" stroke="#e4e4e4"/>')
        parts.append(_text(_LEFT - 8, place_y(tick) + 4, f"{tick:g}", 'text-anchor="end"'))
    parts += [f'<path d="M{place_x(mark)} {_TOP}V{_BOTTOM}" stroke="#888" stroke-dasharray="4"/>' for mark in marks]
    dots = []
    for index, line in enumerate(series):
        colour, legend_y = _COLOURS[index % len(_COLOURS)], _BOTTOM + 62 + _LEGEND_LINE * index
        placed = [(place_x(x), place_y(y), note) for x, y, note in line.points]
        path = " ".join(f"{x},{y}" for x, y, _ in placed)
        parts.append(f'<polyline points="{path}" fill="none" stroke="{colour}" stroke-width="2"/>')
        for x, y, note in placed if len(placed) <= _MOST_DOTS else ():
            parts.append(f'<circle cx="{x}" cy="{y}" r="4" fill="{colour}"/>')
            if note == line.ringed:
                parts.append(f'<circle cx="{x}" cy="{y}" r="8" fill="none" stroke="{colour}" stroke-width="2"/>')
            dots.append((x, y, note))
        parts.append(f'<circle cx="{_LEFT}" cy="{legend_y - 4}" r="5" fill="{colour}"/>')
        parts.append(_text(_LEFT + 12, legend_y, line.name, ""))
    parts += [_text(round(x, 1), y - 12, note) for x, y, note in _notes(dots)]
    return "\n".join([*parts, "</svg>\n"])

"""The rule of `leafid.model.locate` and the crop, as built-in operators around the stages of a model without a teacher.

A graph cannot branch, so both sides of each decision are computed, and blended by a flag of 0 or 1. It differs from the
rule in one way: it follows only the blob at the mask's densest place, where the rule tries the heaviest three.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
from ai_edge_litert import schema_py_generated as schema

from leafid.graph.tflite import unpack
from leafid.graph.tracing import Traced
from leafid.graph.writer import GraphWriter
from leafid.model import locate
from leafid.model.file import ModelFile

_DENSITY_CELLS = 5
# A blob is found by spreading from one cell, by one cell in each step.
_SPREADING_STEPS = 22
_STEEP = 1e6
Box = Sequence[Any]
"""The centre's x and y, then those of `right` and of `down`."""


def _at_least(value: Any, least: Any) -> Any:
    return np.minimum(np.maximum((value - least) * _STEEP + 1, 0), 1)


def _either(flag: Any, yes: Box, no: Box) -> Box:
    return [other + flag * (one - other) for one, other in zip(yes, no, strict=True)]


class FrameGraph:
    def __init__(self, model: ModelFile, width: int, height: int) -> None:
        self._graph, self._size, self._model, self._rule = (
            GraphWriter(),
            (width, height),
            model,
            model.settings.crop_rule,
        )
        self._frame = self._graph.tensor((1, height, width, 3), np.uint8)

    def to_bytes(self) -> bytes:
        graph, locator = self._graph, self._model.locator if self._rule.sure <= 255 else None
        box, answer = locator and self._locate(locator), None
        for stage in reversed(self._model.settings.all_stages):
            crop = self._crop(box, stage.input_side) if box else self._whole(stage.input_side)
            scores: Any = Traced(graph, graph.call(self._model.graph_of(stage), crop))
            if answer is None:
                answer = scores
            elif stage.exit_from:
                unknown = scores[..., -2:-1]
                sure = _at_least(scores.max(axis=-1, keepdims=True), stage.exit_from * (1 - unknown))
                exits = sure * (1 - _at_least(unknown, stage.exit_unknown_below))
                answer = exits * scores + (1 - exits) * answer
        assert answer is not None
        graph.as_raw_bytes()
        return graph.to_bytes([self._frame], answer.index)

    def _locate(self, locator: bytes) -> Box:
        (width, height), rule, (inner,) = self._size, self._rule, unpack(locator).subgraphs
        side, whole = int(inner.tensors[inner.inputs[0]].shape[1]), (width / 2, height / 2, width / 2, 0, 0, height / 2)
        box, sure, glimpsed = self._box(self._mask(locator, self._whole(side)), width, height, central=False)
        if not rule.close_up_below:
            return _either(sure, box, whole)
        x, y, right_x, right_y, down_x, down_y = box
        length = 2 * np.sqrt(np.maximum(right_x * right_x + right_y * right_y, down_x * down_x + down_y * down_y))
        half = np.maximum(locate.CLOSE_UP_LENGTHS * length, locate.LEAST_CLOSE_UP * min(self._size)) / 2
        close_up = self._mask(locator, self._crop((x, y, half, 0 * half, 0 * half, half), side))
        (near_x, near_y, *axes), near_sure, _ = self._box(close_up, 2 * half, 2 * half, central=True)
        near = _either(near_sure * np.maximum(sure, glimpsed), (near_x + x - half, near_y + y - half, *axes), whole)
        return _either(_at_least(length, rule.close_up_below * min(self._size)), _either(sure, box, whole), near)

    def _mask(self, locator: bytes, thumbnail: int) -> Any:
        graph, shape = self._graph, self._graph.shape(thumbnail)

        def looked_at(pixels: int) -> Any:
            # The locator's output has the scale 1/256.
            return Traced(graph, graph.operator("DEQUANTIZE", [graph.call(locator, pixels)])) * 256

        mask = looked_at(thumbnail)
        if not self._rule.second_look:
            return mask
        colours = graph.reshape(graph.operator("DEQUANTIZE", [thumbnail]), shape[1] * shape[2], 3)
        vivid = (Traced(graph, colours) - Traced(graph, graph.reduce("MEAN", colours, 0))) @ locate.VIVID + locate.GREY
        again = looked_at(graph.reshape(graph.operator("QUANTIZE", [vivid.index], dtype=np.uint8), *shape))
        found = _at_least(self._row(mask).max(axis=-1, keepdims=True), self._rule.sure)
        return np.maximum(mask, (1 - found) * again)

    def _box(self, mask: Any, width: Any, height: Any, central: bool) -> tuple[Box, Any, Any]:
        """A blob's box; whether it is sure; and whether it is worth a close-up."""
        rule, side = self._rule, self._graph.shape(mask.index)[1]
        inside = _at_least(mask, rule.faint + 0.5)
        rows, columns = (np.indices((side, side)).reshape(2, 1, -1) + 0.5) / side
        mask = mask * inside
        density = self._row(self._pooled("AVERAGE_POOL_2D", mask, _DENSITY_CELLS) * inside)
        if central:
            density = density * np.exp(-8 * ((rows - 0.5) ** 2 + (columns - 0.5) ** 2))
        blob = self._shaped(_at_least(density, density.max(axis=-1, keepdims=True)), 1, side, side, 1)
        for _ in range(_SPREADING_STEPS):
            blob = self._pooled("MAX_POOL_2D", blob, 3) * inside
        cells = self._row(mask * blob)
        mass, peak = cells.sum(axis=-1, keepdims=True), cells.max(axis=-1, keepdims=True)
        shares = cells / (mass + 1e-3)

        def mean(values: Any) -> Any:
            return (shares * values).sum(axis=-1, keepdims=True)

        x, y, own = mean(columns), mean(rows), 1 / (12 * side**2)
        xx, yy = (mean(columns**2) - x * x + own) * width * width, (mean(rows**2) - y * y + own) * height * height
        sure = _at_least(mass, rule.least_cells * 255) * _at_least(peak, rule.sure)
        if rule.least_share:
            sure = sure * _at_least(mass, rule.least_share * self._row(mask).sum(axis=-1, keepdims=True))
        glimpsed = _at_least(mass, locate.GLIMPSED_CELLS * 255) * _at_least(peak, locate.GLIMPSED)
        axes = self._axes(xx, yy, (mean(columns * rows) - x * y) * width * height)
        return (x * width, y * height, *axes), sure, glimpsed

    def _axes(self, xx: Any, yy: Any, xy: Any) -> Box:
        """Sine and cosine come from the half-angle formulas, since old runtimes lack an arctangent."""
        rule, gap = self._rule, (yy - xx) / 2
        spread = np.sqrt(gap * gap + xy * xy + 1e-6)
        along, across, double = (xx + yy) / 2 + spread, np.maximum((xx + yy) / 2 - spread, 1e-3), gap / spread
        cos = np.sqrt(np.maximum((1 + double) / 2, 0))
        sin = np.sqrt(np.maximum((1 - double) / 2, 0)) * (2 * _at_least(xy, 0) - 1)
        if rule.turned_from > 1:
            turned = _at_least(along, rule.turned_from**2 * across)
            along, across, sin, cos = _either(turned, (along, across, sin, cos), (yy, xx, 0, 1))
        long = rule.reach * np.sqrt(along)
        short = np.sqrt(long * rule.reach * np.sqrt(across))
        return short * cos, -1 * short * sin, long * sin, long * cos

    def _whole(self, side: int) -> int:
        inputs = [self._frame, self._graph.constant((side, side), np.int32)]
        options = schema.ResizeBilinearOptionsT(halfPixelCenters=True)
        return self._graph.operator("RESIZE_BILINEAR", inputs, (1, side, side, 3), options, 3, np.uint8)

    def _crop(self, box: Box, side: int) -> int:
        """Bilinear sampling. Colours come first meanwhile, since kernels are slow along an axis of three."""
        graph, (width, height), count = self._graph, self._size, side * side
        steps = (2 * np.arange(side) + 1) / side - 1

        def position(centre: Any, right: Any, down: Any, length: int) -> tuple[Any, Any]:
            exact = np.minimum(np.maximum((centre - 0.5 + right * steps) + down * steps[:, None], 0), length - 1.001)
            whole = np.floor(exact := self._row(exact))
            return whole, exact - whole

        x, y, right_x, right_y, down_x, down_y = box
        (column, across), (row, along) = position(x, right_x, down_x, width), position(y, right_y, down_y, height)
        first, pixels = row * width + column, graph.reshape(self._frame, width * height, 3)

        def neighbour(offset: int) -> Traced:
            places = graph.operator("CAST", [self._shaped(first + offset, count).index], dtype=np.int32)
            found = graph.operator("GATHER", [pixels, places], (count, 3), schema.GatherOptionsT(), dtype=np.uint8)
            return Traced(graph, graph.operator("DEQUANTIZE", [graph.transpose(found, 1, 0)]))

        upper, lower = (_either(across, [neighbour(start + 1)], [neighbour(start)]) for start in (0, width))
        rounded = graph.operator("QUANTIZE", [_either(along, lower, upper)[0].index], dtype=np.uint8)
        return graph.reshape(graph.transpose(rounded, 1, 0), 1, side, side, 3)

    def _pooled(self, name: str, maps: Any, cells: int) -> Any:
        options = schema.Pool2DOptionsT(schema.Padding.SAME, 1, 1, cells, cells)
        return Traced(self._graph, self._graph.operator(name, [maps.index], options=options))

    def _shaped(self, array: Any, *shape: int) -> Any:
        return Traced(self._graph, self._graph.reshape(array.index, *shape))

    def _row(self, array: Any) -> Any:
        return self._shaped(array, 1, int(np.prod(self._graph.shape(array.index))))

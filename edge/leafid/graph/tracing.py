"""Turns NumPy code into a TFLite graph, so that training and the device share one definition of the output layer."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin

from leafid.graph.writer import GraphWriter

_OPERATORS = {
    "add": "ADD",
    "subtract": "SUB",
    "multiply": "MUL",
    "divide": "DIV",
    "maximum": "MAXIMUM",
    "minimum": "MINIMUM",
    "floor": "FLOOR",
    "log": "LOG",
    "sqrt": "SQRT",
}


class Traced(NDArrayOperatorsMixin):
    """Stands for a float array. Arithmetic broadcasts; slices, sums, maxima and joins are for an array of one row."""

    def __init__(self, graph: GraphWriter, index: int, half: bool = False) -> None:
        self._graph, self.index, self._half = graph, index, half

    def _like(self, index: int) -> "Traced":
        return Traced(self._graph, index, self._half)

    def __array_ufunc__(self, function: np.ufunc, method: str, *given: Any, **_: Any) -> "Traced":
        graph = self._graph
        if function is np.matmul:
            return self._like(graph.float_dense(self.index, given[1].T, self._half))
        inputs = [each.index if isinstance(each, Traced) else graph.constant(each) for each in given]
        return self._like(graph.operator(_OPERATORS[function.__name__], inputs))

    def __array_function__(self, function: Any, types: Any, given: Any, named: Any) -> Any:
        if function is not np.concatenate:
            return NotImplemented
        return self._like(self._graph.concatenate([each.index for each in given[0]], 1))

    def __getitem__(self, key: tuple[Any, slice]) -> "Traced":
        width = self._graph.shape(self.index)[1]
        start, stop, _ = key[1].indices(width)
        if stop - start == width:
            return self
        bounds = [self._graph.constant(each, np.int32) for each in ((0, start), (1, stop - start))]
        return self._like(self._graph.operator("SLICE", [self.index, *bounds], (1, stop - start)))

    def max(self, axis: int, keepdims: bool) -> "Traced":
        return self._like(self._graph.reduce("REDUCE_MAX", self.index, 1))

    def sum(self, axis: int, keepdims: bool) -> "Traced":
        return self._like(self._graph.reduce("SUM", self.index, 1))

    def softmax(self) -> "Traced":
        return self._like(self._graph.softmax(self.index))


def traced(function: Callable[..., Any], widths: Sequence[int], half: bool) -> bytes:
    """The graph of a function of rows with these widths. With `half`, its matrices are stored as float16."""
    graph = GraphWriter()
    inputs = [graph.tensor((1, width)) for width in widths]
    return graph.to_bytes(inputs, function(*(Traced(graph, index, half) for index in inputs)).index)

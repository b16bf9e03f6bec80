"""A TFLite file as the objects of its schema, and back."""

import hashlib
import math
from typing import Any, NamedTuple

import flatbuffers
from ai_edge_litert import schema_py_generated as schema

_IDENTIFIER = b"TFL3"


class _SharingBuilder(flatbuffers.Builder):  # type: ignore[misc]
    """Writes equal vectors once. Zero points alone, eight bytes a channel and all zero, are a tenth of a rung."""

    def __init__(self) -> None:
        super().__init__()
        self._written: dict[tuple[str, bytes], int] = {}

    def CreateNumpyVector(self, array: Any) -> int:
        if (key := (array.dtype.str, hashlib.sha256(array.tobytes()).digest())) not in self._written:
            # TFLite's schema asks for weights on 16-byte boundaries, which its Python bindings forget.
            self.Prep(16, array.nbytes)
            self._written[key] = super().CreateNumpyVector(array)
        return self._written[key]


def unpack(graph: bytes) -> Any:
    return schema.ModelT.InitFromPackedBuf(graph, 0)


def pack(model: Any) -> bytes:
    builder = _SharingBuilder()
    builder.Finish(model.Pack(builder), _IDENTIFIER)
    # `Output` would make one more copy, which counts on a small device.
    return bytes(memoryview(builder.Bytes)[builder.Head() :])


class GraphSize(NamedTuple):
    weights: int
    multiply_adds: int


def graph_size(content: bytes) -> GraphSize:
    """Of all convolutions and matrix products: each weight is used once at each place of the output."""
    model, codes = unpack(content), schema.BuiltinOperator
    (graph,) = model.subgraphs
    weights = multiply_adds = 0
    for operator in graph.operators:
        code = model.operatorCodes[operator.opcodeIndex].builtinCode
        if code in (codes.CONV_2D, codes.DEPTHWISE_CONV_2D, codes.FULLY_CONNECTED, codes.BATCH_MATMUL):
            given, kernel, output = (graph.tensors[n].shape.tolist() for n in (*operator.inputs[:2], *operator.outputs))
            if code == codes.BATCH_MATMUL:
                multiply_adds += math.prod(output) * given[-1]
            else:
                weights += math.prod(kernel)
                multiply_adds += math.prod(kernel) * math.prod(output[:-1])
    return GraphSize(weights, multiply_adds)

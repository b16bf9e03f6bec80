"""Writes a TFLite graph operator by operator. Training and the device then need no TensorFlow converter."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from ai_edge_litert import schema_py_generated as schema
from numpy.typing import ArrayLike, DTypeLike

from leafid.graph.tflite import pack, unpack
from leafid.learning import Array

_SCHEMA_VERSION = 3
_TYPES = {
    "float32": schema.TensorType.FLOAT32,
    "float16": schema.TensorType.FLOAT16,
    "int32": schema.TensorType.INT32,
    "int8": schema.TensorType.INT8,
    "uint8": schema.TensorType.UINT8,
}
# The version of FULLY_CONNECTED with float inputs and an int8 scale for each output. An interpreter that predates it
# must refuse the graph, or it would apply the first scale to all outputs.
_PER_CHANNEL_DENSE_VERSION = 12
_FLOAT16_DEQUANTIZE_VERSION = 3


def _made(kind: str, **fields: Any) -> Any:
    """An object of the schema. Older releases of LiteRT take no fields in its constructor."""
    made = getattr(schema, f"{kind}T")()
    vars(made).update(fields)
    return made


class GraphWriter:
    """Tensors are numbers, and are float32 unless stated."""

    def __init__(self) -> None:
        self._tensors: list[Any] = []
        self._buffers = [schema.BufferT()]
        self._operators: list[Any] = []
        self._codes: dict[tuple[int, int], int] = {}

    def tensor(self, shape: Sequence[int], dtype: DTypeLike = np.float32) -> int:
        self._tensors.append(_made("Tensor", shape=list(shape), type=_TYPES[np.dtype(dtype).name]))
        return len(self._tensors) - 1

    def constant(self, values: ArrayLike, dtype: DTypeLike = np.float32) -> int:
        array = np.ascontiguousarray(values, dtype)
        index = self.tensor(array.shape, dtype)
        self._tensors[index].buffer = len(self._buffers)
        self._buffers.append(_made("Buffer", data=array.reshape(-1).view(np.uint8)))
        return index

    def shape(self, tensor: int) -> list[int]:
        return list(self._tensors[tensor].shape)

    def _dtype(self, tensor: int) -> str:
        return next(name for name, code in _TYPES.items() if code == self._tensors[tensor].type)

    def as_raw_bytes(self) -> None:
        """Give each uint8 tensor that has no scale the scale 1, so that quantized kernels take it."""
        for tensor in self._tensors:
            if tensor.type == _TYPES["uint8"] and getattr(tensor.quantization, "scale", None) is None:
                tensor.quantization = _made("QuantizationParameters", scale=[1.0], zeroPoint=[0])

    def call(self, content: bytes, given: int) -> int:
        """The output of another graph, whose operators become part of this one."""
        model = unpack(content)
        (graph,), moved = model.subgraphs, {-1: -1}
        for index, tensor in enumerate(graph.tensors):
            moved[index], tensor.name = len(self._tensors), None
            self._buffers.append(model.buffers[tensor.buffer])
            tensor.buffer = len(self._buffers) - 1
            self._tensors.append(tensor)
        moved[graph.inputs[0]] = given
        for operator in graph.operators:
            code = model.operatorCodes[operator.opcodeIndex]
            operator.opcodeIndex = self._codes.setdefault((code.builtinCode, code.version), len(self._codes))
            operator.inputs, operator.outputs = (
                [moved[n] for n in side] for side in (operator.inputs, operator.outputs)
            )
            self._operators.append(operator)
        return moved[graph.outputs[0]]

    def operator(
        self,
        name: str,
        inputs: Sequence[int],
        shape: Sequence[int] = (),
        options: Any = None,
        version: int = 1,
        dtype: DTypeLike = np.float32,
    ) -> int:
        """The output of a built-in operator. Without a `shape`, it has that of its broadcast inputs."""
        output = self.tensor(shape or np.broadcast_shapes(*map(self.shape, inputs)), dtype)
        code = self._codes.setdefault((getattr(schema.BuiltinOperator, name), version), len(self._codes))
        operator = _made("Operator", opcodeIndex=code, inputs=list(inputs), outputs=[output])
        if options:
            operator.builtinOptionsType = getattr(schema.BuiltinOptions, type(options).__name__.removesuffix("T"))
            operator.builtinOptions = options
        self._operators.append(operator)
        return output

    def reshape(self, tensor: int, *shape: int) -> int:
        return self.operator("RESHAPE", [tensor, self.constant(shape, np.int32)], shape, dtype=self._dtype(tensor))

    def transpose(self, tensor: int, *axes: int) -> int:
        shape = [self.shape(tensor)[axis] for axis in axes]
        return self.operator("TRANSPOSE", [tensor, self.constant(axes, np.int32)], shape, dtype=self._dtype(tensor))

    def reduce(self, name: str, tensor: int, axis: int) -> int:
        shape = self.shape(tensor)
        shape[axis] = 1
        options = _made("ReducerOptions", keepDims=True)
        return self.operator(name, [tensor, self.constant([axis], np.int32)], shape, options)

    def concatenate(self, tensors: Sequence[int], axis: int) -> int:
        shape = self.shape(tensors[0])
        shape[axis] = sum(self.shape(each)[axis] for each in tensors)
        return self.operator("CONCATENATION", tensors, shape, _made("ConcatenationOptions", axis=axis))

    def gather(self, tensor: int, indices: Sequence[int] | Array, axis: int) -> int:
        shape = self.shape(tensor)
        shape[axis] = len(indices)
        inputs, options = [tensor, self.constant(indices, np.int32)], _made("GatherOptions", axis=axis)
        return self.operator("GATHER", inputs, shape, options, dtype=self._dtype(tensor))

    def softmax(self, tensor: int) -> int:
        return self.operator("SOFTMAX", [tensor], options=_made("SoftmaxOptions", beta=1.0))

    def float_dense(self, rows: int, kernel: Array, half: bool) -> int:
        """With a kernel of outputs x inputs."""
        weights = self.constant(kernel, np.float16 if half else np.float32)
        if half:
            weights = self.operator("DEQUANTIZE", [weights], version=_FLOAT16_DEQUANTIZE_VERSION)
        inputs = [rows, weights, self.constant(np.zeros(len(kernel)))]
        shape = (self.shape(rows)[0], len(kernel))
        return self.operator("FULLY_CONNECTED", inputs, shape, _made("FullyConnectedOptions"))

    def dense(self, tensor: int, kernel: Array, bias: Array) -> int:
        """With a kernel of outputs x inputs, stored as int8. The interpreter quantizes each input row as it comes."""
        scales = np.abs(kernel).max(axis=1) / 127 + 1e-12
        weights = self.constant(np.rint(kernel / scales[:, None]), np.int8)
        self._tensors[weights].quantization = schema.QuantizationParametersT(
            scale=scales.astype(np.float32), zeroPoint=np.zeros(len(scales), np.int64)
        )
        options = schema.FullyConnectedOptionsT(keepNumDims=True, asymmetricQuantizeInputs=True)
        inputs, shape = [tensor, weights, self.constant(bias)], [*self.shape(tensor)[:-1], len(bias)]
        return self.operator("FULLY_CONNECTED", inputs, shape, options, _PER_CHANNEL_DENSE_VERSION)

    def to_bytes(self, given: Sequence[int], returned: int) -> bytes:
        """The graph from some tensors to another."""
        placeholder = schema.BuiltinOperator.PLACEHOLDER_FOR_GREATER_OP_CODES
        codes = [
            _made("OperatorCode", deprecatedBuiltinCode=min(code, placeholder), version=version, builtinCode=code)
            for code, version in self._codes
        ]
        graph = _made(
            "SubGraph", tensors=self._tensors, inputs=list(given), outputs=[returned], operators=self._operators
        )
        return pack(
            _made("Model", version=_SCHEMA_VERSION, operatorCodes=codes, subgraphs=[graph], buffers=self._buffers)
        )

"""Writes a TFLite graph operator by operator. Training can then run one without TensorFlow's converter."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from ai_edge_litert import schema_py_generated as schema
from numpy.typing import ArrayLike, DTypeLike

from leafid_trainer.networks.graph import Array
from leafid_trainer.networks.tflite import pack

_SCHEMA_VERSION = 3
_TYPES = {
    "float32": schema.TensorType.FLOAT32,
    "int32": schema.TensorType.INT32,
    "int8": schema.TensorType.INT8,
    "uint8": schema.TensorType.UINT8,
}
# The version of FULLY_CONNECTED with float inputs and an int8 scale for each output. An interpreter that predates it
# must refuse the graph, or it would apply the first scale to all outputs.
_PER_CHANNEL_DENSE_VERSION = 12


class GraphWriter:
    """Tensors are numbers. All but the input and the weights are float32."""

    def __init__(self) -> None:
        self._tensors: list[Any] = []
        self._buffers = [schema.BufferT()]
        self._operators: list[Any] = []
        self._codes: dict[tuple[int, int], int] = {}

    def tensor(self, shape: Sequence[int], dtype: DTypeLike = np.float32) -> int:
        self._tensors.append(schema.TensorT(shape=list(shape), type=_TYPES[np.dtype(dtype).name]))
        return len(self._tensors) - 1

    def constant(self, values: ArrayLike, dtype: DTypeLike = np.float32) -> int:
        array = np.ascontiguousarray(values, dtype)
        index = self.tensor(array.shape, dtype)
        self._tensors[index].buffer = len(self._buffers)
        self._buffers.append(schema.BufferT(data=array.reshape(-1).view(np.uint8)))
        return index

    def shape(self, tensor: int) -> list[int]:
        return list(self._tensors[tensor].shape)

    def operator(
        self, name: str, inputs: Sequence[int], shape: Sequence[int] = (), options: Any = None, version: int = 1
    ) -> int:
        """The output of a built-in operator. Without a `shape`, it has that of its broadcast inputs."""
        output = self.tensor(shape or np.broadcast_shapes(*map(self.shape, inputs)))
        code = self._codes.setdefault((getattr(schema.BuiltinOperator, name), version), len(self._codes))
        operator = schema.OperatorT(code, list(inputs), [output])
        if options:
            operator.builtinOptionsType = getattr(schema.BuiltinOptions, type(options).__name__.removesuffix("T"))
            operator.builtinOptions = options
        self._operators.append(operator)
        return output

    def reshape(self, tensor: int, *shape: int) -> int:
        return self.operator("RESHAPE", [tensor, self.constant(shape, np.int32)], shape)

    def transpose(self, tensor: int, *axes: int) -> int:
        shape = [self.shape(tensor)[axis] for axis in axes]
        return self.operator("TRANSPOSE", [tensor, self.constant(axes, np.int32)], shape)

    def mean(self, tensor: int, axis: int) -> int:
        shape = self.shape(tensor)
        shape[axis] = 1
        options = schema.ReducerOptionsT(keepDims=True)
        return self.operator("MEAN", [tensor, self.constant([axis], np.int32)], shape, options)

    def concatenate(self, tensors: Sequence[int], axis: int) -> int:
        shape = self.shape(tensors[0])
        shape[axis] = sum(self.shape(each)[axis] for each in tensors)
        return self.operator("CONCATENATION", tensors, shape, schema.ConcatenationOptionsT(axis=axis))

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

    def to_bytes(self, given: int, returned: int) -> bytes:
        """The graph from one tensor to another."""
        placeholder = schema.BuiltinOperator.PLACEHOLDER_FOR_GREATER_OP_CODES
        codes = [
            schema.OperatorCodeT(deprecatedBuiltinCode=min(code, placeholder), version=version, builtinCode=code)
            for code, version in self._codes
        ]
        graph = schema.SubGraphT(self._tensors, [given], [returned], self._operators)
        return pack(schema.ModelT(_SCHEMA_VERSION, codes, [graph], buffers=self._buffers))

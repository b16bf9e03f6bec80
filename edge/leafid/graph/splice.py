"""Edits TFLite graphs: joins a tail to a trunk, and cuts the output layer off again."""

from typing import Any

from ai_edge_litert import schema_py_generated as schema

from leafid.graph.tflite import pack, unpack
from leafid.model.file import MARKER

_ABSENT = -1
_FEATURES = "features"


def joined(trunk: bytes, tail: bytes, metadata: bytes | None = None) -> bytes:
    """One subgraph in which the trunk's outputs feed the tail's first inputs. Any other input becomes the whole's."""
    model, addition = unpack(trunk), unpack(tail)
    (graph,), (rest,) = model.subgraphs, addition.subgraphs
    moved = {_ABSENT: _ABSENT} | dict(zip(rest.inputs[: len(graph.outputs)], graph.outputs, strict=True))
    for index, tensor in enumerate(rest.tensors):
        if index not in moved:
            moved[index] = len(graph.tensors)
            graph.tensors.append(tensor)
            model.buffers.append(addition.buffers[tensor.buffer])
            tensor.buffer = len(model.buffers) - 1
    for operator in rest.operators:
        operator.opcodeIndex += len(model.operatorCodes)
        operator.inputs, operator.outputs = (
            [moved[index] for index in side] for side in (operator.inputs, operator.outputs)
        )
    model.operatorCodes += addition.operatorCodes
    graph.operators += rest.operators
    graph.inputs = [*graph.inputs, *(moved[index] for index in rest.inputs[len(graph.outputs) :])]
    graph.outputs = [moved[index] for index in rest.outputs]

    names = {graph.inputs[0]: "crop", moved[rest.inputs[0]]: _FEATURES, graph.outputs[0]: "scores"}
    for index, tensor in enumerate(graph.tensors):
        # The converter names a tensor after everything folded into it, which adds a tenth to a small file.
        tensor.name = names.get(index, f"t{index}")
    model.signatureDefs = None
    return pack(model) if metadata is None else with_metadata(model, metadata)


def with_metadata(model: Any, metadata: bytes) -> bytes:
    """An unpacked graph as a file, with standard metadata and our own mark."""
    entry, buffer = schema.MetadataT(), schema.BufferT()
    entry.name, entry.buffer, buffer.data = "TFLITE_METADATA", len(model.buffers), list(metadata)
    model.buffers.append(buffer)
    # Metadata names come first in the file, so even a file that is cut short shows whose it is.
    marker = schema.MetadataT()
    marker.name, model.metadata = MARKER, [entry, marker]
    return pack(model)


def without_output_layer(content: bytes) -> bytes:
    """The graph up to its last joint, which gives the features. All that `joined` added there comes last."""
    model = unpack(content)
    (graph,) = model.subgraphs
    features = [tensor.name for tensor in graph.tensors].index(_FEATURES.encode())
    last = next(index for index, operator in enumerate(graph.operators) if features in operator.outputs)
    del graph.operators[last + 1 :], model.operatorCodes[1 + max(each.opcodeIndex for each in graph.operators) :]
    kept = 1 + max(max(*each.inputs, *each.outputs) for each in graph.operators)
    for tensor in graph.tensors[kept:]:
        model.buffers[tensor.buffer].data = None
    del graph.tensors[kept:]
    graph.inputs, graph.outputs = graph.inputs[:1], [features]
    return pack(model)

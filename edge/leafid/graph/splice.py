"""Edits TFLite graphs: joins a tail to a trunk, and cuts parts off again."""

from collections.abc import Sequence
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
    """The graph up to its last joint, which gives the features."""
    model = unpack(content)
    (graph,) = model.subgraphs
    graph.outputs = [[tensor.name for tensor in graph.tensors].index(_FEATURES.encode())]
    return _without_unused(model)


def with_outputs(content: bytes, places: Sequence[int]) -> bytes:
    """The part of a graph that gives these of its outputs."""
    model = unpack(content)
    (graph,) = model.subgraphs
    graph.outputs = [graph.outputs[place] for place in places]
    return _without_unused(model)


def _without_unused(model: Any) -> bytes:
    (graph,), operators = model.subgraphs, list[Any]()
    needed = set(graph.outputs)
    for operator in reversed(graph.operators):
        if needed.intersection(operator.outputs):
            operators.insert(0, operator)
            needed.update(operator.inputs, operator.outputs)
    tensors, codes = sorted(needed - {_ABSENT}), sorted({operator.opcodeIndex for operator in operators})
    moved = {_ABSENT: _ABSENT} | {old: new for new, old in enumerate(tensors)}
    for part in (graph, *operators):
        part.inputs, part.outputs = ([moved[n] for n in side if n in moved] for side in (part.inputs, part.outputs))
    for operator in operators:
        operator.opcodeIndex = codes.index(operator.opcodeIndex)
    graph.tensors, graph.operators = [graph.tensors[index] for index in tensors], operators
    model.operatorCodes, model.signatureDefs = [model.operatorCodes[index] for index in codes], None
    # Buffer 0 stands for no data.
    buffers = sorted({0, *(each.buffer for each in (*graph.tensors, *(model.metadata or ())))})
    for each in (*graph.tensors, *(model.metadata or ())):
        each.buffer = buffers.index(each.buffer)
    model.buffers = [model.buffers[index] for index in buffers]
    return pack(model)

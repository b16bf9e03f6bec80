"""Edits TFLite graphs: narrows int8 ranges, joins a float tail to a trunk, and names the result."""

from ai_edge_litert import schema_py_generated as schema

from leafid.model.file import MARKER
from leafid_trainer.networks.tflite import pack, unpack

_ABSENT = -1
# Beyond this, tanh is within half an int8 step of its limit.
_TANH_REACH = 3.2


def with_narrow_tanh_inputs(int8_graph: bytes) -> bytes:
    """Spends the 256 values of each tanh's input where tanh has a slope. What lies outside saturates, as tanh does."""
    model = unpack(int8_graph)
    (graph,) = model.subgraphs
    for operator in graph.operators:
        if model.operatorCodes[operator.opcodeIndex].builtinCode == schema.BuiltinOperator.TANH:
            steps = graph.tensors[operator.inputs[0]].quantization
            if steps.scale[0] > _TANH_REACH / 128:
                steps.scale, steps.zeroPoint = [_TANH_REACH / 128], [0]
    return pack(model)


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

    for index, tensor in enumerate(graph.tensors):
        # The converter names a tensor after everything folded into it, which adds a tenth to a small file.
        tensor.name = "crop" if index == graph.inputs[0] else "scores" if index in graph.outputs else f"t{index}"
    model.signatureDefs = None
    if metadata is None:
        return pack(model)
    entry, buffer = schema.MetadataT(), schema.BufferT()
    entry.name, entry.buffer, buffer.data = "TFLITE_METADATA", len(model.buffers), list(metadata)
    model.buffers.append(buffer)
    # Metadata names come first in the file, so even a file that is cut short shows whose it is.
    marker = schema.MetadataT()
    marker.name, model.metadata = MARKER, [entry, marker]
    return pack(model)

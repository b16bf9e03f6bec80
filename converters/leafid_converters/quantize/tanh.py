"""Narrows the int8 range of what each tanh reads."""

from ai_edge_litert import schema_py_generated as schema

from leafid.graph.tflite import pack, unpack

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

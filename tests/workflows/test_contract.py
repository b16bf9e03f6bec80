"""Every architecture goes the same way: grow, convert, identify, camera, bench."""

from unittest.mock import patch

import numpy as np
import pytest
from ai_edge_litert import schema_py_generated as schema
from ai_edge_litert.interpreter import Interpreter

import leafid_converters
import leafid_trainer
from leafid import Identifier
from leafid.graph.tflite import unpack
from leafid.inputs.frames import RgbFrame
from leafid.learning.output_layer import OutputLayer
from leafid.model.file import read_model
from leafid.model.locate import Cropper
from leafid_converters.verify import data
from leafid_trainer.architectures import ARCHITECTURES, create
from leafid_trainer.learning.feature_cache import forward_pass
from leafid_trainer.networks.graph import FEATURES, PIXELS, rung_nodes
from leafid_trainer.options import Options
from tests.helpers import SPECIES, call, json_lines, name_of, new_leaf, write_video

SHORT = {"max_steps": 3, "step_pictures": 1000, "batch": 32}
SMALL_TREE = {"filters": (8, 8), "dense": (32,), "learning_rate": 0.01}


@pytest.fixture(scope="module", params=ARCHITECTURES)
def converted(request, leaves, tmp_path_factory):
    architecture = create(Options(request.param))
    settings = (SHORT if architecture.backprop else {}) | (SMALL_TREE if architecture.shape else {})
    settings |= {"merged_filters": (16, 16)} if request.param == "ternary-tree" else {}
    count = len(architecture.first_network()) + 1
    run = leafid_trainer.grow(
        leaves,
        tmp_path_factory.mktemp("run"),
        arch=request.param,
        pslm=False,
        teacher=False,
        min_branches=count,
        max_branches=count,
        **settings,
    )
    with patch.object(data, "_REFIT_CROPS", 1000):
        return run, leafid_converters.convert(run, run.folder / "ladder", int8=True)


def test_every_rung_is_written_and_keeps_its_accuracy(converted):
    run, ladder = converted
    assert [rung.branches for rung in ladder.rungs if rung.path] == [rung["branches"] for rung in run.rungs]
    for rung, trained in zip(ladder.rungs, run.rungs, strict=True):
        assert rung.float_top1 == pytest.approx(trained["validation_top1"], abs=1e-6)
        assert rung.converted_top1 >= rung.float_top1


def in_float(run, crops):
    """The trained network's own guesses."""
    nodes, layer = rung_nodes(run.branches), OutputLayer.unpacked(f"final/{len(run.branches)}", run.arrays)
    features = forward_pass(nodes, {PIXELS: crops[0].shape}, [FEATURES])([crop] for crop in crops)
    return layer.predict(np.concatenate(list(features)).reshape(len(crops), -1))[0].argmax(axis=1)


def test_the_runtime_names_new_leaves_as_well_as_the_trained_network(converted, tmp_path):
    run, top = converted[0], converted[1].rungs[-1].path
    leaves = [(species, new_leaf(species, seed)) for seed in range(500, 550) for species in SPECIES]
    identifier, cropper = Identifier(top), Cropper(run.cropping.side, run.cropping.locator, run.cropping.rule)
    trained = np.mean(in_float(run, [cropper(RgbFrame(leaf))[0] for _, leaf in leaves]) == [n for n, _ in leaves])
    in_int8 = np.mean([identifier.identify(leaf).candidates[0].label == name_of(n) for n, leaf in leaves])
    print(f"{trained:.1%} in float, {in_int8:.1%} in int8")
    assert in_int8 >= max(0.75, trained - 0.02)
    leaves = leaves[:12]
    video = write_video(tmp_path / "clip.avi", [leaf for _, leaf in leaves])
    assert len(json_lines(call("leafid", "camera", "--model", top, "--source", video, "--json"))) == len(leaves)
    assert json_lines(call("leafid", "bench", top, "--json", "--out", tmp_path))[0]["rungs"][0]["p50_ms"] > 0


def test_the_graph_is_lean_and_xnnpack_takes_every_convolution(converted):
    content = read_model(converted[1].rungs[-1].path).graph
    model, codes = unpack(content), schema.BuiltinOperator
    (graph,) = model.subgraphs
    kinds = [model.operatorCodes[operator.opcodeIndex].builtinCode for operator in graph.operators]
    convolutions = [i for i, kind in enumerate(kinds) if kind in (codes.CONV_2D, codes.DEPTHWISE_CONV_2D)]
    assert not {codes.CUSTOM, codes.PAD, codes.SHAPE} & set(kinds)
    assert codes.MUL not in kinds[: convolutions[0]]
    assert {graph.tensors[graph.operators[i].inputs[0]].type for i in convolutions} == {schema.TensorType.INT8}
    squashed = [graph.operators[i].inputs[0] for i, kind in enumerate(kinds) if kind == codes.TANH]
    assert all(graph.tensors[index].quantization.scale[0] < 0.03 for index in squashed)

    interpreter = Interpreter(model_content=content)
    interpreter.allocate_tensors()
    (given,) = interpreter.get_input_details()
    assert (given["dtype"], given["shape_signature"][0], given["quantization"]) == (np.uint8, 1, (1, 0))
    # Whatever the delegate takes vanishes inside it: walk back from the output through what is left to run.
    makers = {tensor: op for op in interpreter._get_ops_details() for tensor in op["outputs"]}
    running, wanted = set(), list(graph.outputs)
    while wanted:
        if (op := makers.get(wanted.pop())) and (op["index"], op["op_name"]) not in running:
            running.add((op["index"], op["op_name"]))
            wanted += list(op["inputs"])
    assert "DELEGATE" in {name for _, name in running}
    assert not {index for index, _ in running} & set(convolutions)

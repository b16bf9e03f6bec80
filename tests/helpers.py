import csv
import io
import json
import os
import subprocess
import sys
import time
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from itertools import zip_longest
from pathlib import Path
from unittest.mock import patch

import cv2
import numpy as np

from leafid.augment.cutout import cut_out
from leafid.augment.scenes import laid_on, pose_at
from leafid.bench.synthetic import draw_leaf
from leafid.model.file import read_model

SPECIES = range(6)
VARIETY = 1.5
MARKUP = '<img src=x onerror="document.title=1">'
ROOT = Path(__file__).parents[1]


def name_of(species):
    return f"synthetic {species + 1:02d}"


def new_leaf(species, seed=500):
    return draw_leaf(species, seed, variety=VARIETY)


def on_desk(desk, *placed):
    """A copy of a 640 x 480 picture with leaves on it, each given as species, seed, length and centre."""
    frame = desk.copy()
    for species, seed, length, centre in placed:
        leaf, random = new_leaf(species, seed), np.random.default_rng(seed)
        mask = cut_out(leaf)
        frame = laid_on(frame, leaf, mask, pose_at(mask, random, length, np.array(centre)), random)
    return frame


def plain_desk(colour=(225, 220, 210)):
    return np.full((480, 640, 3), colour, np.uint8)


def write_pictures(folder, frames):
    folder.mkdir(parents=True, exist_ok=True)
    for number, frame in enumerate(frames):
        (folder / f"{number}.jpg").write_bytes(jpeg(frame))
    return folder


def read_csv(content):
    return list(csv.DictReader(io.StringIO(content.decode("utf-8-sig"), newline="")))


def command_line(program, *arguments):
    return [str(Path(sys.executable).with_name(program)), *map(str, arguments)]


def call(program, *arguments, **options):
    return subprocess.run(command_line(program, *arguments), capture_output=True, text=True, timeout=300, **options)


def json_lines(finished):
    assert finished.returncode == 0, finished.stderr
    return [json.loads(line) for line in finished.stdout.splitlines()]


def assert_one_line_error(finished, cause):
    assert finished.returncode != 0
    assert len(finished.stderr.splitlines()) == 1, finished.stderr
    assert cause in finished.stderr


def wait_until(condition, seconds=60):
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, "waited in vain"
        time.sleep(0.01)
    return value


def jpeg(rgb):
    return cv2.imencode(".jpg", rgb[..., ::-1])[1].tobytes()


def write_video(path, frames, codec="MJPG"):
    video = cv2.VideoWriter(str(path), cv2.VideoWriter.fourcc(*codec), 10, (640, 480))
    for frame in frames:
        video.write(frame[..., ::-1])
    video.release()
    return path


def with_settings(model, path, **changes):
    file = read_model(model)
    path.write_bytes(replace(file, settings=replace(file.settings, **changes)).to_bytes())
    return path


def with_exits(model, path, *thresholds):
    """With other thresholds for its first stages. The rest never exit."""
    stages = zip_longest(read_model(model).settings.stages, thresholds)
    return with_settings(model, path, stages=tuple(replace(stage, exit_from=each) for stage, each in stages))


def with_turning(model, path, below):
    *students, teacher = read_model(model).settings.stages
    return with_settings(model, path, stages=(*students, replace(teacher, turn_below=below)))


def weight_bytes(branches):
    return [(node.name, [array.tobytes() for array in node.weights]) for branch in branches for node in branch.nodes]


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir() if path.is_file() and path.name != ".lock"}


@contextmanager
def few_copies():
    """Every architecture makes the fewest crops of a picture, which is quicker."""
    from leafid_trainer.architectures.gcnn import Gcnn
    from leafid_trainer.architectures.paper import PaperGcnn, TraditionalCnn
    from leafid_trainer.architectures.tree import BinaryTree

    with ExitStack() as stack:
        for architecture in (Gcnn, PaperGcnn, TraditionalCnn, BinaryTree):
            stack.enter_context(patch.object(architecture, "copies", 3))
        yield


def grow_briefly(photos, out, environment, **options):
    """In a process of its own: one shipped branch, and the quickest learned one. It prints the rungs as JSON."""
    code = (
        "import json, sys, leafid_trainer; from leafid_trainer.architectures.gcnn import Gcnn;"
        "Gcnn.shipped, Gcnn.next_branches, Gcnn.copies = Gcnn.first_network, lambda *_: [], 3;"
        "students = Gcnn.students; Gcnn.students = lambda *given: students(*given)[:1];"
        f"print(json.dumps(leafid_trainer.grow(*sys.argv[1:], effort=0.3, min_branches=2, **{options!r}).rungs))"
    )
    line = [sys.executable, "-c", code, photos, out]
    return subprocess.run(line, env=os.environ | environment, capture_output=True, text=True)


def write_tiny_teacher(folder, width=24):
    """A DINOv2 of two layers with random weights. It sees little more than colours, but takes no time."""
    from safetensors.numpy import save_file

    shapes = {
        "embeddings.cls_token": (1, 1, width),
        "embeddings.position_embeddings": (1, 1 + 16**2, width),
        "embeddings.patch_embeddings.projection.weight": (width, 3, 14, 14),
        "layernorm.weight": (width,),
    }
    square = ("attention.attention.query", "attention.attention.key", "attention.attention.value")
    for layer in ("encoder.layer.0", "encoder.layer.1"):
        shapes |= {f"{layer}.{name}.weight": (width, width) for name in (*square, "attention.output.dense")}
        shapes |= {f"{layer}.mlp.fc1.weight": (4 * width, width), f"{layer}.mlp.fc2.weight": (width, 4 * width)}
        vectors = ("norm1.weight", "norm2.weight", "layer_scale1.lambda1", "layer_scale2.lambda1")
        shapes |= {f"{layer}.{name}": (width,) for name in vectors}
    shapes |= {name.replace(".weight", ".bias"): shape[:1] for name, shape in shapes.items() if ".weight" in name}
    random = np.random.default_rng(0)
    weights = {
        name: random.normal(0, np.prod(shape[1:]) ** -0.5, shape).astype(np.float32) for name, shape in shapes.items()
    }
    folder.mkdir(parents=True)
    save_file(weights, folder / "model.safetensors")
    config = {"model_type": "dinov2", "num_hidden_layers": 2, "num_attention_heads": 3, "layer_norm_eps": 1e-6}
    (folder / "config.json").write_text(json.dumps(config))
    return folder


def faded_leaf():
    """A leaf that hardly differs from its desk, under a violet light."""
    frame = on_desk(plain_desk((128, 128, 128)), (2, 500, 280, (400, 240)))
    return (0.12 * frame + (150, 120, 170)).astype(np.uint8)

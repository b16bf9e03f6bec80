import json
import subprocess
import sys
import time
from dataclasses import replace
from pathlib import Path

import cv2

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


def write_video(path, frames):
    video = cv2.VideoWriter(str(path), cv2.VideoWriter.fourcc(*"MJPG"), 10, (640, 480))
    for frame in frames:
        video.write(frame[..., ::-1])
    video.release()
    return path


def with_settings(model, path, **changes):
    file = read_model(model)
    path.write_bytes(replace(file, settings=replace(file.settings, **changes)).to_bytes())
    return path


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir() if path.is_file() and path.name != ".lock"}

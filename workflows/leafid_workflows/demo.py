"""The main job on synthetic leaves, through the commands that a user would type."""

import shlex
import subprocess
import sys
from pathlib import Path

import cv2

from leafid.bench.synthetic import draw_leaf
from leafid.errors import LeafidError
from leafid.messages import say
from leafid_workflows.synthetic import write_collection

_SPECIES = range(24)
_VARIETY = 2.5
# Beyond these, growth would download a teacher and take minutes.
_SHIPPED_BRANCHES = 7
_MODULES = {"trainer": "leafid_workflows", "leafid": "leafid"}


def _call(program: str, *arguments: object) -> None:
    words = list(map(str, arguments))
    say("")
    say(f"$ {shlex.join([program, *words])}")
    if subprocess.run([sys.executable, "-P", "-m", _MODULES[program], *words]).returncode:
        raise LeafidError("the demo stopped at the step above")


def run_demo(out: Path) -> None:
    pictures, run, ladder, clip = (out / f"synthetic-{name}" for name in ("leaves", "run", "ladder", "clip.avi"))
    say(f"Drawing synthetic leaves in {pictures}")
    write_collection(pictures / "train", _SPECIES, 20, _VARIETY)
    write_collection(pictures / "test", _SPECIES, 10, _VARIETY, first_seed=100)
    video = cv2.VideoWriter(str(clip), cv2.VideoWriter.fourcc(*"MJPG"), 10, (640, 480))
    for frame in range(60):
        video.write(cv2.cvtColor(draw_leaf(frame // 10, 200, variety=_VARIETY), cv2.COLOR_RGB2BGR))
    video.release()

    _call("trainer", "grow", pictures, "--out", run, "--overwrite", "--max-branches", _SHIPPED_BRANCHES)
    _call("trainer", "convert", run, "--int8", "--out", ladder)
    _call("leafid", "camera", "--model", ladder / "model.tflite", "--source", clip)
    _call("leafid", "bench", ladder, "--data", pictures)

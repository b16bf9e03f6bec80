"""Makes the models that the runtime's tests use: `python -m tests.stored`. A released format's file is never remade."""

import shutil
import tempfile
from dataclasses import replace
from pathlib import Path
from unittest.mock import patch

from leafid.model.file import read_model
from leafid_converters import convert
from leafid_trainer import grow
from leafid_trainer.architectures.gcnn import Gcnn
from leafid_workflows.synthetic import write_collection
from tests.helpers import ROOT, SPECIES, VARIETY, write_tiny_teacher


def main(work):
    write_collection(work / "train", SPECIES, 15, VARIETY)
    ladder = ROOT / "tests" / "edge" / "ladder"
    with patch.object(Gcnn, "next_branches", lambda self, grown: self.leaf_stages[len(grown) :][:1]):
        convert(grow(work, work / "run", min_branches=3, max_branches=3), ladder, int8=True)
    shutil.copyfile(ladder / "branches-03.tflite", ladder / "model.tflite")
    (ladder / ".lock").unlink(missing_ok=True)
    if (staged := ROOT / "tests" / "formats" / "2" / "model.tflite").exists():
        return
    # Two branches, and then the teacher, whether it helps or not.
    with (
        patch.object(Gcnn, "next_branches", lambda self, grown: self.leaf_stages[len(grown) : 2]),
        patch("leafid_trainer.growth.engine.surely_worse", lambda *_: False),
    ):
        teacher = write_tiny_teacher(work / ".teachers" / "tiny")
        run = grow(work, work / "taught", teacher=teacher, min_branches=3, max_branches=3)
    quick, *_, top = (read_model(rung.path) for rung in convert(run, work / "ladder", int8=True).rungs)
    first = replace(quick.settings.all_stages[0], graph="quick.tflite", exit_from=0.9, validation_share=0.5)
    second, last = top.settings.stages
    stages = first, replace(second, exit_from=0.9, validation_share=0.25), replace(last, validation_share=0.25)
    graphs = {"quick.tflite": quick.graph, **top.other_graphs}
    staged.parent.mkdir(exist_ok=True)
    settings, spaces = replace(top.settings, stages=stages), {**quick.spaces, **top.spaces}
    staged.write_bytes(replace(top, settings=settings, other_graphs=graphs, spaces=spaces).to_bytes())


if __name__ == "__main__":
    main(folder := Path(tempfile.mkdtemp()))
    shutil.rmtree(folder)

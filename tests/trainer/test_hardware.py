import os
import subprocess
import sys

from leafid_trainer.networks import hardware

TWO_DEVICES = """
import sys
import tensorflow as tf

(processor,) = tf.config.list_physical_devices("CPU")
tf.config.set_logical_device_configuration(processor, [tf.config.LogicalDeviceConfiguration()] * 2)
import leafid_trainer
from leafid_trainer.architectures.tree import BinaryTree
from leafid_trainer.learning.backprop import Backprop

step, replicas = Backprop.step, set()
def noted(self, *given):
    replicas.add(self._model.distribute_strategy.num_replicas_in_sync)
    return step(self, *given)
Backprop.step = noted
BinaryTree.copies = 4
small = {"filters": (8,), "dense": (32,), "max_steps": 3, "step_pictures": 1500, "learning_rate": 0.01}
run = leafid_trainer.fit(*sys.argv[1:], arch="binary-tree", input_side=16, **small)
curve = run.manifest["rounds"][0]["curve"]
print(replicas, curve[-1]["loss"] < 0.9 * curve[0]["loss"])
"""


def test_back_propagation_spreads_over_two_devices(leaves, tmp_path):
    finished = subprocess.run([sys.executable, "-c", TWO_DEVICES, leaves, tmp_path], capture_output=True, text=True)
    assert finished.stdout == "{2} True\n", finished.stderr


def test_an_unused_nvidia_card_is_named_with_the_mend(tmp_path, monkeypatch):
    (tmp_path / "nvidia-smi").write_text("#!/bin/sh\necho NVIDIA Test 100\n")
    (tmp_path / "nvidia-smi").chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path), prepend=os.pathsep)
    monkeypatch.setattr(hardware, "gpus", list)
    assert all(text in hardware.describe_hardware() for text in ("on the CPU", "NVIDIA Test 100", "[gpu]"))
    monkeypatch.setattr(hardware, "gpus", lambda: ["NVIDIA Test 100"])
    assert hardware.describe_hardware() == "Training on NVIDIA Test 100 with tensorflow"

"""Says what training runs on, and spreads it over several GPUs."""

import shutil
import subprocess
import sys
from contextlib import AbstractContextManager, nullcontext
from typing import Any

import keras


def gpus() -> list[str]:
    """The names of the GPUs that Keras's backend can use."""
    if keras.backend.backend() == "tensorflow":
        import tensorflow as tf

        details = map(tf.config.experimental.get_device_details, tf.config.list_physical_devices("GPU"))
        return [detail.get("device_name", "GPU") for detail in details]
    if keras.backend.backend() == "torch":
        import torch

        return [torch.cuda.get_device_name(index) for index in range(torch.cuda.device_count())]
    import jax

    return [device.device_kind for device in jax.devices() if device.platform != "cpu"]


def _nvidia_card() -> str:
    if not (program := shutil.which("nvidia-smi")):
        return ""
    listing = subprocess.run([program, "--query-gpu=name", "--format=csv,noheader"], capture_output=True, text=True)
    return listing.stdout.partition("\n")[0].strip() if listing.returncode == 0 else ""


def describe_hardware() -> str:
    """The device in use, and how to enable an NVIDIA card that is not."""
    backend = keras.backend.backend()
    if names := gpus():
        return f"Training on {', '.join(names)} with {backend}"
    if not (card := _nvidia_card()):
        return f"Training on the CPU with {backend}"
    if backend != "tensorflow":
        mend = f"install a CUDA build of {backend}"
    elif sys.platform == "linux":
        mend = "install leafid with its [gpu] extra"
    else:
        mend = "install a CUDA build of PyTorch and set KERAS_BACKEND=torch, or use WSL2 and leafid's [gpu] extra"
    return f"Training on the CPU with {backend}. To use your {card}, {mend}"


def distribution_scope() -> AbstractContextManager[Any]:
    """The scope in which a model is mirrored over TensorFlow's GPUs, or over its CPU devices where it has none."""
    if keras.backend.backend() != "tensorflow":
        return nullcontext()
    import tensorflow as tf

    devices = tf.config.list_logical_devices("GPU") or tf.config.list_logical_devices("CPU")
    if len(devices) < 2:
        return nullcontext()
    scope: AbstractContextManager[Any] = tf.distribute.MirroredStrategy([device.name for device in devices]).scope()
    return scope

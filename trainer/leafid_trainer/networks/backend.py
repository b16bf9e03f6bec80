"""Loads Keras without its backend's start-up chatter."""

import importlib.util
import logging
import os
import platform

from leafid.errors import LeafidError
from leafid.messages import native_log_hidden


def require_training_extra() -> None:
    """Say what to install, where only the device runtime is."""
    if not all(map(importlib.util.find_spec, ("keras", "scipy", "safetensors", "filelock", "huggingface_hub"))):
        raise LeafidError('this needs leafid\'s [train] extra: in its source folder, run pip install ".[train]"')


def load_keras() -> None:
    """Import Keras, on TensorFlow unless KERAS_BACKEND names another, with repeatable arithmetic."""
    if not importlib.util.find_spec(backend := os.environ.setdefault("KERAS_BACKEND", "tensorflow")):
        raise LeafidError(f"Keras is set to run on {backend}, which is missing: install it, or change KERAS_BACKEND")
    os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
    if platform.machine().lower() in ("x86_64", "amd64"):
        # TensorFlow turns it on only for some processors, though it is a fifth faster on the others too.
        os.environ.setdefault("TF_ENABLE_ONEDNN_OPTS", "1")
    os.environ.setdefault("TF_FORCE_GPU_ALLOW_GROWTH", "true")
    with native_log_hidden():
        import keras

        if keras.backend.backend() == "tensorflow":
            import tensorflow as tf

            # Looking for GPUs logs an error on every machine without one.
            if tf.config.list_physical_devices("GPU"):
                tf.config.experimental.enable_op_determinism()
    for name in ("tensorflow", "absl"):
        logging.getLogger(name).setLevel(logging.ERROR)


def load_tensorflow_keras() -> None:
    """Import Keras on TensorFlow, which does the export whatever the run was trained on."""
    os.environ["KERAS_BACKEND"] = "tensorflow"
    load_keras()
    import keras

    if keras.backend.backend() != "tensorflow":
        raise LeafidError(f"Keras is already running on {keras.backend.backend()}: convert in a process of its own")

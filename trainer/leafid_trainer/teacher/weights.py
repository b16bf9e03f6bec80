"""Gets a teacher's weights, from the Hugging Face hub or from a folder."""

import json
import logging
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from safetensors import SafetensorError
from safetensors.numpy import load_file

from leafid.errors import LeafidError
from leafid_trainer.networks.graph import Array

REVISIONS = {
    "facebook/dinov2-small": "ed25f3a31f01632728cabb09d1542f84ab7b0056",
    "facebook/dinov2-base": "f9e44c814b77203eaa57a6bdbbd535f21ede1415",
}
# With int8 weights, the largest must fit in a model file.
_MOST_WEIGHT_BYTES = 1_500_000_000
_FILES = ("config.json", "model.safetensors")


class DownloadFailed(LeafidError):
    """The hub cannot be reached, and its cache lacks the file."""


@dataclass(frozen=True)
class Dinov2:
    """A DINOv2 checkpoint, with its weights by the names that the transformers library gives them."""

    layers: int
    heads: int
    norm_epsilon: float
    weights: Mapping[str, Array]


def check_teacher(teacher: str) -> None:
    """Refuse what can be no teacher, before any work is done."""
    if teacher in REVISIONS:
        return
    if not all(Path(teacher, name).is_file() for name in _FILES):
        raise LeafidError(
            f"the teacher {teacher} is neither {' nor '.join(REVISIONS)}, nor a folder with {' and '.join(_FILES)}"
        )
    _read_config(Path(teacher, _FILES[0]))
    if Path(teacher, _FILES[1]).stat().st_size > _MOST_WEIGHT_BYTES:
        raise LeafidError(f"the teacher in {teacher} is over the limit of 1.5 GB: give a smaller DINOv2")


def load_teacher(teacher: str) -> Dinov2:
    """A name from `REVISIONS`, or a folder with the same files."""
    revision = REVISIONS.get(teacher)
    config, weights = (downloaded(teacher, revision, name) if revision else Path(teacher, name) for name in _FILES)
    try:
        arrays = {name.removeprefix("dinov2."): array.astype(np.float32) for name, array in load_file(weights).items()}
    except (SafetensorError, TypeError) as error:
        raise LeafidError(f"{weights} is cut short, or not in float32 or float16: download it again") from error
    return Dinov2(*_read_config(config), arrays)


def _read_config(path: Path) -> tuple[int, int, float]:
    try:
        config = json.loads(path.read_bytes())
        if config["model_type"] == "dinov2" and not config.get("use_swiglu_ffn"):
            return config["num_hidden_layers"], config["num_attention_heads"], config["layer_norm_eps"]
    except (ValueError, KeyError, TypeError):
        pass
    raise LeafidError(f"{path} describes no DINOv2 of the small, base or large kind, without registers: give one")


def downloaded(model: str, revision: str, name: str) -> Path:
    """One of a model's files on the hub, from its client's cache if it is there."""
    from huggingface_hub import hf_hub_download

    # Its retries would each print a line.
    logging.getLogger("huggingface_hub").setLevel(logging.ERROR)
    try:
        # The files are public, so the user's token is not sent.
        return Path(hf_hub_download(model, name, revision=revision, token=False))
    except Exception as error:
        # The client's errors change with its version and its HTTP library.
        raise DownloadFailed(f"{model} could not be downloaded ({type(error).__name__})") from error

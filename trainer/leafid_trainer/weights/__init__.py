"""The weights that ship in the package and that every run starts from. `trainer pretrain` makes them."""

from pathlib import Path

_FOLDER = Path(__file__).parent


def shipped_locator() -> bytes:
    """The network that finds the leaf. A run and its models carry their own copy."""
    return (_FOLDER / "locator.tflite").read_bytes()


def shipped_weights(name: str) -> bytes:
    """The stages of the view `leaf` or `sharp`, the `leafness` probe, or the `bank`. A run keeps its own copy."""
    return (_FOLDER / f"{name}{'-branches' if name in ('leaf', 'sharp') else ''}.safetensors").read_bytes()

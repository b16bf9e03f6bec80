"""The weights that ship in the package and that every run starts from. `trainer pretrain` makes them."""

from pathlib import Path

FOLDER = Path(__file__).parent


def shipped_locator() -> bytes:
    """The network that finds the leaf. A run and its models carry their own copy."""
    return (FOLDER / "locator.tflite").read_bytes()

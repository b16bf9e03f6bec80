"""Turns a run into a ladder of TFLite models.

>>> from leafid_converters import convert
>>> convert("run", "ladder", int8=True).model
"""

import importlib
from typing import TYPE_CHECKING

from leafid_trainer.networks.backend import require_training_extra

if TYPE_CHECKING:
    from leafid_converters.ladder import Ladder, convert

__all__ = ["Ladder", "convert"]


def __getattr__(name: str) -> object:
    if name not in __all__:
        raise AttributeError(f"module 'leafid_converters' has no attribute {name!r}")
    require_training_extra()
    return getattr(importlib.import_module("leafid_converters.ladder"), name)

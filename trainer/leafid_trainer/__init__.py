"""Grows networks that name leaves.

>>> from leafid_trainer import add, grow
>>> run = grow("photos", "run")
>>> add(run, "more photos", "bigger run")
"""

import importlib
from typing import TYPE_CHECKING

from leafid_trainer.networks.backend import require_training_extra

if TYPE_CHECKING:
    from leafid_trainer.api import add, fit, grow
    from leafid_trainer.runs.run import Run

__all__ = ["Run", "add", "fit", "grow"]


def __getattr__(name: str) -> object:
    # Loading on first use keeps `--help` quick, and lets a plain install say which extra it lacks.
    if name not in __all__:
        raise AttributeError(f"module 'leafid_trainer' has no attribute {name!r}")
    require_training_extra()
    return getattr(importlib.import_module("leafid_trainer.api"), name)

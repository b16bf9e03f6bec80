"""Names plant leaves on small devices.

>>> from leafid import Identifier
>>> Identifier("ladder/model.tflite").identify(rgb).label
"""

import importlib
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from leafid.errors import LeafidError, PictureError
    from leafid.inputs.frames import BgrFrame
    from leafid.inputs.yuv import YuvFrame
    from leafid.model.identifier import Identifier
    from leafid.model.result import Candidate, Result
    from leafid.model.steady import SteadyIdentifier

__all__ = [
    "BgrFrame",
    "Candidate",
    "Identifier",
    "LeafidError",
    "PictureError",
    "Result",
    "SteadyIdentifier",
    "YuvFrame",
]
_MODULES = ("errors", "inputs.frames", "model.result", "model.identifier", "model.steady", "inputs.yuv")


def __getattr__(name: str) -> object:
    # Loading on first use keeps OpenCV out of `--help` and usage errors.
    for module in _MODULES if name in __all__ else ():
        if found := getattr(importlib.import_module(f"leafid.{module}"), name, None):
            return found
    raise AttributeError(f"module 'leafid' has no attribute {name!r}")

"""Names plant leaves on small devices.

>>> from leafid import Identifier
>>> Identifier("ladder/model.tflite").identify(rgb).label
"""

import importlib
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from leafid.cameras import open_source
    from leafid.errors import LeafidError, PictureError
    from leafid.inputs.frames import BgrFrame
    from leafid.inputs.yuv import YuvFrame
    from leafid.model.batch import identify_files, sort_into
    from leafid.model.identifier import Identifier
    from leafid.model.result import Candidate, Result
    from leafid.model.steady import SteadyIdentifier
    from leafid.station.capturing import capture
    from leafid.station.recorder import Recorder
    from leafid.station.teaching import teach

__all__ = [
    "BgrFrame",
    "Candidate",
    "Identifier",
    "LeafidError",
    "PictureError",
    "Recorder",
    "Result",
    "SteadyIdentifier",
    "YuvFrame",
    "capture",
    "identify_files",
    "open_source",
    "sort_into",
    "teach",
]
_MODULES = (
    "errors",
    "inputs.frames",
    "model.result",
    "model.identifier",
    "model.steady",
    "inputs.yuv",
    "model.batch",
    "cameras",
    "station.recorder",
    "station.capturing",
    "station.teaching",
)


def __getattr__(name: str) -> object:
    # Loading on first use keeps OpenCV out of `--help` and usage errors.
    for module in _MODULES if name in __all__ else ():
        if found := getattr(importlib.import_module(f"leafid.{module}"), name, None):
            return found
    raise AttributeError(f"module 'leafid' has no attribute {name!r}")

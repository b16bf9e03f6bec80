"""Output layers in closed form, with NumPy alone. The trainer and `leafid teach` both fit theirs here."""

from typing import Any

from numpy.typing import NDArray

Array = NDArray[Any]

"""The shipped features of other species' leaves. They stand in for what a collection does not show."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Literal

import numpy as np

from leafid_trainer.networks.graph import Array

Part = Literal["others", "variation"]
"""Single leaves; and rows V for which VᵀV is the covariance within a species."""


@dataclass(frozen=True)
class Bank:
    arrays: Mapping[str, Array] = field(default_factory=dict)
    """As PART/MAP, and `disturbance/DEPTH` for the probes of a busy background."""

    def covers(self, widths: Mapping[str, int]) -> bool:
        return all(self._rows("others", name, width) is not None for name, width in widths.items())

    def _rows(self, part: Part, name: str, width: int) -> Array | None:
        """A run keeps the bank that it began with, which may have seen another teacher."""
        rows = self.arrays.get(f"{part}/{name}")
        return rows if rows is not None and rows.shape[1] == width else None

    def joined(self, part: Part, widths: Mapping[str, int], filler: Array) -> Array:
        """Rows of these maps side by side. A learned map, which the bank cannot know, gets its part of `filler`."""
        found = [self._rows(part, name, width) for name, width in widths.items()]
        rows = np.tile(filler, (max((len(each) for each in found if each is not None), default=0), 1))
        for each, end in zip(found, np.cumsum(list(widths.values())), strict=True):
            if each is not None:
                rows[:, end - each.shape[1] : end] = each
        return rows

    def without(self, name: str) -> "Bank":
        return Bank({key: array for key, array in self.arrays.items() if not key.endswith(f"/{name}")})

"""What conversion did to a rung's answers."""

from dataclasses import dataclass

import numpy as np

from leafid.model.file import ModelFile
from leafid_trainer.networks.graph import Array

TOLERATED_LOSS = 0.01
_ONE_SIDED_90 = 1.28


@dataclass(frozen=True)
class Comparison:
    """Whether each validation picture's crops are named rightly, as pictures x copies, before and after conversion."""

    before: Array
    after: Array
    error_rose: bool = True
    """Whether a paired test shows a higher squared error too. Near ties that fall the other way do not raise it."""

    @property
    def loss(self) -> float:
        return float(self.before.mean() - self.after.mean())

    @property
    def surely_lost(self) -> bool:
        """Whether the loss exceeds a point by more than the luck of a small validation set explains."""
        changes = self.before.mean(axis=1) - self.after.mean(axis=1)
        luck = _ONE_SIDED_90 * changes.std() / np.sqrt(max(len(changes) - 1, 1))
        return self.error_rose and bool(self.loss > TOLERATED_LOSS + luck)


@dataclass(frozen=True)
class ConvertedRung:
    model: ModelFile
    method: str
    comparison: Comparison
    """With the output layer that never saw the validation pictures; or of the file itself, where that fails."""
    outputs: Array
    """Of that layer after conversion, as pictures x copies x outputs, made as sure as the file's are."""
    errors: Array
    """The squared error of each validation picture, after conversion."""

    @property
    def branches(self) -> int:
        return self.model.settings.branches

    @property
    def refused(self) -> bool:
        return self.comparison.surely_lost

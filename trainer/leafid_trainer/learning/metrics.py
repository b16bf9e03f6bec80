"""Errors on validation pictures, and how far they can be trusted."""

import numpy as np
from scipy.stats import binomtest

from leafid_trainer.networks.graph import Array

_STANDARD_ERRORS = 2.0
# A paired test can detect gaps in squared error that are worth less than one misnamed picture in 300.
_NEGLIGIBLE_ERROR = 0.003


def squared_errors(scores: Array, labels: Array) -> Array:
    """The paper's E, or half the Brier score, of each picture: ½ Σ (score - truth)², averaged over its copies.

    `scores` is pictures x copies x species.
    """
    wanted = np.arange(scores.shape[-1]) == labels[:, None, None]
    return np.asarray(np.square(scores - wanted).sum(axis=-1).mean(axis=-1) / 2)


def accuracy_interval(top1: float, pictures: int) -> tuple[float, float]:
    """Wilson's 95 % interval."""
    low, high = binomtest(round(top1 * pictures), pictures).proportion_ci(method="wilson")
    return float(low), float(high)


def surely_worse(errors: Array, others: Array) -> bool:
    """Whether a paired test shows that the `errors` of some pictures exceed the `others` of the same pictures."""
    gaps = errors - others
    return bool(gaps.mean() > max(_NEGLIGIBLE_ERROR, _STANDARD_ERRORS * gaps.std() / np.sqrt(len(gaps))))

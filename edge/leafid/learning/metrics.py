"""Errors on validation pictures, and how far they can be trusted."""

import numpy as np

from leafid.learning import Array

_STANDARD_ERRORS = 2.0
_Z_95 = 1.96
# A paired test can detect gaps in squared error that are worth less than one misnamed picture in 300.
_NEGLIGIBLE_ERROR = 0.003


def squared_errors(scores: Array, labels: Array) -> Array:
    """The paper's E, or half the Brier score, of each picture: ½ Σ (score - truth)², averaged over its copies.

    `scores` is pictures x copies x species.
    """
    wanted = np.arange(scores.shape[-1]) == labels[:, None, None]
    return np.asarray(np.square(scores - wanted).sum(axis=-1).mean(axis=-1) / 2)


def accuracy_interval(top1: float, pictures: float) -> tuple[float, float]:
    """Wilson's 95 % interval."""
    prior = _Z_95**2 / pictures
    reach = (prior * top1 * (1 - top1) + prior**2 / 4) ** 0.5
    return max(0.0, (top1 + prior / 2 - reach) / (1 + prior)), min(1.0, (top1 + prior / 2 + reach) / (1 + prior))


def interval_over_plants(right: Array, plants: Array) -> tuple[float, float]:
    """The same where pictures of one plant fail together: they count as fewer, by the design effect (Kish, 1965)."""
    top1, plants = float(right.mean()), np.unique(plants, return_inverse=True)[1]
    sizes, spread = np.bincount(plants), len(right) * top1 * (1 - top1)
    effect = np.square(np.bincount(plants, right - top1)).sum() / spread if spread else sizes.mean()
    return accuracy_interval(top1, len(right) / max(1.0, float(effect)))


def surely_worse(errors: Array, others: Array) -> bool:
    """Whether a paired test shows that the `errors` of some pictures exceed the `others` of the same pictures."""
    gaps = errors - others
    return bool(gaps.mean() > max(_NEGLIGIBLE_ERROR, _STANDARD_ERRORS * gaps.std() / np.sqrt(len(gaps))))

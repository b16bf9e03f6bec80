"""Sets an output layer's temperature from pictures that it has not learned.

Scores are softmax(s · logits). Temperature scaling (Guo et al., 2017) picks the sharpness s with the least log loss,

    mean of  log Σ_k exp(s · logit_k)  -  s · logit_true.
"""

import math
from dataclasses import replace

import numpy as np
from scipy.optimize import minimize_scalar
from scipy.special import logsumexp, softmax

from leafid.learning import Array
from leafid.learning.output_layer import OutputLayer
from leafid.learning.refusal import unknown_threshold

_LOG_SHARPNESS_RANGE = (-6, 8)
_SHARPENINGS = 1.1 ** np.arange(24)


def calibrated(layer: OutputLayer, features: Array, labels: Array, rejects: bool) -> OutputLayer:
    """The layer with its sharpness and its "unknown" threshold. `features` is pictures x copies x features."""
    logits, similarity = replace(layer, sharpness=1.0).predict(features)
    doubt = _doubt(labels)
    true, runner_up = logits[np.arange(len(labels)), :, labels].mean(), np.partition(logits, -2)[..., -2].mean()
    wanted = (1 - doubt) * true + doubt * runner_up

    def log_loss(log_sharpness: float) -> float:
        sharpness = math.exp(log_sharpness)
        return float(logsumexp(sharpness * logits.astype(np.float64), axis=-1).mean() - sharpness * wanted)

    sharpness = math.exp(minimize_scalar(log_loss, bounds=_LOG_SHARPNESS_RANGE, options={"xatol": 0.01}).x)
    return replace(layer, sharpness=sharpness, unknown_below=unknown_threshold(similarity) if rejects else None)


def _doubt(labels: Array) -> float:
    """Laplace's rule: a few pictures that are all named rightly do not make the next one certain.

    So the runner-up counts as true for this share of each picture.
    """
    return 1 / (len(labels) + 2) / 2


def sharpening(logits: Array, labels: Array) -> float:
    """The factor for calibrated `logits` with the least squared error.

    Log loss gives growth a smooth error, but hedges against a few hopeless or mislabelled pictures, and leaves most
    scores too low. The squared error is bounded, so it does not.
    """
    classes, runner_up = np.arange(logits.shape[-1]), np.argpartition(logits, -2)[..., -2:-1]
    wanted = (1 - _doubt(labels)) * (classes == labels[:, None, None]) + _doubt(labels) * (classes == runner_up)
    return float(min(_SHARPENINGS, key=lambda each: np.square(softmax(each * logits, axis=-1) - wanted).sum()))

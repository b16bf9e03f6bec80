"""Sets an output layer's temperature and thresholds from pictures that it has not learned.

Scores are softmax(s · logits). Temperature scaling (Guo et al., 2017) picks the sharpness s with the least log loss,

    mean of  log Σ_k exp(s · logit_k)  -  s · logit_true.
"""

import math
from dataclasses import replace

import numpy as np
from scipy.optimize import minimize_scalar
from scipy.special import logsumexp, softmax

from leafid_trainer.learning.metrics import squared_errors
from leafid_trainer.learning.output_layer import OutputLayer, log_prior
from leafid_trainer.networks.graph import Array

# The shares of validation pictures, as they are and augmented, that the threshold may call unknown.
_REJECTED_PLAIN = 0.05
_REJECTED_AUGMENTED = 0.1
# The lowest of a few similarities says little about the next. With fewer pictures than this, the threshold keeps a
# distance that grows to so many standard deviations.
_ENOUGH_PICTURES = 60
_WIDEST_MARGIN = 2
# The share of the user's own crops that may be "no leaf", and the log odds by which the threshold stays below them.
_NOT_LEAVES = 0.02
_NO_LEAF_MARGIN = 1
_LOG_SHARPNESS_RANGE = (-6, 8)
_SHARPENINGS = (1.0, 1.1, 1.2, 1.3)


def calibrated(
    layer: OutputLayer, features: Array, labels: Array, rejects: bool, earlier: Array | None = None
) -> OutputLayer:
    """The layer with its sharpness and its "unknown" threshold. `features` is pictures x copies x features."""
    logits, similarity = replace(layer, sharpness=1.0).predict(features)
    prior = 0 if earlier is None else np.asarray(log_prior(earlier))
    # Laplace's rule: a few pictures that are all named rightly do not make the next one certain. So the runner-up
    # counts as true for this share of each picture.
    doubt = 1 / (len(labels) + 2) / 2
    true, runner_up = logits[np.arange(len(labels)), :, labels].mean(), np.partition(logits, -2)[..., -2].mean()
    wanted = (1 - doubt) * true + doubt * runner_up

    def log_loss(log_sharpness: float) -> float:
        sharpness = math.exp(log_sharpness)
        return float(logsumexp(sharpness * logits.astype(np.float64) + prior, axis=-1).mean() - sharpness * wanted)

    sharpness = math.exp(minimize_scalar(log_loss, bounds=_LOG_SHARPNESS_RANGE, options={"xatol": 0.01}).x)
    return replace(layer, sharpness=sharpness, unknown_below=_unknown_threshold(similarity) if rejects else None)


def _unknown_threshold(similarity: Array) -> float:
    threshold = np.quantile(similarity[:, 0], _REJECTED_PLAIN, method="lower")
    if similarity.shape[1] > 1:
        threshold = min(threshold, np.quantile(similarity[:, 1:], _REJECTED_AUGMENTED, method="lower"))
    return float(threshold - _WIDEST_MARGIN * similarity.std() * max(0, 1 - len(similarity) / _ENOUGH_PICTURES))


def calibrated_like(
    layer: OutputLayer, held_out: OutputLayer, features: Array, labels: Array, earlier: Array | None = None
) -> OutputLayer:
    """A layer that has learned the pictures of `features`, with the settings of its twin that has not.

    Log loss gives growth a smooth error, but hedges against a few hopeless pictures and leaves most scores too low.
    The scores that users see may therefore be sharpened, as far as that lowers the squared error.
    """
    logits = held_out.predict(features, earlier)[0]
    factor = min(_SHARPENINGS, key=lambda each: squared_errors(softmax(each * logits, axis=-1), labels).mean())
    # Logits grow with the length of the weights, which shrinks as more plants are learned.
    lengths = np.linalg.norm(held_out.weights) / np.linalg.norm(layer.weights)
    return replace(layer, sharpness=float(held_out.sharpness * factor * lengths), unknown_below=held_out.unknown_below)


def with_leaf_probe(layer: OutputLayer, probe: Array, features: Array) -> OutputLayer:
    """The layer with a probe for "no leaf". Its threshold drops as far as the user's own crops need."""
    odds = features @ probe[:-1] + probe[-1]
    return replace(
        layer,
        projection=np.column_stack([layer.projection, probe[:-1]]),
        offset=np.append(layer.offset, probe[-1]),
        no_leaf_below=min(0.0, float(np.quantile(odds, _NOT_LEAVES, method="lower")) - _NO_LEAF_MARGIN),
    )

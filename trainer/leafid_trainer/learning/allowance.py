"""Two corrections to the cosine that decides "unknown": for a busy background, and for a species that varies much."""

import numpy as np
from scipy import linalg

from leafid.learning.output_layer import OutputLayer
from leafid_trainer.networks.graph import Array

MOST_DISTURBANCE = 0.25
# Clean pictures read as up to about this, by the probe's own noise, and get no allowance.
_NOISE = 0.02
_RIDGE_PENALTY = 1000
# A species' own scatter counts half once it has so many pictures.
_PICTURES_THAT_SHOW_SCATTER = 10
_MOST_LEEWAY = 0.1


def disturbance_probe(shipped: Array, layer: OutputLayer, features: Array) -> Array:
    """Reads from a crop's features how far its background has turned it from the same leaf on a plain sheet.

    `features` is of such leaves, as pictures x copies x features, each first as it is. The `shipped` probe is corrected
    on them by ridge regression. A probe is a weight for each feature, then a bias.
    """
    probe = shipped.copy()
    if len(features) and features.shape[1] > 1:
        points = features @ layer.projection + layer.offset
        points /= np.linalg.norm(points, axis=-1, keepdims=True) + 1e-9
        turned = np.minimum(1 - (points * points[:, :1]).sum(axis=-1), MOST_DISTURBANCE).ravel()
        crops = features.reshape(len(turned), -1)
        centre, spread = crops.mean(axis=0), crops.std(axis=0) + 0.05 * crops.std(axis=0).mean() + 1e-9
        inputs, errors = (crops - centre) / spread, turned - crops @ shipped[:-1] - shipped[-1]
        products = (inputs.T @ inputs).astype(np.float64) + _RIDGE_PENALTY * np.eye(len(centre))
        change = linalg.solve(products, inputs.T @ errors, assume_a="pos") / spread
        probe += np.append(change, errors.mean() - centre @ change)
    probe[-1] -= _NOISE
    return probe


def species_leeway(cosines: Array, labels: Array, species: int, threshold: float) -> Array:
    """A species may fall short of 1 by the square root of its own scatter, relative to that of the others."""
    shortfalls = np.maximum(1 - cosines, 1e-6)
    sums, counts = (np.bincount(labels, weights, species) for weights in (shortfalls, None))
    scatter = (sums + _PICTURES_THAT_SHOW_SCATTER * np.median(shortfalls)) / (counts + _PICTURES_THAT_SHOW_SCATTER)
    relative = np.sqrt(scatter / np.exp(np.log(scatter).mean()))
    return np.asarray(np.clip((1 - threshold) * (relative - 1), -_MOST_LEEWAY, _MOST_LEEWAY), np.float32)

"""Sets the thresholds for "unknown" and "no leaf" from pictures that a layer has not learned."""

import numpy as np

from leafid.learning import Array
from leafid.learning.space import SpeciesSpace

# The shares of such pictures, as they are and augmented, that the threshold may call unknown.
# Low scores add a few more.
_REJECTED_PLAIN, _REJECTED_AUGMENTED = 0.045, 0.2
# Photos repeat their plants and places more than leaves on a sheet do, so new ones fall further below these.
_REJECTED_PHOTOS = 0.02
# The lowest of a few similarities says little about the next. With fewer pictures than this, the threshold keeps a
# distance that grows to so many standard deviations.
_ENOUGH_PICTURES, _WIDEST_MARGIN = 25, 2
MOST_LEEWAY = 0.15
"""For a species that is known from few pictures, or from one surface, and so looks less familiar elsewhere."""
# A threshold eases halfway to where this share of other species lies below it, and no further than the lowest.
_NEARLY_ALL, _LOWEST_EASED = 0.97, 0.85
_SPECIES_FOLDS = 8
_MOST_PROMISED = 0.95
# Each side of the "no leaf" fit counts as so many crops, against this penalty on moving a standardised weight.
_CROPS_A_SIDE, _PENALTY = 1000, 20
_MOST_OWN_CROPS = 1200
_NEWTON_STEPS, _HALVINGS = 8, 12


def unknown_threshold(known: Array, photos: bool = False) -> float:
    """From the similarities of known leaves, as pictures x copies."""
    threshold = np.quantile(
        known[:, 0], _REJECTED_PHOTOS if photos else _REJECTED_PLAIN, method="lower" if photos else "linear"
    )
    if known.shape[1] > 1:
        threshold = min(threshold, np.quantile(known[:, 1:], _REJECTED_AUGMENTED, method="lower"))
    return float(threshold - _WIDEST_MARGIN * known.std() * max(0, 1 - len(known) / _ENOUGH_PICTURES))


def eased(threshold: float, others: Array) -> float:
    """Very uniform pictures give a threshold that a change of camera would miss. It eases where others allow."""
    halfway = (threshold + np.quantile(others, _NEARLY_ALL)) / 2 if len(others) else threshold
    return float(min(threshold, max(halfway, _LOWEST_EASED)))


def share_refused(others: Array, threshold: float, species: int) -> float:
    """Of other species' leaves. A few `species` cannot show that the next one would be refused too."""
    return min(_MOST_PROMISED, species / (species + 1), float(np.mean(others < threshold)))


def left_out_similarities(space: SpeciesSpace, features: Array, labels: Array) -> Array:
    """Each picture's similarity to a layer that lacks its species. Nothing, where that would leave fewer than two."""
    species = np.arange(len(space.counts))
    if len(species) < 3:
        return np.zeros(0)
    similarities, outputs = np.zeros(len(labels)), features @ space.projection
    short = space.on_outputs()
    for fold in np.unique(labels % _SPECIES_FOLDS):
        out = labels % _SPECIES_FOLDS == fold
        similarities[out] = short.only(species[species % _SPECIES_FOLDS != fold]).layer().predict(outputs[out])[1]
    return similarities


def adapted_probe(probe: Array, leaves: Array, things: Array) -> Array:
    """A "no leaf" probe that passes these `leaves` and stops the `things`: logistic regression, held near `probe`.

    Lowering its threshold instead would let everything through. A probe is a weight for each feature, then a bias.
    """
    leaves = leaves[np.random.default_rng(0).permutation(len(leaves))[:_MOST_OWN_CROPS]]
    features, counts = np.vstack([leaves, things]).astype(np.float64), (len(leaves), len(things))
    centre, spread = features.mean(axis=0), features.std(axis=0) + 0.1 * features.std(axis=0).mean() + 1e-9
    inputs = np.column_stack([(features - centre) / spread, np.ones(len(features))])
    signs, weights = np.repeat([1, -1], counts), np.repeat(np.divide(_CROPS_A_SIDE, counts), counts)
    start, change = features @ probe[:-1] + probe[-1], np.zeros(len(probe))

    def losses(moved: Array) -> Array:
        return np.asarray(np.logaddexp(0, -signs * (start + inputs @ moved)))

    for _ in range(_NEWTON_STEPS):
        wrong = 1 - np.exp(-losses(change))
        curvature = (inputs.T * (weights * wrong * (1 - wrong))) @ inputs + _PENALTY * np.eye(len(probe))
        step = np.linalg.solve(curvature, inputs.T @ (weights * signs * wrong) - _PENALTY * change)
        tried = (change + step / 2**halvings for halvings in range(_HALVINGS))
        change = min(tried, key=lambda each: weights @ losses(each) + _PENALTY * each @ each / 2)
    return np.asarray(probe + np.append(change[:-1] / spread, change[-1] - centre @ (change[:-1] / spread)), np.float32)

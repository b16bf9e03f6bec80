"""From a rung's features to a score for each species, for "unknown" and for "no leaf"."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import reduce
from typing import Any

import numpy as np
from keras import ops
from scipy.optimize import minimize_scalar
from scipy.special import softmax

from leafid_trainer.networks.graph import Array

# The shares of validation pictures, as they are and augmented, that the threshold may call unknown.
_REJECTED_PLAIN = 0.05
_REJECTED_AUGMENTED = 0.1
_ENOUGH_PICTURES = 60
_NOT_LEAVES = 0.02
_SHARPENINGS = (1.0, 1.1, 1.2, 1.3)
_NEVER = 20.0
_UNKNOWN_SLOPE = 25.0
_SCALARS = ("sharpness", "unknown_below", "no_leaf_below", "prototypes")


@dataclass(frozen=True)
class OutputLayer:
    """Two linear steps: features to a short embedding, and the start of that to the species' prototypes."""

    projection: Array
    offset: Array
    weights: Array
    bias: Array
    sharpness: float = 1.0
    """Calibrates the scores."""
    unknown_below: float | None = None
    """A crop is unknown where its cosine to every species' weights is lower than this."""
    no_leaf_below: float | None = None
    """A crop shows no leaf where the embedding's last entry, the log odds of one, is lower. None: no such entry."""
    prototypes: int = 1
    """Columns of `weights` for each species, as prototypes x species. A species scores as its best one."""

    @property
    def species_count(self) -> int:
        return len(self.bias) // self.prototypes

    def packed(self, prefix: str) -> dict[str, Array]:
        """Its fields as named arrays."""
        return {f"{prefix}/{name}": np.asarray(value) for name, value in vars(self).items() if value is not None}

    @classmethod
    def unpacked(cls, prefix: str, arrays: Mapping[str, Array]) -> "OutputLayer":
        own = {name.rpartition("/")[2]: array for name, array in arrays.items() if name.startswith(f"{prefix}/")}
        values: dict[str, Any] = {name: array.item() if name in _SCALARS else array for name, array in own.items()}
        return cls(**values)

    def _embed(self, features: Any) -> Any:
        return ops.add(ops.matmul(features, self.projection), self.offset)

    def _predict(self, embedding: Any) -> tuple[Any, Any]:
        embedding = embedding if self.no_leaf_below is None else embedding[..., :-1]
        # Dividing by the length changes no ranking, but keeps a crop unlike any other from scoring as certain.
        shrink = ops.rsqrt(ops.sum(ops.square(embedding), -1, keepdims=True) + 1e-6)
        matches = ops.matmul(embedding[..., : len(self.weights)], self.weights)
        cosines = ops.multiply(matches, 1 / np.maximum(np.linalg.norm(self.weights, axis=0), 1e-6))
        logits = reduce(ops.maximum, ops.split(ops.add(matches, self.bias), self.prototypes, -1))
        logits *= shrink * self.sharpness
        return logits, ops.max(cosines, -1, keepdims=True) * shrink

    def predict(self, features: Array) -> tuple[Array, Array]:
        """The species' logits, and the greatest cosine, for features of any leading shape."""
        logits, similarity = map(ops.convert_to_numpy, self._predict(self._embed(features)))
        return logits, similarity[..., 0]

    def probabilities(self, features: Any) -> Any:
        """The model's output: the species, "unknown" and "no leaf". The greatest entry is the verdict."""
        embedding = self._embed(features)
        logits, similarity = self._predict(embedding)
        threshold = -2.0 if self.unknown_below is None else self.unknown_below
        unknown = ops.max(logits, -1, keepdims=True) + _UNKNOWN_SLOPE * (threshold - similarity)
        others = ops.concatenate([logits, unknown], -1)
        # The cap keeps the species' shares above float32's smallest number, so they can still be ranked.
        lead = -_NEVER if self.no_leaf_below is None else ops.minimum(self.no_leaf_below - embedding[..., -1:], _NEVER)
        return ops.softmax(ops.concatenate([others, ops.max(others, -1, keepdims=True) + lead], -1))

    def telling_leaves(self, probe: Array, features: Array) -> "OutputLayer":
        """With a probe for "no leaf". Its threshold drops as far as the features of the user's own crops need."""
        odds = features @ probe[:-1] + probe[-1]
        return replace(
            self,
            projection=np.column_stack([self.projection, probe[:-1]]),
            offset=np.append(self.offset, probe[-1]),
            no_leaf_below=min(0.0, float(np.quantile(odds, _NOT_LEAVES, method="lower")) - 1),
        )

    def calibrated(self, features: Array, labels: Array, rejects: bool) -> "OutputLayer":
        """With sharpness and threshold set from pictures x copies x features that it has not learned from."""
        logits, similarity = replace(self, sharpness=1.0).predict(features)
        # Laplace's rule: a few pictures that are all named rightly do not make the next one certain.
        doubt = 1 / (len(labels) + 2) / 2

        gaps = logits - logits.max(axis=-1, keepdims=True)
        wanted = (1 - doubt) * gaps[np.arange(len(labels)), :, labels].mean() + doubt * np.partition(gaps, -2)[
            ..., -2
        ].mean()

        def log_loss(log_sharpness: float) -> float:
            sharpness = math.exp(log_sharpness)
            return float(np.log(np.exp(sharpness * gaps).sum(axis=-1)).mean() - sharpness * wanted)

        sharpness = float(np.exp(minimize_scalar(log_loss, bounds=(-6, 8), options={"xatol": 0.01}).x))
        plain = np.quantile(similarity[:, 0], _REJECTED_PLAIN, method="lower")
        augmented = np.quantile(similarity[:, 1:], _REJECTED_AUGMENTED, method="lower")
        # The lowest of a few similarities says little about the next, so the threshold then keeps its distance.
        margin = similarity.std() * max(0, 1 - len(labels) / _ENOUGH_PICTURES) * 2
        return replace(
            self, sharpness=sharpness, unknown_below=float(min(plain, augmented) - margin) if rejects else None
        )

    def calibrated_like(self, held_out: "OutputLayer", features: Array, labels: Array) -> "OutputLayer":
        """This layer, which has learned the pictures of `features`, with the settings of its twin that has not.

        Log loss gives growth a smooth error, but hedges against a few hopeless pictures and leaves most scores too low.
        The scores that users see may therefore be sharpened, as far as that lowers the squared error.
        """
        logits = held_out.predict(features)[0]
        factor = min(_SHARPENINGS, key=lambda each: squared_errors(softmax(each * logits, axis=-1), labels).mean())
        # Logits grow with the length of the weights, which shrinks as more plants are learned.
        lengths = np.linalg.norm(held_out.weights) / np.linalg.norm(self.weights)
        return replace(
            self, sharpness=float(held_out.sharpness * factor * lengths), unknown_below=held_out.unknown_below
        )


def squared_errors(scores: Array, labels: Array) -> Array:
    """The paper's E for each picture, averaged over its copies. `scores` is pictures x copies x species."""
    wanted = np.arange(scores.shape[-1]) == labels[:, None, None]
    return np.asarray(np.square(scores - wanted).sum(axis=-1).mean(axis=-1) / 2)

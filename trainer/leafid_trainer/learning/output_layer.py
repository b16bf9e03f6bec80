"""From a rung's features to a score for each species, for "unknown" and for "no leaf"."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import reduce
from typing import Any

import numpy as np
from keras import ops

from leafid_trainer.networks.graph import Array

# Log odds that count as certainty.
_NEVER = 20.0
_TINY = 1e-30
_BELOW_ANY_COSINE = -2.0
# The log odds of "unknown" for each unit by which the cosine falls short of its threshold.
_UNKNOWN_SLOPE = 25.0
# The earlier rung is the weaker expert, and may not rule a species out.
_PRIOR_WEIGHT = 0.4
_LEAST_PRIOR = 1e-4
_SCALARS = ("sharpness", "unknown_below", "no_leaf_below", "prototypes")


@dataclass(frozen=True)
class OutputLayer:
    """Two linear steps: features to a short embedding, and the start of that to the species' prototypes.

    With e = features · projection + offset, a species' logit is sharpness · max(e · weights + bias) / |e|, where the
    maximum is over its prototypes.
    """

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

    def predict(self, features: Array, earlier: Array | None = None) -> tuple[Array, Array]:
        """The species' logits, and the greatest cosine, for features of any leading shape."""
        logits, similarity = self._predict(self._embed(features))
        logits = logits if earlier is None else logits + log_prior(earlier)
        return ops.convert_to_numpy(logits), ops.convert_to_numpy(similarity)[..., 0]

    def probabilities(self, features: Any, earlier: Any = None) -> Any:
        """The model's output: the species, "unknown" and "no leaf". The greatest entry is the verdict.

        The teacher's layer is given the `earlier` stage's output. That is its prior, and says whether there is a leaf.
        """
        embedding = self._embed(features)
        logits, similarity = self._predict(embedding)
        # By how much the logit of "no leaf" exceeds all others.
        lead = -_NEVER if self.no_leaf_below is None else self.no_leaf_below - embedding[..., -1:]
        if earlier is not None:
            logits += log_prior(earlier[..., :-2])
            lead = ops.log(earlier[..., -1:] + _TINY) - ops.log(ops.max(earlier[..., :-1], -1, keepdims=True) + _TINY)
        threshold = _BELOW_ANY_COSINE if self.unknown_below is None else self.unknown_below
        unknown = ops.max(logits, -1, keepdims=True) + _UNKNOWN_SLOPE * (threshold - similarity)
        others = ops.concatenate([logits, unknown], -1)
        # The cap keeps the species' shares above float32's smallest number, so they can still be ranked.
        no_leaf = ops.max(others, -1, keepdims=True) + ops.minimum(lead, _NEVER)
        return ops.softmax(ops.concatenate([others, no_leaf], -1))


def log_prior(scores: Any) -> Any:
    """What an earlier rung's scores for the species add to the teacher's logits: a weighted product of experts."""
    shares = ops.divide(scores, ops.sum(scores, -1, keepdims=True) + _TINY)
    return _PRIOR_WEIGHT * ops.log(shares + _LEAST_PRIOR)

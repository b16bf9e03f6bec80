"""From a rung's features to a score for each species, for "unknown" and for "no leaf"."""

from collections.abc import Mapping
from dataclasses import dataclass, fields
from functools import reduce
from typing import Any, Self

import numpy as np

from leafid.learning import Array

# Log odds that count as certainty.
_NEVER = 20.0
_TINY = 1e-30
_BELOW_ANY_COSINE = -2.0
# The log odds of "unknown" for each unit by which the cosine falls short of its threshold. Behind a high
# threshold it is steeper, so that a perfect match still leads by so much.
_UNKNOWN_SLOPES, _PERFECT_LEAD = (25.0, 70.0), 6.0
_COUNTER_SLOPE = 50.0
_RIVAL_SHARE = 0.5
_STUDENT_SHARE = 0.25
# The log odds by which the teacher's recognition can count against "no leaf". It seldom finds other things familiar.
_MOST_VOUCHED = 4.0


@dataclass(frozen=True)
class Stored:
    """A dataclass of arrays and numbers that can be kept as named arrays."""

    def packed(self, prefix: str) -> dict[str, Array]:
        return {f"{prefix}/{name}": np.asarray(value) for name, value in vars(self).items() if value is not None}

    @classmethod
    def unpacked(cls, prefix: str, arrays: Mapping[str, Array]) -> Self:
        found = {}
        for each in fields(cls):
            if (array := arrays.get(f"{prefix}/{each.name}")) is not None:
                widened = array.astype(np.float32) if array.dtype == np.float16 else array
                found[each.name] = widened if each.type in (Array, Array | None) else array.item()
        return cls(**found)


@dataclass(frozen=True)
class OutputLayer(Stored):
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
    most_allowance: float | None = None
    """A busy background lowers every cosine. The entry before the log odds says by how much, up to this."""
    unknown_weights: Array | None = None
    no_leaf_weights: Array | None = None
    """Unit columns for the user's counter-examples. A crop that is nearer to one than to any species goes with it."""
    leeway: Array | None = None
    """For each species, by how much its cosine may fall short."""
    rival_weights: Array | None = None
    """Unit columns for leaves of other species. Part of the cosine to the nearest counts against a crop."""
    mixed_sharpness: float = 1.0
    """Calibrates the teacher's scores once they are mixed with an earlier rung's."""

    @property
    def species_count(self) -> int:
        return len(self.bias) // self.prototypes

    def _judge(self, features: Any) -> tuple[Any, Any, Any, Any]:
        """The logits; the similarity; and by how much "unknown" and "no leaf" lead the best species, in log odds."""
        outputs, count = features @ self.projection + self.offset, self.species_count
        width = len(self.offset) - (self.no_leaf_below is not None) - (self.most_allowance is not None)
        embedding = outputs[..., :width]
        # Dividing by the length changes no ranking, but keeps a crop unlike any other from scoring as certain.
        length = np.sqrt((embedding * embedding).sum(axis=-1, keepdims=True) + 1e-6)
        matches = embedding[..., : len(self.weights)] @ self.weights
        each = matches + self.bias
        logits = reduce(np.maximum, (each[..., n * count : (n + 1) * count] for n in range(self.prototypes)))
        along = matches * (1 / np.maximum(np.linalg.norm(self.weights, axis=0), 1e-6))
        similarity = cosine = _best(along) / length
        if self.leeway is not None:
            similarity = _best(along / length + np.tile(self.leeway, self.prototypes))
        if self.rival_weights is not None:
            similarity = similarity - _RIVAL_SHARE * _best(embedding @ self.rival_weights) / length
        if self.most_allowance is not None:
            similarity = similarity + np.minimum(np.maximum(outputs[..., width : width + 1], 0), self.most_allowance)
        threshold = _BELOW_ANY_COSINE if self.unknown_below is None else self.unknown_below
        slope = float(np.clip(_PERFECT_LEAD / max(1 - threshold, 1e-3), *_UNKNOWN_SLOPES))
        leads = [
            slope * (threshold - similarity),
            0 * cosine - _NEVER if self.no_leaf_below is None else self.no_leaf_below - outputs[..., -1:],
        ]
        for index, counter in enumerate((self.unknown_weights, self.no_leaf_weights)):
            if counter is not None:
                leads[index] = np.maximum(leads[index], _COUNTER_SLOPE * (_best(embedding @ counter) / length - cosine))
        return logits * (self.sharpness / length), similarity, leads[0], leads[1]

    def predict(self, features: Array, earlier: Array | None = None) -> tuple[Array, Array]:
        """The species' logits, and the similarity that decides "unknown", for features of any leading shape."""
        logits, similarity, _, _ = self._judge(features.astype(np.float32, copy=False))
        return logits if earlier is None else self._mixed(logits, earlier), similarity[..., 0]

    def _mixed(self, logits: Any, earlier: Any) -> Any:
        """A mean of scores lets the weaker rung settle near ties alone. In a product it would mislead on foliage."""
        theirs = earlier / (earlier.sum(axis=-1, keepdims=True) + _TINY)
        return self.mixed_sharpness * np.log((1 - _STUDENT_SHARE) * softmax(logits) + _STUDENT_SHARE * theirs + _TINY)

    def probabilities(self, features: Any, earlier: Any = None) -> Any:
        """The model's output: the species, "unknown" and "no leaf". The greatest entry is the verdict.

        The teacher's layer is given the `earlier` stage's output. That is mixed in, and says whether there is a leaf,
        unless it is unsure of that and the teacher recognises one of its species.
        """
        logits, _, unknown, no_leaf = self._judge(features)
        if earlier is not None:
            logits = self._mixed(logits, earlier[..., :-2])
            doubt = np.log((earlier[..., -1:] + _TINY) / (_best(earlier[..., :-1]) + _TINY))
            no_leaf = np.maximum(no_leaf, doubt + np.maximum(np.minimum(unknown, 0), -_MOST_VOUCHED))
        # The caps keep the species' shares above float32's smallest number, so they can still be ranked.
        others = np.concatenate([logits, _best(logits) + np.minimum(unknown, _NEVER)], -1)
        return softmax(np.concatenate([others, _best(others) + np.minimum(no_leaf, _NEVER)], -1))

    def graph(self, half: bool, with_earlier: bool = False) -> bytes:
        """`probabilities` in TFLite."""
        from leafid.graph.tracing import traced

        return traced(self.probabilities, [len(self.projection), *[self.species_count + 2] * with_earlier], half)


def _best(values: Any) -> Any:
    return values.max(axis=-1, keepdims=True)


def softmax(logits: Any) -> Any:
    if not isinstance(logits, np.ndarray):
        return logits.softmax()
    powers = np.exp(logits - _best(logits))
    return powers / powers.sum(axis=-1, keepdims=True)

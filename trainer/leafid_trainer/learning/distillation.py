"""Knowledge distillation (Hinton et al., 2015): trains part of a network to imitate the teacher.

It serves learned branches, and the making of shipped ones. Each batch is newly augmented, and the loss is

    cross-entropy(labels, scores)  +  2 · (1 - cos(teacher's features, guess of them))  +  drift,

without the terms for which a batch has no target. Linear heads give the scores and the guess, and are thrown away
afterwards. The drift is how far some maps lie from those that the starting weights give for a clean view.
"""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import product
from typing import Any

import keras
import numpy as np
from keras import ops
from scipy import linalg

from leafid.inputs.frames import Pixels
from leafid.parallel import in_parallel
from leafid_trainer.learning.keras_training import annealed_rate, restore_variables, save_variables
from leafid_trainer.networks.building import build
from leafid_trainer.networks.graph import PIXELS, Array, Node

TEACHER_WEIGHT = 2.0
TARGET_WIDTH = 192
_DROPOUT = 0.2
# Rates, as multiples of the kernels' relative rate.
_BIAS_RATE, _HEAD_RATE = 0.3, 0.1
# Heads start from a ridge regression on the first batches. Random ones would distort the features.
_PROBED_BATCHES = 24
_RIDGE = 0.5
_HEAD_GAINS = {"species": 8.0, "teacher": 4.0}


@dataclass(frozen=True)
class Batch:
    pixels: Pixels
    targets: dict[str, Array]
    """For `species`, probabilities; for `teacher`, rows of `feature_targets`. Either may be absent."""
    clean: Pixels | None = None
    """The same views without augmentation, where maps are anchored."""


def feature_targets(features: Array, fitted_on: Array | slice) -> Array:
    """The main components of the teacher's features. Half whitened, since species differ in the weaker ones too."""
    known = features[fitted_on].astype(np.float64)
    variances, axes = linalg.eigh(np.cov(known.T))
    kept = slice(-min(TARGET_WIDTH, len(known) - 1), None)
    targets = (features - known.mean(axis=0)) @ (axes / np.maximum(variances, 1e-6) ** 0.25)[:, kept]
    return np.asarray(targets / np.maximum(np.linalg.norm(targets, axis=1, keepdims=True), 1e-6), np.float32)


def imitation_loss(targets: Any, guesses: Any) -> Any:
    """The teacher's term of the loss."""
    return TEACHER_WEIGHT * (1 + keras.losses.cosine_similarity(targets, guesses))


def _cross_entropy(shares: Any, logits: Any) -> Any:
    return -ops.sum(shares * ops.log_softmax(logits), -1)


class _RelativeAdam(keras.optimizers.Adam):  # type: ignore[misc]
    """Moves each filter at a rate in proportion to its size, which folding batch norm has left very uneven."""

    def __init__(self, scales: Sequence[Array]) -> None:
        super().__init__(beta_2=0.99, name="adam")
        self._scales = list(scales)

    def update_step(self, gradient: Any, variable: Any, learning_rate: Any) -> None:
        scale = self._scales[self._get_variable_index(variable)]
        super().update_step(gradient, variable, ops.multiply(learning_rate, scale))


def _rate_scale(weights: Array) -> Array:
    if weights.ndim != 4:
        return np.array(_BIAS_RATE if weights.ndim == 1 else _HEAD_RATE, np.float32)
    depthwise = weights.shape[3] == 1
    return np.asarray(np.sqrt(np.square(weights).mean(axis=(0, 1) if depthwise else (0, 1, 2), keepdims=True)))


class Distillation:
    """One training, of a set number of batches. Batch n depends on n alone, so it can be taken up anywhere.

    It uses one device: a second GPU would only wait for the processor to draw the batches.
    """

    def __init__(
        self,
        nodes: Sequence[Node],
        trained: Collection[str],
        features: Sequence[str],
        batch: Callable[[int], Batch],
        batches: int,
        rate: float,
        seed: int,
        anchored: Sequence[str] = (),
        early_weights: Sequence[float] = (),
    ) -> None:
        """The heads read the nodes `features`. `rate` is the peak share by which a step may change a kernel.

        With `early_weights` in the loss, further heads read only the first of those nodes, the first two, and so on.
        """
        self._nodes, self._trained, self._batch, self._batches, self._rate = nodes, trained, batch, batches, rate
        keras.utils.set_random_seed(seed)
        probed = list(in_parallel(batch, range(min(_PROBED_BATCHES, batches))))
        shape = {PIXELS: probed[0].pixels.shape[1:]}
        frozen = [replace(node, constant=node.name not in trained) for node in nodes]
        self._body = build(keras, frozen, shape, [*features, *anchored])
        found = [keras.tree.flatten(self._body.predict_on_batch([each.pixels]))[: len(features)] for each in probed]
        first = np.concatenate([np.concatenate(maps, axis=-1)[:, 0, 0] for maps in found])
        # A tenth of the usual deviation keeps a map that never fires from being amplified.
        mean, deviation = first.mean(axis=0), first.std(axis=0) + 0.1 * first.std(axis=0).mean() + 1e-6
        inputs, maps = list(self._body.inputs), self._body.outputs
        joined = ops.squeeze(ops.concatenate(maps[: len(features)], -1), (1, 2))
        standardised = keras.layers.Dropout(_DROPOUT)((joined - mean) / deviation)
        ends = np.cumsum([each.shape[-1] for each in maps[: len(features)]]).tolist()
        read = [(end, weight) for end, weight in zip(ends, early_weights, strict=False) if weight] + [(ends[-1], 1.0)]
        self._terms, outputs = [], []
        for name, (end, weight) in product(probed[0].targets, read):
            wanted = np.concatenate([each.targets[name] for each in probed])
            outputs.append((head := keras.layers.Dense(wanted.shape[1]))(standardised[:, :end]))
            head.kernel.assign(_HEAD_GAINS[name] * _ridge(((first - mean) / deviation)[:, :end], wanted))
            self._terms.append((name, weight))
        if anchored:
            inputs.append(keras.Input(shape[PIXELS]))
            former = build(keras, [replace(node, constant=True) for node in nodes], shape, anchored)
            outputs.append(_drift(maps[len(features) :], keras.tree.flatten(former([inputs[1]]))))
            self._terms.append(("drift", 1.0))
        self._model = keras.Model(inputs, outputs)
        scales = [_rate_scale(ops.convert_to_numpy(each)) for each in self._model.trainable_variables]
        losses: dict[str, Any] = {"species": _cross_entropy, "teacher": imitation_loss, "drift": lambda _, drift: drift}
        self._model.compile(
            _RelativeAdam(scales),
            [losses[name] for name, _ in self._terms],
            loss_weights=[weight for _, weight in self._terms],
        )
        self._model.optimizer.build(self._model.trainable_variables)

    def train(self, numbers: range, after_batch: Callable[[], object]) -> float:
        """Train on the next batches, and give their mean loss."""
        losses = []
        for number, batch in zip(numbers, in_parallel(self._batch, numbers), strict=True):
            self._model.optimizer.learning_rate = annealed_rate(self._rate, (number + 0.5) / self._batches)
            inputs, targets = [batch.pixels], batch.targets
            if batch.clean is not None:
                inputs, targets = [*inputs, batch.clean], targets | {"drift": np.zeros(len(batch.clean), np.float32)}
            self._model.reset_metrics()
            wanted = [targets[name] for name, _ in self._terms]
            losses.append(self._model.train_on_batch(inputs, wanted, return_dict=True)["loss"])
            after_batch()
        return float(np.mean(losses))

    def nodes(self) -> list[Node]:
        """The nodes as they stand."""
        return [
            replace(node, weights=tuple(self._body.get_layer(node.name).get_weights()))
            if node.name in self._trained
            else node
            for node in self._nodes
        ]

    def state(self) -> dict[str, Array]:
        return save_variables(self._model)

    def restore(self, state: Mapping[str, Array]) -> None:
        restore_variables(self._model, state)


def _ridge(features: Array, wanted: Array) -> Array:
    """The weights W that minimise |features · W - wanted|² + λ |W|², in the dual form, since rows are few."""
    gram = features @ features.T + _RIDGE * len(features) * np.eye(len(features))
    return np.asarray(features.T @ linalg.solve(gram, wanted - wanted.mean(axis=0), assume_a="pos"), np.float32)


def _drift(found: Sequence[Any], wanted: Sequence[Any]) -> Any:
    """For each view, the squared distance between two sets of maps, in units of each channel's variance."""
    drifts = [
        ops.mean(ops.square(ours - theirs) / (ops.var(theirs, (0, 1, 2)) + 1e-6), (1, 2, 3))
        for ours, theirs in zip(found, wanted, strict=True)
    ]
    return sum(drifts) / len(drifts)

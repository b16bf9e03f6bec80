"""Trains new branches, and a dense layer over all branches, by back-propagation."""

import math
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

import keras
import numpy as np
from keras import ops
from tqdm import tqdm

from leafid.errors import LeafidError
from leafid.learning.output_layer import OutputLayer
from leafid_trainer.learning.distillation import imitation_loss
from leafid_trainer.learning.feature_cache import FeatureCache
from leafid_trainer.learning.keras_training import annealed_rate, restore_variables, save_variables
from leafid_trainer.learning.task import Task
from leafid_trainer.networks.building import build
from leafid_trainer.networks.graph import FEATURES, Array, Branch, Node, all_nodes, needed_for, rung_nodes
from leafid_trainer.networks.hardware import distribution_scope
from leafid_trainer.options import BackpropConfig

_BATCHES_A_CALL = 8


def squared_error(labels: Any, logits: Any) -> Any:
    """The paper's loss, on sigmoid outputs."""
    wanted = ops.one_hot(ops.cast(ops.reshape(labels, (-1,)), "int32"), logits.shape[-1])
    return ops.sum(ops.square(wanted - ops.sigmoid(logits)), -1) / 2


@contextmanager
def _precision(config: BackpropConfig) -> Iterator[None]:
    before = keras.config.dtype_policy()
    keras.config.set_dtype_policy("mixed_bfloat16" if config.bfloat16 else "float32")
    try:
        yield
    finally:
        keras.config.set_dtype_policy(before)


def _of_labels(logs: Mapping[str, Any]) -> dict[str, float]:
    """Loss and accuracy without the teacher's part. Keras names them after their output where there are two."""
    return {name: float(logs.get(f"output_{name}", logs.get(name))) for name in ("accuracy", "loss")}


class Backprop:
    """Frozen branches are not part of its model at all: it is only given their maps."""

    def __init__(
        self,
        frozen: Sequence[Branch],
        fresh: Sequence[Branch],
        cache: FeatureCache,
        task: Task,
        config: BackpropConfig,
        teacher_targets: Array | None,
    ) -> None:
        self._fresh, self._task, self._config, self._seed = fresh, task, config, [task.seed, len(frozen)]
        self._teacher_targets = teacher_targets
        self._beside = [] if config.alone and config.refit else frozen
        nodes = rung_nodes([*frozen, *fresh]) if self._beside else [*all_nodes(frozen), *rung_nodes(fresh)]
        for branch in fresh:
            cache = cache.with_outputs(nodes, branch.sources)
        self.cache = cache
        sources = {name for branch in fresh for name in branch.sources}
        self._inputs = sorted(sources | {each.output for each in self._beside})
        keras.utils.set_random_seed(int(np.random.default_rng(self._seed).integers(2**31)))
        with _precision(config), distribution_scope():
            self._model = self._compiled(
                [self._penalised(node) for node in needed_for(nodes, [FEATURES], self._inputs)]
            )
        self._best: list[Array] = self._model.get_weights()

    def _penalised(self, node: Node) -> Node:
        if "_dense" in node.name and self._config.l1:
            return replace(node, config={**node.config, "kernel_regularizer": keras.regularizers.L1(self._config.l1)})
        return node

    def _compiled(self, nodes: Sequence[Node]) -> Any:
        body = build(keras, nodes, {name: self.cache.shape(name) for name in self._inputs}, [FEATURES])
        species, config = self._task.species_count, self._config
        # Sigmoid outputs start at the share of one species, or the first steps only push them all down.
        prior = keras.initializers.Constant(-math.log(species - 1))
        dense = keras.layers.Dense(species, bias_initializer=prior, dtype="float32", name="output")
        outputs = {"output": dense(body.outputs[0] * config.output_gain)}
        if self._teacher_targets is not None:
            guess = keras.layers.Dense(self._teacher_targets.shape[1], dtype="float32", name="teacher")
            outputs["teacher"] = guess(body.outputs[0])
        model = keras.Model(body.inputs, outputs)
        optimizer = {"adam": keras.optimizers.Adam, "sgd": keras.optimizers.SGD}[config.optimizer](config.learning_rate)
        cross_entropy = keras.losses.SparseCategoricalCrossentropy(from_logits=True)
        loss = squared_error if config.loss == "squared-error" else cross_entropy
        accuracy = keras.metrics.SparseCategoricalAccuracy("accuracy")
        # Keras cannot loop over batches inside a call that spans several devices.
        mirrored = getattr(getattr(model, "distribute_strategy", None), "num_replicas_in_sync", 1) > 1
        losses = {name: loss if name == "output" else imitation_loss for name in outputs}
        model.compile(
            optimizer, losses, metrics={"output": accuracy}, steps_per_execution=1 if mirrored else _BATCHES_A_CALL
        )
        optimizer.build(model.trainable_variables)
        return model

    def continue_from(self, earlier: OutputLayer, places: int) -> None:
        """Start the dense layer where the last rung's ended, with no weight yet on the new maps of `places` cells."""
        if not self._beside:
            return
        dense = self._model.get_layer("output")
        kernel = np.zeros(dense.kernel.shape, np.float32).reshape(places, -1, len(earlier.bias))
        known = earlier.weights.reshape(places, -1, len(earlier.bias))
        kernel[:, : known.shape[1]] = known / self._config.output_gain
        dense.set_weights([kernel.reshape(dense.kernel.shape), earlier.bias])

    def _batch(self, pictures: Array, copies: Array, ready: int) -> tuple[list[Array], dict[str, Array]]:
        inputs = [self.cache.filled(name, pictures, ready)[pictures, copies] for name in self._inputs]
        taught = {} if self._teacher_targets is None else {"teacher": self._teacher_targets[pictures]}
        return inputs, {"output": self._task.labels[pictures], **taught}

    def step(self, pictures: Array, errors: Sequence[float], most_steps: int, curve: list[dict[str, float]]) -> float:
        """Train for one step more than `errors` has, add to `curve`, and give the error that decides convergence."""
        config, random = self._config, np.random.default_rng([*self._seed, len(curve)])
        batches = math.ceil(max(config.step_pictures, len(pictures)) / config.batch)
        shown = np.resize(random.permutation(pictures), batches * config.batch)
        # Each picture shows its copies in turn.
        copies = (shown + len(curve) + np.arange(len(shown)) // len(pictures)) % self.cache.copies
        inputs, labels = self._batch(shown, copies, self.cache.copies)

        with tqdm(desc="Training", total=batches, leave=False, disable=None, delay=2) as progress:

            def before_batch(batch: int, logs: object) -> None:
                progress.update(batch - progress.n)
                if config.anneal:
                    done = (len(errors) + min(batch + _BATCHES_A_CALL / 2, batches - 0.5) / batches) / most_steps
                    self._model.optimizer.learning_rate = annealed_rate(config.learning_rate, done)

            schedule = keras.callbacks.LambdaCallback(on_train_batch_begin=before_batch)
            fitted = self._model.fit(inputs, labels, config.batch, shuffle=False, verbose=0, callbacks=[schedule])
        validation = self._task.scored
        checked = self._model.evaluate(*self._batch(validation, 0 * validation, 1), 256, verbose=0, return_dict=True)
        point = _of_labels({name: values[0] for name, values in fitted.history.items()})
        curve.append(point | {f"validation_{name}": value for name, value in _of_labels(checked).items()})
        error = curve[-1]["validation_loss" if config.early_stopping else "loss"]
        if not math.isfinite(error):
            raise LeafidError("training diverged: lower --learning-rate")
        if not config.early_stopping or error < min(errors, default=math.inf):
            self._best = self._model.get_weights()
        return error

    def result(self) -> tuple[list[Branch], OutputLayer]:
        """The new branches and the dense layer, at their best."""
        best = {id(variable): array for variable, array in zip(self._model.weights, self._best, strict=True)}
        weights = {layer.name: tuple(best[id(each)] for each in layer.weights) for layer in self._model.layers}
        trained = {
            node.name: replace(node, weights=node.weights if node.constant else weights.get(node.name, ()))
            for node in all_nodes(self._fresh)
        }
        kernel, bias = weights["output"]
        kernel = kernel * np.float32(self._config.output_gain)
        dense = OutputLayer(np.eye(len(kernel), dtype=np.float32), np.zeros(len(kernel), np.float32), kernel, bias)
        return [
            Branch(branch.name, tuple(trained[node.name] for node in branch.nodes)) for branch in self._fresh
        ], dense

    def state(self) -> dict[str, Array]:
        """All that the next step depends on, besides the curve."""
        return save_variables(self._model) | {f"best/{index}": array for index, array in enumerate(self._best)}

    def restore(self, state: Mapping[str, Array]) -> None:
        restore_variables(self._model, state)
        self._best = [state[f"best/{index}"] for index in range(len(self._best))]

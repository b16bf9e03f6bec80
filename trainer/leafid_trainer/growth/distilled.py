"""Trains a candidate for a learned branch, from the labels and the teacher."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from leafid_trainer.architectures.base import Architecture, Student
from leafid_trainer.growth.network import Trained
from leafid_trainer.learning.distillation import Batch, Distillation
from leafid_trainer.learning.feature_cache import FeatureCache
from leafid_trainer.learning.fitting import LayerFitter
from leafid_trainer.learning.task import Task
from leafid_trainer.networks.building import shapes, work_of
from leafid_trainer.networks.graph import Array, Branch, all_nodes, needed_for, outputs
from leafid_trainer.options import ConvergenceConfig
from leafid_trainer.progress import BACKWARD_FACTOR, CROP_WORK

# Pooled statistics do not depend on the size of the maps, so a branch can learn from parts of crops, which is quicker.
PATCH_SIDE = 128
_BATCH = 32
_BATCHES_A_STEP = 64
_LABEL_SMOOTHING = 0.1


@dataclass(frozen=True)
class Lesson:
    """What there is to learn from."""

    task: Task
    cache: FeatureCache
    unlabelled: Array
    unlabelled_scores: Array
    teacher_targets: Array | None

    def label_targets(self, pictures: Array) -> Array:
        """Smoothed labels; for an unlabelled picture, the teacher's scores."""
        species = self.task.species_count
        targets = np.full((len(pictures), species), _LABEL_SMOOTHING / species, np.float32)
        targets[np.arange(len(pictures)), self.task.labels[pictures]] += 1 - _LABEL_SMOOTHING
        first = len(self.task.labels) - len(self.unlabelled_scores)
        targets[pictures >= first] = self.unlabelled_scores[pictures[pictures >= first] - first]
        return targets


def crop_work(student: Student) -> float:
    """The work of learning from one patch."""
    nodes = student.branch.nodes
    shape, learning = shapes(nodes, PATCH_SIDE), [node for node in nodes if node.name in student.trained]
    return CROP_WORK + work_of(nodes, shape) + (BACKWARD_FACTOR - 1) * work_of(learning, shape)


class DistilledBranch:
    """It trains once, on the pictures that PSLM has picked by then. Later picks reach only the output layer.

    It learns without the earlier branches, which fit the training pictures too well to leave it any work.
    """

    def __init__(self, student: Student, lesson: Lesson, architecture: Architecture) -> None:
        self.student, self._lesson, self._architecture = student, lesson, architecture
        self._batches = math.ceil(student.crops / _BATCH)
        self._steps = math.ceil(self._batches / _BATCHES_A_STEP)
        self._distillation: Distillation | None = None
        self._trained: Branch | None = None
        self.curve: list[dict[str, float]] = []

    @property
    def convergence(self) -> ConvergenceConfig | None:
        return ConvergenceConfig(stall_speed=None, max_steps=self._steps) if len(self.curve) < self._steps else None

    def _begun(self, pictures: Array) -> Distillation:
        if self._distillation is None:
            branch, seed, lesson = self.student.branch, self._lesson.task.seed, self._lesson
            # Unlabelled pictures fill at most three quarters of a batch, however many there are.
            pool = np.concatenate(
                [np.resize(pictures, max(len(pictures), len(lesson.unlabelled) // 3)), lesson.unlabelled]
            )

            def batch(number: int) -> Batch:
                random = np.random.default_rng([seed, number])
                chosen = random.choice(pool, _BATCH)
                targets = {"species": lesson.label_targets(chosen)}
                if lesson.teacher_targets is not None:
                    targets["teacher"] = lesson.teacher_targets[chosen]
                return Batch(
                    np.stack([lesson.cache.examples.patch(each, PATCH_SIDE, random) for each in chosen]), targets
                )

            nodes = needed_for(branch.nodes, [branch.output])
            self._distillation = Distillation(
                nodes, self.student.trained, [branch.output], batch, self._batches, self.student.rate, seed
            )
        return self._distillation

    def step(self, pictures: Array, errors: Sequence[float]) -> float:
        progress, work = self._lesson.cache.progress, _BATCH * crop_work(self.student)
        progress.begin(f"Training {self.student.branch.name}")
        numbers = range(self._batches)[len(errors) * _BATCHES_A_STEP :][:_BATCHES_A_STEP]
        self.curve.append({"loss": self._begun(pictures).train(numbers, lambda: progress.advance(work))})
        return self.curve[-1]["loss"]

    def state(self) -> dict[str, Array]:
        assert self._distillation
        return self._distillation.state()

    def restore(self, state: Mapping[str, Array], pictures: Array) -> None:
        self._begun(pictures).restore(state)

    def result(self, frozen: Sequence[Branch]) -> Trained:
        if self._trained is None:
            assert self._distillation
            self._trained = replace(self.student.branch, nodes=tuple(self._distillation.nodes()))
            self._distillation = None
        branch, cache = self._trained, self._lesson.cache
        # The lesson's cache keeps every candidate's maps, so that a later round need not compute them again.
        cache.add(all_nodes([branch]), [branch.output])
        names = outputs([*frozen, branch])
        return Trained([branch], cache, LayerFitter(self._lesson.task, cache, names, self._architecture.discriminant))

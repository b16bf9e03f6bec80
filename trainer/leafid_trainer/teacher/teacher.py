"""The teacher of one run: what it sees in the pictures, and what it teaches."""

from dataclasses import dataclass

import numpy as np
from scipy.special import softmax

from leafid.messages import say
from leafid_trainer.data.examples import Examples
from leafid_trainer.learning.distillation import feature_targets
from leafid_trainer.learning.fitting import LayerFitter
from leafid_trainer.learning.task import Task
from leafid_trainer.networks.graph import Array
from leafid_trainer.options import DiscriminantConfig
from leafid_trainer.progress import TEACHER_FACTOR, Progress
from leafid_trainer.runs.checkpoints import Checkpoints
from leafid_trainer.teacher.dinov2 import teacher_graph
from leafid_trainer.teacher.features import NAME, TeacherFeatures
from leafid_trainer.teacher.weights import DownloadFailed, load_teacher

_DISCRIMINANT = DiscriminantConfig(
    prototypes=4, equal_lengths=True, plant_weight=20.0, isotropic_shrinkage=0.3, rivals_below=30
)
# A small collection can afford augmented copies for the teacher too: so many crops in all, at an effort of 1.
_CROPS, _MOST_COPIES = 900, 4
_TYPICAL_MULTIPLY_ADDS = 4e9
# An unlabelled picture is given the teacher's label where that has this score.
_SURE_ENOUGH = 0.6


@dataclass(frozen=True)
class PseudoLabels:
    """The teacher's view of the unlabelled pictures."""

    scores: Array
    """As pictures x species; all 0 for a picture that it calls unknown."""
    sure: Array


class Teacher:
    def __init__(
        self, graph: bytes, examples: Examples, task: Task, effort: float, checkpoints: Checkpoints, progress: Progress
    ) -> None:
        labelled = len(task.labels)
        self.graph = graph
        self._features = TeacherFeatures(graph, examples, labelled, _copies(labelled, effort), checkpoints, progress)
        self.fitter = LayerFitter(task, self._features, [NAME], _DISCRIMINANT)

    def targets(self, training: Array) -> Array:
        """What a student is to give for each picture, in components that the `training` pictures span."""
        return feature_targets(self._features.values.mean(axis=1), training)

    def pseudo_labels(self, training: Array, unlabelled: Array) -> PseudoLabels:
        """From an output layer that learns the `training` pictures."""
        layer = self.fitter.validate(self.fitter.fit([NAME], training), [NAME]).layer
        logits, similarity = layer.predict(self._features.values[unlabelled, 0])
        scores = softmax(logits, axis=-1) * (similarity >= (layer.unknown_below or -1))[:, None]
        return PseudoLabels(scores, scores.max(axis=1) >= _SURE_ENOUGH)


def _copies(labelled: int, effort: float) -> int:
    return int(np.clip(effort * _CROPS // labelled, 1, _MOST_COPIES))


def teacher_work(labelled: int, unlabelled: int, effort: float) -> float:
    """About what the default teacher takes, for the time left."""
    return TEACHER_FACTOR * _TYPICAL_MULTIPLY_ADDS * (labelled * _copies(labelled, effort) + unlabelled)


def obtained(teacher: str) -> bytes:
    """The graph of a teacher's name or folder. It is empty where the hub cannot be reached."""
    try:
        return teacher_graph(load_teacher(teacher))
    except DownloadFailed as error:
        say(f"{error}. With a network, or with --teacher FOLDER, the model would be more accurate")
        return b""

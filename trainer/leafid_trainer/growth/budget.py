"""How much training a run gets, and how much work that is."""

from collections.abc import Sequence
from dataclasses import dataclass

from leafid_trainer.architectures.base import Student
from leafid_trainer.growth.distilled import crop_work
from leafid_trainer.learning.feature_cache import FeatureCache
from leafid_trainer.networks.building import shapes, work_of
from leafid_trainer.networks.graph import Node
from leafid_trainer.progress import CROP_WORK
from leafid_trainer.teacher.teacher import teacher_work

# At an effort of 1, a learned branch sees each picture so often, or less often where all would give more crops.
_EPOCHS, _MOST_CROPS = 40, 24_000
_UNLABELLED_EPOCHS = 8


@dataclass(frozen=True)
class Budget:
    effort: float
    labelled: int
    training: int
    """The labelled pictures that do not validate."""
    unlabelled: int
    has_teacher: bool
    cache: FeatureCache

    def crops(self, in_use: int) -> int:
        """How many a learned branch is shown. It follows the pictures in use, so PSLM saves time."""
        epochs = min(_EPOCHS, _MOST_CROPS / self.training)
        return round(self.effort * (epochs * in_use + _UNLABELLED_EPOCHS * self.unlabelled))

    def shipped_work(self, nodes: Sequence[Node]) -> float:
        return self.labelled * self.cache.copies * (work_of(nodes, shapes(nodes, self.cache.examples.side)) + CROP_WORK)

    def learned_work(self, students: Sequence[Student]) -> float:
        """Of the teacher's features, and of training and trying each student."""
        work = self.has_teacher * teacher_work(self.labelled, self.unlabelled, self.effort)
        crops = (self.labelled + self.unlabelled) * self.cache.copies
        for student in students:
            # One that starts from maps which are not at hand needs the crops again.
            nodes, at_hand = student.branch.nodes, student.sources <= set(self.cache.banks)
            running = [node for node in nodes if node.name in student.trained or not at_hand]
            trying = work_of(running, shapes(nodes, self.cache.examples.side)) + CROP_WORK * (not at_hand)
            work += student.crops * crop_work(student) + crops * trying
        return work

"""What the teacher sees in a run's pictures. It is computed once, and kept for a resumed run."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from leafid.graph.tflite import graph_size
from leafid.model.runtime import Network
from leafid.parallel import in_parallel, per_thread
from leafid_trainer.data.examples import Examples
from leafid_trainer.networks.graph import Array
from leafid_trainer.progress import TEACHER_FACTOR, Progress
from leafid_trainer.runs.checkpoints import Checkpoints
from leafid_trainer.teacher.dinov2 import INPUT_SIDE

NAME = "teacher"
"""Its one map, for an output layer."""
_PICTURES_A_CHECKPOINT = 500


class TeacherFeatures:
    """The first `labelled` pictures get several copies each; the unlabelled ones behind them, one."""

    def __init__(
        self, graph: bytes, examples: Examples, labelled: int, copies: int, checkpoints: Checkpoints, progress: Progress
    ) -> None:
        self.graph, self.copies = graph, copies
        crops = Examples(examples.store, replace(examples.cropping, side=INPUT_SIDE))
        network, work = per_thread(lambda: Network(graph)), TEACHER_FACTOR * graph_size(graph).multiply_adds

        def look(picture: int) -> Array:
            return np.stack(
                [network()(crop) for crop in crops.copies(picture, range(copies if picture < labelled else 1))]
            )

        progress.begin("Asking the teacher")
        parts, count = [], len(examples.store.entries)
        for start in range(0, count, _PICTURES_A_CHECKPOINT):
            if (saved := checkpoints.load((NAME, start))) is None:
                seen = []
                for features in in_parallel(look, range(start, min(start + _PICTURES_A_CHECKPOINT, count))):
                    seen.append(np.resize(features, (copies, features.shape[1])))
                    progress.advance(work * len(features))
                checkpoints.save((NAME, start), saved := {NAME: np.stack(seen)})
            parts.append(saved[NAME])
        self.values = np.concatenate(parts)
        """As pictures x copies x features."""

    def shape(self, name: str) -> tuple[int, ...]:
        return 1, 1, self.values.shape[-1]

    def features(self, names: Sequence[str], pictures: Array, copies: int) -> Iterator[tuple[Array, Array]]:
        for start in range(0, len(pictures), _PICTURES_A_CHECKPOINT):
            some = pictures[start : start + _PICTURES_A_CHECKPOINT]
            yield some, self.values[some, :copies]

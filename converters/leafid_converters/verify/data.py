"""The crops that conversion calibrates, refits and verifies on, all made from what the run keeps."""

from contextlib import closing
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from leafid.inputs.frames import Pixels
from leafid.model.runtime import Network
from leafid.parallel import in_parallel, per_thread
from leafid_trainer.augment.examples import VALIDATION_COPIES, Examples
from leafid_trainer.data.split import Split
from leafid_trainer.learning.feature_cache import forward_pass
from leafid_trainer.networks.graph import PIXELS, Array, all_nodes
from leafid_trainer.runs.run import Run

_REFIT_CROPS = 4000
_REFIT_COPIES = 8
_CALIBRATION_CROPS = 96
_MOST_VALIDATED = 1500
TOLERATED_LOSS = 0.01
_ONE_SIDED_90 = 1.28


@dataclass(frozen=True)
class Crops:
    pixels: Pixels
    maps: list[Array]
    """Each branch's float maps."""

    def features(self, branches: int) -> Array:
        return np.concatenate(self.maps[:branches], axis=-1).reshape(len(self.pixels), -1)

    def thinned_to(self, side: int) -> "Crops":
        """These crops for a rung whose input has this side."""
        step = self.pixels.shape[1] // side
        return replace(self, pixels=self.pixels[:, ::step, ::step])

    def calibration(self) -> Pixels:
        """A few of the crops, for finding int8 ranges."""
        return np.asarray(self.pixels[np.random.default_rng(0).permutation(len(self.pixels))[:_CALIBRATION_CROPS]])

    def through(self, graph: bytes) -> Array:
        """The outputs of a TFLite graph on the device's runtime."""
        network = per_thread(lambda: Network(graph))
        chunks = np.array_split(self.pixels, len(self.pixels) // 64 + 1)
        return np.concatenate(list(in_parallel(lambda chunk: np.stack([network()(crop) for crop in chunk]), chunks)))


@dataclass(frozen=True)
class Comparison:
    """Whether each validation picture's crops are named rightly, as pictures x copies, before and after conversion."""

    before: Array
    after: Array

    @property
    def loss(self) -> float:
        return float(self.before.mean() - self.after.mean())

    @property
    def surely_lost(self) -> bool:
        """Whether the loss exceeds a point by more than the luck of a small validation set explains."""
        changes = self.before.mean(axis=1) - self.after.mean(axis=1)
        return bool(self.loss > TOLERATED_LOSS + _ONE_SIDED_90 * changes.std() / np.sqrt(max(len(changes) - 1, 1)))


class VerificationData:
    def __init__(self, run: Run) -> None:
        self._run, side = run, run.cropping.side
        self._forward = forward_pass(
            all_nodes(run.branches), {PIXELS: (side, side, 3)}, [each.output for each in run.branches]
        )
        with closing(run.open_pictures()) as store:
            entries = store.entries
        shuffled = np.random.default_rng(0).permutation(len(entries)).tolist()
        self._training = [index for index in shuffled if entries[index].split != "val"]
        split = Split(np.array([entry.split == "val" for entry in entries]), run.manifest["single_group_species"], [])
        judged = np.extract(np.isin(shuffled, split.judged(entries)), shuffled)[:_MOST_VALIDATED].tolist()
        self.labels = np.searchsorted(run.species, [entries[index].label for index in judged])
        self.validation = self._crops(judged, VALIDATION_COPIES)

    def _crops(self, pictures: list[int], copies: int) -> Crops:
        with closing(self._run.open_pictures()) as store:
            pixels = np.concatenate(
                list(Examples(store, self._run.cropping).crops([(each, range(copies)) for each in pictures]))
            )
        return Crops(pixels, [np.stack(maps) for maps in zip(*self._forward([crop] for crop in pixels), strict=True)])

    @cached_property
    def training(self) -> Crops:
        """Crops of training pictures. A small collection gives more copies of each."""
        pictures = self._training[: _REFIT_CROPS // _REFIT_COPIES]
        return self._crops(pictures, min(_REFIT_CROPS // len(pictures), 4 * _REFIT_COPIES))

    def by_picture(self, scores: Array) -> Array:
        """The species' scores for the validation crops, as pictures x copies x species."""
        return scores[:, : len(self._run.species)].reshape(len(self.labels), VALIDATION_COPIES, -1)

    def compare(self, before: Array, after: Array) -> Comparison:
        """From two sets of scores for the validation crops."""
        return Comparison(
            *(self.by_picture(scores).argmax(axis=-1) == self.labels[:, None] for scores in (before, after))
        )

"""The crops that conversion calibrates, refits and verifies on, all made from what the run keeps."""

from collections.abc import Sequence
from contextlib import closing
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from leafid.augment.copies import VALIDATION_COPIES
from leafid.inputs.frames import Pixels
from leafid.learning.metrics import squared_errors
from leafid.model.runtime import Network
from leafid.parallel import in_parallel, per_thread
from leafid_converters.verify.comparison import Comparison
from leafid_trainer.data.examples import Examples
from leafid_trainer.learning.feature_cache import forward_pass
from leafid_trainer.networks.graph import PIXELS, Array, Branch, all_nodes, outputs
from leafid_trainer.runs.run import Run
from leafid_trainer.teacher.dinov2 import INPUT_SIDE

_REFIT_CROPS = 1000
_REFIT_COPIES = 4
_CALIBRATION_CROPS = 64
_MOST_VALIDATED = 1500
_BATCH = 8


@dataclass(frozen=True)
class Crops:
    pixels: Pixels
    maps: dict[str, Array]
    """The float maps of each branch's output."""

    def features(self, branches: Sequence[Branch]) -> Array:
        return np.concatenate([self.maps[name] for name in outputs(branches)], axis=-1).reshape(len(self.pixels), -1)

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


class VerificationData:
    def __init__(self, run: Run) -> None:
        self._run, side = run, run.cropping.side
        self._forward = forward_pass(
            all_nodes(run.branches), {PIXELS: (side, side, 3)}, [each.output for each in run.branches], _BATCH
        )
        with closing(run.open_pictures()) as store:
            entries = store.entries
        shuffled = np.random.default_rng(0).permutation(len(entries)).tolist()
        self._training = [index for index in shuffled if entries[index].label and entries[index].split != "val"]
        scored = {(picture["key"], picture["label"]) for picture in run.split if picture["scored"]}
        self._scored = [index for index in shuffled if entries[index].split == "val"]
        self._scored = [i for i in self._scored if (entries[i].key, entries[i].label) in scored][:_MOST_VALIDATED]
        self.labels = np.searchsorted(run.species, [entries[index].label for index in self._scored])
        self.validation = self._crops(self._scored, VALIDATION_COPIES)

    def _crops(self, pictures: list[int], copies: int) -> Crops:
        side = self._run.cropping.side
        pixels = np.empty((len(pictures) * copies, side, side, 3), np.uint8)
        with closing(self._run.open_pictures()) as store:
            made = Examples(store, self._run.cropping).crops([(each, range(copies)) for each in pictures])
            for part, crops in zip(np.split(pixels, len(pictures)), made, strict=True):
                part[:] = crops
        maps = zip(*self._forward([crop] for crop in pixels), strict=True)
        return Crops(
            pixels, {branch.output: np.stack(each) for branch, each in zip(self._run.branches, maps, strict=True)}
        )

    def through_teacher(self, graph: bytes, kept_crops: int) -> tuple[Array, Pixels]:
        """The teacher's features for each validation picture as it is, and the first few of those crops."""
        network = per_thread(lambda: Network(graph))
        with closing(self._run.open_pictures()) as store:
            examples = Examples(store, replace(self._run.cropping, side=INPUT_SIDE))
            features = in_parallel(lambda each: network()(examples.copies(each, range(1))[0]), self._scored)
            first = [examples.copies(each, range(1))[0] for each in self._scored[:kept_crops]]
            return np.stack(list(features)), np.stack(first)

    @cached_property
    def training(self) -> Crops:
        """Crops of training pictures. A small collection gives more copies of each."""
        pictures = self._training[: _REFIT_CROPS // _REFIT_COPIES]
        return self._crops(pictures, min(_REFIT_CROPS // len(pictures), 8 * _REFIT_COPIES))

    def by_picture(self, outputs: Array) -> Array:
        """The outputs for validation crops, as pictures x copies x outputs."""
        return outputs.reshape(len(self.labels), -1, outputs.shape[-1])

    def _species_scores(self, outputs: Array) -> Array:
        return self.by_picture(outputs)[..., : len(self._run.species)]

    def compare(self, before: Array, after: Array) -> Comparison:
        """From two sets of scores or logits for the validation crops."""
        return Comparison(
            *(self._species_scores(each).argmax(axis=-1) == self.labels[:, None] for each in (before, after))
        )

    def errors(self, outputs: Array) -> Array:
        """The squared error of each validation picture."""
        shares = self._species_scores(outputs)
        return squared_errors(shares / np.maximum(shares.sum(axis=-1, keepdims=True), 1e-30), self.labels)

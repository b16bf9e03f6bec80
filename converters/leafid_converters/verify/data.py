"""The crops that conversion calibrates, refits and verifies on, all made from what the run keeps."""

import tempfile
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack, closing
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import chain
from typing import IO

import numpy as np

from leafid.augment.copies import VALIDATION_COPIES
from leafid.inputs.frames import Pixels
from leafid.learning.metrics import squared_errors, surely_worse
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
_BATCH, _CHUNK = 8, 32


@dataclass(frozen=True)
class Crops:
    """Their pixels would take up to 600 MB, so they lie in a file."""

    file: IO[bytes]
    side: int
    maps: dict[str, Array]
    """The float maps of each branch's output."""
    step: int = 1

    @property
    def pixels(self) -> Pixels:
        """A new mapping each time, whose memory is free again once it is dropped."""
        return np.memmap(self.file, np.uint8, "r").reshape(-1, self.side, self.side, 3)[:, :: self.step, :: self.step]

    def features(self, branches: Sequence[Branch]) -> Array:
        return np.concatenate([self.maps[name] for name in outputs(branches)], axis=-1).reshape(len(self.pixels), -1)

    def thinned_to(self, side: int) -> "Crops":
        """These crops for a rung whose input has this side."""
        return replace(self, step=self.side // side)

    def calibration(self) -> Pixels:
        """A few of the crops, for finding int8 ranges."""
        chosen = np.random.default_rng(0).permutation(len(self.pixels))[:_CALIBRATION_CROPS]
        return np.stack([np.array(self.pixels[index]) for index in chosen])

    def through(self, graph: bytes) -> Array:
        """The outputs of a TFLite graph on the device's runtime."""
        network = per_thread(lambda: Network(graph))

        def outputs_from(start: int) -> Array:
            return np.stack([network()(crop) for crop in self.pixels[start : start + _CHUNK]])

        return np.concatenate(list(in_parallel(outputs_from, range(0, len(self.pixels), _CHUNK))))


class VerificationData:
    def __init__(self, run: Run, files: ExitStack) -> None:
        """Its temporary files last as long as `files`."""
        self._run, self._files, side = run, files, run.cropping.side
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
        file = self._files.enter_context(tempfile.TemporaryFile())  # noqa: SIM115

        def written(made: Iterable[Pixels]) -> Iterator[list[Pixels]]:
            for crop in chain.from_iterable(made):
                file.write(crop.tobytes())
                yield [crop]

        with closing(self._run.open_pictures()) as store:
            made = Examples(store, self._run.cropping).crops([(each, range(copies)) for each in pictures])
            found = zip(*self._forward(written(made)), strict=True)
        file.flush()
        maps = {branch.output: np.stack(each) for branch, each in zip(self._run.branches, found, strict=True)}
        return Crops(file, self._run.cropping.side, maps)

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
        """From two sets of scores for the validation crops."""
        was, now = (self._species_scores(each).argmax(axis=-1) == self.labels[:, None] for each in (before, after))
        return Comparison(was, now, surely_worse(self.errors(after), self.errors(before)))

    def errors(self, outputs: Array) -> Array:
        """The squared error of each validation picture."""
        shares = self._species_scores(outputs)
        return squared_errors(shares / np.maximum(shares.sum(axis=-1, keepdims=True), 1e-30), self.labels)

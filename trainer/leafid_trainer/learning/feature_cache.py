"""The maps of frozen nodes, computed once for each crop and only when asked for."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from itertools import chain, islice

import keras
import numpy as np

from leafid_trainer.data.examples import Examples
from leafid_trainer.networks.building import build, shapes, work_of
from leafid_trainer.networks.graph import PIXELS, Array, Node, needed_for
from leafid_trainer.progress import CROP_WORK, Progress

_BATCH_VALUES = 32 * 192 * 192 * 3
_LARGEST_BATCH = 128
_CROPS_AT_A_TIME = 4096
Forward = Callable[[Iterable[Sequence[Array]]], Iterator[list[Array]]]


def forward_pass(
    nodes: Sequence[Node],
    inputs: Mapping[str, Sequence[int]],
    outputs: Sequence[str],
    largest_batch: int = _LARGEST_BATCH,
) -> Forward:
    """A function from each crop's inputs to its outputs, which works in batches."""
    model = build(keras, nodes, inputs, outputs)
    size = min(largest_batch, max(1, _BATCH_VALUES // sum(int(np.prod(shape)) for shape in inputs.values())))

    def forward(crops: Iterable[Sequence[Array]]) -> Iterator[list[Array]]:
        crops = iter(crops)
        while batch := list(islice(crops, size)):
            # Kernels differ by batch size, and a resumed run must get the same bits, so a short batch is padded.
            padded = batch + batch[:1] * (size - len(batch))
            results = keras.tree.flatten(model.predict_on_batch([np.stack(part) for part in zip(*padded, strict=True)]))
            yield from ([result[row] for result in results] for row in range(len(batch)))

    return forward


class _Bank:
    """The maps of some nodes that are computed together."""

    def __init__(self, owner: "FeatureCache", nodes: Sequence[Node], outputs: Sequence[str]) -> None:
        self._examples, self._progress = owner.examples, owner.progress
        needed, shape = needed_for(nodes, outputs, owner.banks), shapes(nodes, owner.examples.side)
        sources = sorted({name for node in needed for name in node.inputs} - {node.name for node in needed})
        self._sources = {name: owner.banks[name] for name in sources if name != PIXELS}
        self._from_crops = PIXELS in sources
        inputs = [PIXELS] * self._from_crops + list(self._sources)
        self._forward = forward_pass(needed, {name: shape[name] for name in inputs}, outputs)
        self._work = work_of(needed, shape) + CROP_WORK * self._from_crops
        self._ready = np.zeros(len(owner.examples.store.entries), int)
        self.maps = {name: np.zeros((len(self._ready), owner.copies, *shape[name]), np.float16) for name in outputs}

    def fill(self, pictures: Array, copies: int) -> None:
        pictures = np.unique(pictures[self._ready[pictures] < copies])
        if not len(pictures):
            return
        self._progress.begin("Looking at crops")
        wanted = [(picture, range(self._ready[picture], copies)) for picture in pictures]
        places = [(picture, copy) for picture, missing in wanted for copy in missing]
        inputs: list[Iterable[Array]] = [chain.from_iterable(self._examples.crops(wanted))] if self._from_crops else []
        for name, bank in self._sources.items():
            bank.fill(pictures, copies)
            inputs.append(map(bank.maps[name].__getitem__, places))
        results = self._forward(zip(*inputs, strict=True))
        for place, outputs in zip(places, results, strict=True):
            self._progress.advance(self._work)
            for maps, output in zip(self.maps.values(), outputs, strict=True):
                maps[place] = output
        self._ready[pictures] = copies


class FeatureCache:
    """Holds maps by node name. New ones are computed from those that are held, or else from the crops."""

    def __init__(
        self, examples: Examples, copies: int, progress: Progress, banks: Mapping[str, _Bank] | None = None
    ) -> None:
        self.examples, self.copies, self.progress, self.banks = examples, copies, progress, dict(banks or {})

    def add(self, nodes: Sequence[Node], outputs: Sequence[str]) -> None:
        """Hold `outputs` too."""
        if missing := [name for name in outputs if name not in self.banks]:
            self.banks |= dict.fromkeys(missing, _Bank(self, nodes, missing))

    def with_outputs(self, nodes: Sequence[Node], outputs: Sequence[str]) -> "FeatureCache":
        """A cache that shares these maps and also holds `outputs`, for nodes whose weights may still change."""
        cache = FeatureCache(self.examples, self.copies, self.progress, self.banks)
        cache.add(nodes, outputs)
        return cache

    def shape(self, name: str) -> tuple[int, ...]:
        return tuple(self.banks[name].maps[name].shape[2:])

    def filled(self, name: str, pictures: Array, copies: int) -> Array:
        """A node's maps as all pictures x copies x ..., with the first `copies` of `pictures` filled in."""
        self.banks[name].fill(pictures, copies)
        return self.banks[name].maps[name]

    def features(self, names: Sequence[str], pictures: Array, copies: int) -> Iterator[tuple[Array, Array]]:
        """A few pictures at a time, and their joined maps as pictures x copies x features."""
        held = [self.filled(name, pictures, copies) for name in names]
        for start in range(0, len(pictures), _CROPS_AT_A_TIME // copies):
            some = pictures[start : start + _CROPS_AT_A_TIME // copies]
            joined = np.concatenate([maps[some, :copies] for maps in held], axis=-1, dtype=np.float32)
            yield some, joined.reshape(len(some), copies, -1)

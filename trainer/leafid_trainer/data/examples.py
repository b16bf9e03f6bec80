"""The crops of a store's pictures."""

from collections.abc import Iterator, Sequence
from functools import cache, cached_property, lru_cache

import numpy as np

from leafid.augment.copies import Copier, Cropping, Original, nudged
from leafid.augment.scenes import Scene, expose, random_part
from leafid.inputs.frames import Box, Pixels, RgbFrame, crop
from leafid.parallel import in_parallel
from leafid_trainer.data.store import Store

# Of the patches of a photo that has a box, the share that come from within it.
_BOXED_SHARE = 0.5
_DECODED_PICTURES = 800


class Examples:
    def __init__(self, store: Store, cropping: Cropping) -> None:
        self.store, self.side, self.cropping = store, cropping.side, cropping
        self._plain = Copier(cropping)
        self._original_often = lru_cache(_DECODED_PICTURES)(self._original)
        self._box_often = cache(self.box)

    @cached_property
    def _scene(self) -> Scene:
        return self._plain.own_scene([entry.label for entry in self.store.entries], self.store.read)

    @cached_property
    def _copier(self) -> Copier:
        return Copier(self.cropping, self._scene)

    def bare_surfaces(self) -> list[Pixels]:
        """Crops of what some of the leaves lay on, without them."""
        return [crop(surface, None, self.side) for surface in self._scene.surfaces]

    def _original(self, index: int) -> Original:
        return self._plain.original(*self.store.read(index))

    def box(self, index: int) -> Box | None:
        """The box of a picture as it is."""
        return self._plain.cropper().locate(RgbFrame(self.store.read(index)[0]))

    def crops(self, wanted: Sequence[tuple[int, range]]) -> Iterator[Pixels]:
        """For each picture and range of copies, those crops as one batch. Copy 0 is the picture as it is."""
        return in_parallel(lambda request: self.copies(*request), wanted)

    def copies(self, index: int, copies: range) -> Pixels:
        """Some copies of one picture."""
        if copies == range(1):
            return self._plain.cropper()(RgbFrame(self.store.read(index)[0]))[0][None]
        return self._copier.copies(self._original(index), int(self.store.entries[index].key, 16), copies)

    def patch(self, index: int, side: int, random: np.random.Generator) -> Pixels:
        """A square from anywhere in a crop that is augmented anew."""
        original = self._original_often(index)
        if self.cropping.locator is None:
            whole = nudged(crop(original.picture, None, self.side), random, self.side // 10)
        elif original.mask is not None:
            whole = self._copier.in_new_scene(original, random)
        else:
            # A photo keeps its surroundings, so only the patch itself need be drawn.
            box = self._box_often(index) if random.random() < _BOXED_SHARE else None
            part = random_part(box or Box.whole(*original.picture.shape[1::-1]), side / self.side, random)
            return expose(crop(original.picture, part, side), random)
        top, left = random.integers(self.side - side + 1, size=2)
        return whole[top : top + side, left : left + side]

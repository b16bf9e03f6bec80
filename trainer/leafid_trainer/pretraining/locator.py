"""Trains the locator on leaves that are cut out and laid over other photos."""

import math
from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any

import cv2
import keras
import numpy as np
from keras import layers, ops
from numpy.typing import NDArray
from tqdm import tqdm

from leafid.inputs.frames import Pixels, crop
from leafid.parallel import in_parallel
from leafid_trainer.pretraining.pool import Specimen
from leafid_trainer.pretraining.staging import Stager

SIDE = 64
_MASK_SIDE = 32
_BATCH = 64
_GREY_EVERY = 30


def build_locator() -> Any:
    """A small U-Net from a 64 x 64 thumbnail to a 32 x 32 mask. Most of its weights work at low resolution."""

    def convolve(maps: Any, filters: int, kernel: int = 3, stride: int = 1) -> Any:
        maps = layers.Conv2D(filters, kernel, stride, "same", use_bias=False)(maps)
        return layers.ReLU()(layers.BatchNormalization(momentum=0.9)(maps))

    def merge(fine: Any, coarse: Any) -> Any:
        return fine + layers.UpSampling2D(interpolation="bilinear")(convolve(coarse, fine.shape[-1], 1))

    pixels = keras.Input((SIDE, SIDE, 3))
    at_16 = convolve(convolve(pixels, 16, stride=2), 16, stride=2)
    at_8 = convolve(convolve(at_16, 32, stride=2), 32)
    at_4 = convolve(convolve(convolve(at_8, 48, stride=2), 48), 48)
    maps = convolve(merge(at_16, convolve(merge(at_8, at_4), 32)), 16)
    quarters = layers.Conv2D(4, 3, padding="same", activation="sigmoid")(maps)
    mask = ops.transpose(ops.reshape(quarters, (-1, 16, 2, 2)), (0, 2, 1, 3))
    return keras.Model(pixels, ops.reshape(mask, (-1, _MASK_SIDE, _MASK_SIDE, 1)))


def _example(stager: Stager, seed: int) -> tuple[Pixels, NDArray[Any]]:
    frame, blades = stager.frame(seed)
    frame = crop(frame, None, SIDE)
    if seed % _GREY_EVERY == 0:
        frame = cv2.transform(frame, np.full((3, 3), 1 / 3))
    return frame, cv2.resize(blades, (_MASK_SIDE, _MASK_SIDE), interpolation=cv2.INTER_AREA)


def _loss(wanted: Any, found: Any) -> Any:
    # Overlap weighs a small leaf as much as a large one.
    overlap = (2 * ops.sum(wanted * found, (1, 2, 3)) + 4) / (ops.sum(wanted**2 + found**2, (1, 2, 3)) + 4)
    return ops.mean(keras.losses.binary_crossentropy(wanted, found), (1, 2)) + 0.5 * (1 - overlap)


def train_locator(
    specimens: Sequence[Specimen], photos: Sequence[Pixels], scenes: int, epochs: int
) -> tuple[Any, Pixels]:
    """The trained network, and thumbnails to calibrate its quantization."""
    keras.utils.set_random_seed(0)
    examples = in_parallel(partial(_example, Stager(specimens, photos)), range(scenes))
    frames, masks = (
        np.stack(part) for part in zip(*tqdm(examples, "Drawing scenes", scenes, disable=None), strict=True)
    )

    def batches() -> Iterator[tuple[NDArray[Any], NDArray[Any]]]:
        random = np.random.default_rng(0)
        while True:
            chosen, turns, mirror = random.integers(scenes, size=_BATCH), random.integers(4), random.choice([1, -1])
            pixels, wanted = (np.rot90(part[chosen], int(turns), (1, 2))[:, ::mirror] for part in (frames, masks))
            yield pixels.astype(np.float32), wanted[..., None].astype(np.float32) / 255

    steps = math.ceil(scenes / _BATCH)
    rate = keras.optimizers.schedules.CosineDecay(0.0, steps * epochs, warmup_target=8e-3, warmup_steps=steps // 4)
    locator = build_locator()
    locator.compile(keras.optimizers.Adam(rate), _loss)
    locator.fit(batches(), steps_per_epoch=steps, epochs=epochs, shuffle=False, verbose=2)
    return locator, frames[:500]

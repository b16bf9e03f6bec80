"""Trains the probe that tells leaves from other things. Users bring no other things, so it ships trained."""

from collections.abc import Sequence

import cv2
import numpy as np
from sklearn.linear_model import LogisticRegression
from tqdm import tqdm

from leafid.inputs.frames import Pixels, RgbFrame
from leafid.model.locate import Cropper, CropRule
from leafid.parallel import in_parallel, per_thread
from leafid_trainer.architectures.gcnn import Gcnn
from leafid_trainer.augment.backdrops import any_backdrop, turned
from leafid_trainer.augment.cutout import Mask
from leafid_trainer.augment.scenes import Scene, augment, expose
from leafid_trainer.learning.feature_cache import forward_pass
from leafid_trainer.networks.graph import PIXELS, all_nodes, pack_arrays
from leafid_trainer.options import Options
from leafid_trainer.pretraining.pool import Specimen
from leafid_trainer.weights import shipped_locator

_SIDE = 256
_INVERSE_PENALTY = 0.01


def _silhouette(random: np.random.Generator) -> Mask:
    """A box or a disc, often with limbs, as a hand or a tool has."""
    mask, middle = np.zeros((_SIDE, _SIDE), np.uint8), (_SIDE // 2, _SIDE // 2)
    body = (middle, tuple(random.uniform(40, 130, 2)), 0)
    if random.random() < 0.5:
        cv2.ellipse(mask, body, (255,), cv2.FILLED)
    else:
        cv2.fillConvexPoly(mask, cv2.boxPoints(body).astype(np.int32), (255,))
    for angle in random.normal(0, 0.7, max(0, int(random.integers(-2, 7)))):
        tip = np.add(middle, random.uniform(70, 110) * np.array([np.sin(angle), np.cos(angle)]))
        cv2.line(mask, middle, tip.astype(int).tolist(), (255,), int(random.integers(12, 26)))
    return mask


def _other_thing(random: np.random.Generator, scene: Scene) -> Pixels:
    photo, choice = scene.photos[int(random.integers(len(scene.photos)))], random.random()
    if choice < 0.45:
        return augment(photo, None, random, scene)[0]
    if choice < 0.6:
        return expose(any_backdrop(random, scene.size, scene.photos), random)
    surface = turned(random, photo, (_SIDE, _SIDE))
    if choice > 0.8:
        skin = random.uniform(0.3, 1) * np.array([240, 185, 160])
        surface = (0.85 * skin + 0.15 * surface).astype(np.uint8)
    return augment(surface, _silhouette(random), random, scene)[0]


def train_leafness(specimens: Sequence[Specimen], photos: Sequence[Pixels], scenes: int) -> bytes:
    """A logistic regression on the first one, two, three and four stages of the whole-leaf view."""
    gcnn, scene = Gcnn(Options("gcnn")), Scene(photos=photos)
    cropper = per_thread(lambda: Cropper(gcnn.input_side, shipped_locator(), CropRule()))

    def example(number: int) -> list[Pixels]:
        random, leaf = np.random.default_rng(number), specimens[number // 2 % len(specimens)]
        if number % 2:
            frame = leaf.picture if random.random() < 0.3 else augment(leaf.picture, leaf.mask, random, scene)[0]
        else:
            frame = _other_thing(random, scene)
        return [cropper()(RgbFrame(frame))[0]]

    stages = gcnn.leaf_stages
    forward = forward_pass(all_nodes(stages), {PIXELS: (gcnn.input_side,) * 2 + (3,)}, [each.output for each in stages])
    maps = list(tqdm(forward(in_parallel(example, range(scenes))), "Drawing scenes", scenes, disable=None))
    probes = {}
    for count in range(1, len(stages) + 1):
        features = np.stack([np.concatenate(each[:count], axis=None) for each in maps])
        centre, spread = features.mean(axis=0), features.std(axis=0) + 1e-3
        fitted = LogisticRegression(C=_INVERSE_PENALTY, max_iter=500).fit(
            (features - centre) / spread, np.arange(scenes) % 2
        )
        weights = fitted.coef_[0] / spread
        probes[str(count)] = np.append(weights, fitted.intercept_ - centre @ weights).astype(np.float32)
    return pack_arrays(probes)

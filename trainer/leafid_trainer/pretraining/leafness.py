"""Trains the probe that tells leaves from other things. Users bring no other things, so it ships trained."""

from collections.abc import Sequence

import numpy as np
from sklearn.linear_model import LogisticRegression
from tqdm import tqdm

from leafid.augment.backdrops import any_backdrop
from leafid.augment.scenes import Scene, augment, expose, laid_on, pose_at
from leafid.inputs.frames import Pixels, RgbFrame
from leafid.model.locate import LEAF_RULE, Cropper
from leafid.parallel import in_parallel, per_thread
from leafid_trainer.architectures.gcnn import Gcnn
from leafid_trainer.learning.feature_cache import forward_pass
from leafid_trainer.networks.graph import PIXELS, Array, all_nodes, pack_arrays
from leafid_trainer.options import Options
from leafid_trainer.pretraining.pool import Specimen
from leafid_trainer.pretraining.props import hand, other_thing, recoloured
from leafid_trainer.weights import shipped_locator

_PENALTY = 100
_KEPT_THINGS = 800
_FOLIAGE_SHARE = 0.4
_UNCROPPED_SHARE = 0.3


def _leaf(random: np.random.Generator, scene: Scene, leaf: Specimen) -> Pixels:
    if leaf.mask is None:
        return leaf.picture if random.random() < 0.4 else augment(leaf.picture, None, random, scene)[0]
    leaf, choice = recoloured(leaf, random) if random.random() < 0.3 else leaf, random.random()
    if choice < 0.15:
        return leaf.picture
    if choice < 0.85:
        return augment(leaf.picture, leaf.mask, random, Scene(fill=(0.3, 1.0), photos=scene.photos))[0]
    frame, centre = any_backdrop(random, scene.size, scene.photos), np.array(scene.size) / 2
    for part, length in ((hand(random), random.uniform(1, 1.8)), (leaf, random.uniform(0.4, 0.8))):
        assert part.mask is not None
        frame = laid_on(frame, part.picture, part.mask, pose_at(part.mask, random, length * len(frame), centre), random)
    return expose(frame, random)


def _scene_features(specimens: Sequence[Specimen], photos: Sequence[Pixels], scenes: int) -> list[list[Array]]:
    """The maps of each `leaf` stage, for scenes of which every second one shows a leaf."""
    gcnn, scene = Gcnn(Options("gcnn")), Scene(photos=photos)
    cropper = per_thread(lambda: Cropper(gcnn.input_side, shipped_locator(), LEAF_RULE))
    single, foliage = ([each for each in specimens if (each.mask is None) == side] for side in (False, True))

    def example(number: int) -> list[Pixels]:
        random = np.random.default_rng(number)
        leaves = foliage if foliage and random.random() < _FOLIAGE_SHARE else single or foliage
        leaf = leaves[int(random.integers(len(leaves)))]
        frame = RgbFrame(_leaf(random, scene, leaf) if number % 2 else other_thing(random, scene))
        # Some models never crop.
        return [frame.crop(None, gcnn.input_side) if random.random() < _UNCROPPED_SHARE else cropper()(frame)[0]]

    stages = gcnn.leaf_stages
    forward = forward_pass(all_nodes(stages), {PIXELS: (gcnn.input_side,) * 2 + (3,)}, [each.output for each in stages])
    return list(tqdm(forward(in_parallel(example, range(scenes))), "Drawing scenes", scenes, disable=None))


def train_leafness(specimens: Sequence[Specimen], photos: Sequence[Pixels], scenes: int) -> bytes:
    """A logistic regression on the first one, two, three and four stages, and the features of some other things.

    A run fits the probe on with those against its own crops.
    """
    maps, probes = _scene_features(specimens, photos, scenes), {}
    for count in range(1, len(maps[0]) + 1):
        features = np.stack([np.concatenate(each[:count], axis=None) for each in maps])
        centre, spread = features.mean(axis=0), features.std(axis=0) + 1e-3
        fitted = LogisticRegression(alpha=_PENALTY, max_iter=500)
        fitted.fit((features - centre) / spread, np.arange(scenes) % 2)
        weights = fitted.coef_[0] / spread
        probes[str(count)] = np.append(weights, fitted.intercept_ - centre @ weights).astype(np.float32)
    # Those that are nearly leaves decide a fit, so they are the likeliest to be kept.
    things = features[::2]
    odds = 0.03 + fitted.predict_proba((things - centre) / spread)[:, 1]
    kept = np.random.default_rng(0).choice(len(things), min(_KEPT_THINGS, len(things)), False, odds / odds.sum())
    return pack_arrays(probes | {"things": things[kept].astype(np.float16)})

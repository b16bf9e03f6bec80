"""Teaches the `leaf` stages to imitate the `sharp` ones, which see four times the pixels.

Those stand in for DINOv2 as a teacher assistant (Mirzadeh et al., 2020). They do a fortieth of its work, so each of
many drawn crops can have a target of its own.
"""

from collections import Counter
from collections.abc import Sequence

import numpy as np
from tqdm import tqdm

from leafid.inputs.frames import Pixels
from leafid.parallel import in_parallel
from leafid_trainer.architectures.stages import read_stages, widened, with_weights_of
from leafid_trainer.architectures.students import SHARED_STAGES
from leafid_trainer.learning.distillation import Batch, Distillation, feature_targets
from leafid_trainer.learning.feature_cache import forward_pass
from leafid_trainer.networks.graph import PIXELS, Array, all_nodes
from leafid_trainer.pretraining.pool import Specimen
from leafid_trainer.pretraining.sights import SIDE, Sights

_RATE, _BATCH = 0.012, 64
# The second and third stage end rungs of their own, so they learn to imitate without the stages behind them.
_EARLY_WEIGHTS = (0, 0.3, 0.3)
# The last stage imitates through a wide layer, which is then dropped: the maps before it tell species apart better.
_PROJECTOR_WIDTH = 384
_MOST_FITTED = 20_000


def draw_examples(
    specimens: Sequence[Specimen], photos: Sequence[Pixels], sharp: bytes, count: int
) -> tuple[Pixels, Array]:
    """Thinned crops, and the features that the `sharp` stages give for the same views when clean."""
    pictures, stages = Counter(each.label for each in specimens), read_stages(sharp, "sharp", PIXELS)
    # A species with many pictures is drawn more often, but not in proportion.
    sights = Sights(specimens, np.array([pictures[each.label] ** -0.5 for each in specimens]), photos)
    crops = np.zeros((count, SIDE // 2, SIDE // 2, 3), np.uint8)

    def clean_crop(number: int) -> list[Pixels]:
        seen, clean = sights.pair(np.random.default_rng(number))
        crops[number] = seen[::2, ::2]
        return [clean]

    names = [stage.output for stage in stages[SHARED_STAGES - 1 :]]
    found = forward_pass(all_nodes(stages), {PIXELS: (SIDE, SIDE, 3)}, names)(in_parallel(clean_crop, range(count)))
    features = [np.concatenate(maps, axis=None) for maps in tqdm(found, "Drawing crops", count, disable=None)]
    return crops, np.array(features, np.float32)


def batch_of(crops: Pixels, targets: Array, number: int) -> Batch:
    """Crops at random, all flipped alike."""
    random = np.random.default_rng(number)
    chosen, (across, down) = random.integers(len(crops), size=_BATCH), random.choice([1, -1], 2)
    return Batch(np.ascontiguousarray(crops[chosen][:, ::down, ::across]), {"teacher": targets[chosen]})


def distil_quick_view(leaf: bytes, crops: Pixels, features: Array, steps: int) -> bytes:
    """A new file of `leaf` stages. The first stays as it is, since training it would nearly double the time."""
    spread = features.std(axis=0)
    targets = feature_targets(features / (spread + 0.1 * spread.mean()), slice(_MOST_FITTED))
    stages = read_stages(widened(leaf, _PROJECTOR_WIDTH, own_stage=False), "leaf", PIXELS)
    distillation = Distillation(
        all_nodes(stages),
        {node.name for node in all_nodes(stages[1:])},
        [stage.output for stage in stages],
        lambda number: batch_of(crops, targets, number),
        steps,
        _RATE,
        seed=0,
        early_weights=_EARLY_WEIGHTS,
    )
    with tqdm(desc="Distilling", total=steps, disable=None) as progress:
        distillation.train(range(steps), progress.update)
    return with_weights_of(leaf, distillation.nodes())

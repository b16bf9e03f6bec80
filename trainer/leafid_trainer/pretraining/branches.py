"""Adapts the first stages of MobileNetV4 to leaves, without labels. The results are `gcnn`'s shipped branches.

The student sees an augmented leaf, and has two teachers who see it clean. Its own former self keeps what ImageNet
taught, which a few thousand leaves would otherwise overwrite. DINOv2 adds what tells leaves apart.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import cv2
import numpy as np
from tqdm import tqdm

from leafid.augment.scenes import Scene, augment
from leafid.inputs.frames import Box, Pixels, crop
from leafid.model.locate import CropRule
from leafid.model.runtime import Network
from leafid.parallel import in_parallel, per_thread
from leafid_trainer.architectures.gcnn import Gcnn
from leafid_trainer.architectures.stages import read_stages, with_weights_of
from leafid_trainer.architectures.students import as_one
from leafid_trainer.learning.distillation import Batch, Distillation, feature_targets
from leafid_trainer.networks.graph import PIXELS, Array
from leafid_trainer.pretraining.boxes import before_pose, mislocated, true_box
from leafid_trainer.pretraining.mobilenet import mobilenet_stages
from leafid_trainer.pretraining.pool import Specimen
from leafid_trainer.teacher.dinov2 import INPUT_SIDE

_CROP = Gcnn.input_side
_RATE = 0.01
_ANCHORED_STAGES = 4
# A little wider than the student's crop, so that the teacher sees all that the student may.
_TEACHER_RULE = CropRule(reach=2.5)


@dataclass(frozen=True)
class View:
    """How the stages of one of gcnn's views learn."""

    cuts: tuple[int, ...]
    """The sides of the squares that are cut from each crop."""
    side: int
    """The side at which they are shown."""
    pictures: int
    """In a batch."""
    photo_weight: float = 1.0
    """How much more often a picture is drawn where its leaf lies on no sheet."""
    last_width: int = 0
    """The maps of a new fifth stage, if any. The fourth is too narrow for its statistics to hold DINOv2's summary."""


VIEWS = {
    "leaf": View(cuts=(_CROP, 96), side=96, pictures=32),
    "sharp": View(cuts=(128,), side=128, pictures=24, photo_weight=3.0, last_width=384),
}


def _on_plain_sheet(specimen: Specimen, brightness: int) -> Pixels:
    """The leaf with nothing behind it. Targets made from this say nothing that the student should ignore."""
    if specimen.mask is None:
        return specimen.picture
    alpha = cv2.GaussianBlur(specimen.mask, (3, 3), 0).astype(np.float32) / 255
    return cv2.blendLinear(specimen.picture, np.full_like(specimen.picture, brightness), alpha, 1 - alpha)


def _teacher_targets(specimens: Sequence[Specimen], teacher: bytes) -> Array:
    """The mean over each leaf as it lies and upside down."""
    network = per_thread(lambda: Network(teacher))

    def look(specimen: Specimen) -> Array:
        box = true_box(specimen.blade, specimen.picture.shape, _TEACHER_RULE)
        shown = crop(_on_plain_sheet(specimen, 255), box, INPUT_SIDE)
        return np.asarray((network()(shown) + network()(cv2.flip(shown, -1))) / 2)

    features = tqdm(in_parallel(look, specimens), "Asking the teacher", len(specimens), disable=None)
    return feature_targets(np.stack(list(features)), slice(None))


def _example(specimen: Specimen, random: np.random.Generator, scene: Scene, view: View) -> Pixels:
    """(augmented, clean) x the view's cuts, all in register."""
    frame, pose = augment(specimen.picture, specimen.mask, random, scene)
    blade = None if specimen.blade is None else cv2.warpAffine(specimen.blade, pose, scene.size)
    in_frame = mislocated(true_box(blade, frame.shape, CropRule()), random)
    in_clean = before_pose(in_frame, pose)
    cuts = [(*random.integers(_CROP - size + 1, size=2), size) for size in view.cuts]

    def views(picture: Pixels, box: Box) -> list[Pixels]:
        sharp = crop(picture, box, _CROP)
        return [cv2.resize(sharp[y : y + size, x : x + size], (view.side,) * 2) for x, y, size in cuts]

    return np.array([views(frame, in_frame), views(_on_plain_sheet(specimen, 240), in_clean)])


def pretrain_branches(
    leaves: Sequence[Specimen], photos: Sequence[Pixels], name: str, steps: int, teacher: bytes
) -> bytes:
    """The file of one view's stages. The background photos are specimens too, so that they stay unlike leaves."""
    view, specimens = VIEWS[name], [*leaves, *(Specimen(photo, None, None) for photo in photos)]
    start, targets = mobilenet_stages(view.last_width), _teacher_targets(specimens, teacher)
    scene = Scene((288, 288), (0.65, 1.0), photos)
    odds = np.array([view.photo_weight if leaf.mask is None else 1.0 for leaf in leaves] + [1.0] * len(photos))

    def batch(number: int) -> Batch:
        random = np.random.default_rng(number)
        chosen = random.choice(len(specimens), view.pictures, p=odds / odds.sum())
        examples = np.concatenate([_example(specimens[index], random, scene, view) for index in chosen], axis=1)
        return Batch(examples[0], {"teacher": targets[chosen].repeat(len(view.cuts), axis=0)}, examples[1])

    stages = read_stages(start, name, PIXELS)
    whole, anchored = as_one(name, stages), [stage.nodes[-1].inputs[0] for stage in stages[:_ANCHORED_STAGES]]
    trained = {node.name for node in whole.nodes}
    distillation = Distillation(whole.nodes, trained, [whole.output], batch, steps, _RATE, 0, anchored)
    with tqdm(desc="Distilling", total=steps, disable=None) as progress:
        distillation.train(range(steps), progress.update)
    return with_weights_of(start, distillation.nodes())

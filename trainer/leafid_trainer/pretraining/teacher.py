"""What DINOv2 sees in each picture: the targets for distillation."""

from collections.abc import Sequence
from typing import Any

import cv2
import numpy as np
import torch
from tqdm import tqdm
from transformers import AutoModel

from leafid.inputs.frames import Box, Pixels, crop
from leafid.model.locate import CropRule, box_around
from leafid_trainer.augment.cutout import Mask
from leafid_trainer.pretraining.pool import Specimen

TEACHER = "facebook/dinov2-small"
PIXEL_MEAN = np.array([0.485, 0.456, 0.406], np.float32) * 255
PIXEL_DEVIATION = np.array([0.229, 0.224, 0.225], np.float32) * 255
_SIDE = 224
_BATCH = 16
_COMPONENTS = 192
# A little wider than the student's crop, so that the teacher sees all that the student may.
_RULE = CropRule(reach=2.5)


def true_box(blade: Mask | None, shape: Sequence[int], rule: CropRule) -> Box:
    """The box that a perfect locator would give; the whole frame where there is no blade."""
    height, width = shape[:2]
    small = None if blade is None else cv2.resize(blade, (32, 32), interpolation=cv2.INTER_AREA)
    box = None if small is None else box_around(small, width, height, rule)
    return box or Box.whole(width, height)


def on_plain_sheet(specimen: Specimen, brightness: int) -> Pixels:
    """The leaf with nothing behind it. Targets made from this say nothing that the student should ignore."""
    if specimen.mask is None:
        return specimen.picture
    alpha = cv2.GaussianBlur(specimen.mask, (3, 3), 0).astype(np.float32) / 255
    return cv2.blendLinear(specimen.picture, np.full_like(specimen.picture, brightness), alpha, 1 - alpha)


def _shown(specimen: Specimen) -> Pixels:
    sharp = crop(on_plain_sheet(specimen, 255), true_box(specimen.blade, specimen.picture.shape, _RULE), 2 * _SIDE)
    return cv2.resize(sharp, (_SIDE, _SIDE))


def ask_teacher(specimens: Sequence[Specimen], device: str) -> Any:
    """A vector for each specimen: the main components of the class token and the mean patch token."""
    teacher = AutoModel.from_pretrained(TEACHER).to(device, torch.bfloat16).eval()
    summaries = []
    for start in tqdm(range(0, len(specimens), _BATCH), "Teacher", disable=None):
        crops = np.stack([_shown(specimen) for specimen in specimens[start : start + _BATCH]])
        pixels = torch.from_numpy((crops - PIXEL_MEAN) / PIXEL_DEVIATION).permute(0, 3, 1, 2).to(device, torch.bfloat16)
        with torch.no_grad():
            views = [teacher(view).last_hidden_state for view in (pixels, pixels.flip(2, 3))]
        tokens = torch.stack(views).float().mean(0).cpu()
        summaries.append(torch.cat([tokens[:, 0], tokens[:, 1:].mean(1)], 1))
    raw = torch.cat(summaries)
    variances, axes = torch.linalg.eigh(torch.cov(raw.T))
    # Half whitened, since species differ in the weaker components too.
    return (raw - raw.mean(0)) @ (axes / variances.clamp(min=1e-6) ** 0.25)[:, -_COMPONENTS:]

"""Adapts the first stages of MobileNetV4 to leaves, without labels. The result is where `gcnn` branches start.

The student sees a augmented leaf and has two teachers who see it clean. Its own former self keeps what ImageNet taught,
which a few thousand leaves would otherwise overwrite. DINOv2 adds what tells leaves apart.
"""

import copy
import json
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import cv2
import numpy as np
import timm
import torch
from numpy.typing import NDArray
from safetensors.numpy import save
from timm.layers import BatchNormAct2d
from torch import nn
from tqdm import tqdm

from leafid.inputs.frames import Box, Pixels, crop
from leafid.model.locate import CropRule
from leafid.parallel import in_parallel
from leafid_trainer.architectures.gcnn import Gcnn
from leafid_trainer.augment.scenes import Scene, augment
from leafid_trainer.pretraining.pool import Specimen, read_photos, read_specimens, shared_rows
from leafid_trainer.pretraining.teacher import PIXEL_DEVIATION, PIXEL_MEAN, ask_teacher, on_plain_sheet, true_box

STUDENT = "mobilenetv4_conv_small.e2400_r224_in1k"
_CROP = Gcnn.input_side
_NEW_LAYER_RATE = 3e-3


@dataclass(frozen=True)
class Lesson:
    """How the stages of one of gcnn's views learn."""

    cuts: tuple[int, ...]
    """The sides of the squares that are cut from each crop."""
    side: int
    """The side at which they are shown."""
    batch: int
    rate: float
    photo_weight: float = 1.0
    """How much more often a picture is drawn where its leaf lies on no sheet."""
    last_width: int = 0
    """The maps of a new fifth stage, if any. The fourth is too narrow for its statistics to hold DINOv2's summary."""


LESSONS = {
    "leaf": Lesson(cuts=(_CROP, 96), side=96, batch=32, rate=5e-4),
    "sharp": Lesson(cuts=(128,), side=128, batch=24, rate=7e-4, photo_weight=3.0, last_width=384),
}


def _convolutions(block: Any) -> list[tuple[Any, Any]]:
    """A block's (convolution, batch norm) pairs in order."""
    layers = [layer for layer in block.modules() if isinstance(layer, nn.Conv2d | nn.BatchNorm2d)]
    return list(zip(layers[::2], layers[1::2], strict=True))


def pretrained_stages() -> Any:
    """The blocks that branches are made of, in four stages, with their batch norm frozen."""
    source = timm.create_model(STUDENT, pretrained=True)
    # Pixels are scaled but not centred, so that the padding can be plain zeros.
    offset = torch.from_numpy(PIXEL_MEAN / PIXEL_DEVIATION)
    source.bn1.running_mean += source.conv_stem.weight.detach().sum((2, 3)) @ offset
    first = [nn.Sequential(source.conv_stem, source.bn1), *source.blocks[0], *source.blocks[1]]
    groups = (first, source.blocks[2][:3], source.blocks[2][3:], source.blocks[3][:2])
    return nn.ModuleList(nn.Sequential(*blocks) for blocks in groups).eval()


def _width(stage: Any) -> int:
    return int(_convolutions(stage)[-1][0].out_channels)


def _stage_maps(stages: Any, views: Pixels, device: str) -> list[Any]:
    maps = [torch.from_numpy(views / PIXEL_DEVIATION).permute(0, 3, 1, 2).to(device)]
    with torch.autocast(device, torch.bfloat16):
        for stage in stages:
            maps.append(stage(maps[-1]))
    return [each.float() for each in maps[1:]]


def _example(specimen: Specimen, clean: Pixels, random: np.random.Generator, scene: Scene, lesson: Lesson) -> Pixels:
    """(augmented, clean) x the lesson's cuts, all in register."""
    frame, pose = augment(specimen.picture, specimen.mask, random, scene)
    blade = None if specimen.blade is None else cv2.warpAffine(specimen.blade, pose, scene.size)
    box = true_box(blade, frame.shape, CropRule())
    # A locator errs a little.
    error = np.eye(3) + np.vstack([random.normal(0, 0.045, (2, 3)), np.zeros(3)])
    in_frame = np.vstack([np.column_stack([box.right, box.down, box.centre]), (0, 0, 1)]) @ error
    in_clean = np.linalg.solve(np.vstack([pose, (0, 0, 1)]), in_frame)
    cuts = [(*random.integers(_CROP - size + 1, size=2), size) for size in lesson.cuts]

    def views(picture: Pixels, matrix: NDArray[Any]) -> list[Pixels]:
        right, down, centre = (tuple(column) for column in matrix[:2].T)
        sharp = crop(picture, Box(centre, right, down), _CROP)
        return [cv2.resize(sharp[y : y + size, x : x + size], (lesson.side,) * 2) for x, y, size in cuts]

    return np.array([views(frame, in_frame), views(clean, in_clean)])


def distil(
    specimens: Sequence[Specimen], targets: Any, photos: Sequence[Pixels], lesson: Lesson, steps: int, device: str
) -> Any:
    """The trained stages. `specimens` ends with the `photos`."""
    torch.manual_seed(0)
    former = pretrained_stages().to(device, memory_format=torch.channels_last)
    student = copy.deepcopy(former)
    if lesson.last_width:
        widening = nn.Conv2d(_width(student[-1]), lesson.last_width, 1, bias=False)
        student.append(nn.Sequential(nn.Sequential(widening, BatchNormAct2d(lesson.last_width))))
    width = 2 * sum(map(_width, student))
    projections = nn.ModuleList(
        nn.Sequential(nn.BatchNorm1d(width), nn.Linear(width, targets.shape[1])) for _ in lesson.cuts
    )
    parts = student[: len(former)], nn.ModuleList([*student[len(former) :], *projections])
    optimizer = torch.optim.Adam([{"params": part.to(device).parameters()} for part in parts], fused=True)
    rates = [lesson.rate, _NEW_LAYER_RATE]
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimizer, rates, steps, pct_start=0.15, cycle_momentum=False)
    scene, clean = Scene((288, 288), (0.65, 1.0), photos), [on_plain_sheet(specimen, 240) for specimen in specimens]
    odds = np.ones(len(specimens))
    odds[[index for index, each in enumerate(specimens[: -len(photos)]) if each.mask is None]] = lesson.photo_weight

    def batch(step: int) -> tuple[NDArray[Any], Pixels]:
        random = np.random.default_rng(step)
        chosen = random.choice(len(specimens), lesson.batch, p=odds / odds.sum())
        examples = np.stack([_example(specimens[index], clean[index], random, scene, lesson) for index in chosen], 2)
        return chosen, examples.reshape(2, -1, lesson.side, lesson.side, 3)

    progress = tqdm(in_parallel(batch, range(steps)), "Distilling", steps, disable=None)
    for chosen, (augmented_views, clean_views) in progress:
        found = _stage_maps(student, augmented_views, device)
        with torch.no_grad():
            wanted = _stage_maps(former, clean_views, device)
        drifts = [
            ((ours - theirs) ** 2).mean((0, 2, 3)) / theirs.var((0, 2, 3))
            for ours, theirs in zip(found, wanted, strict=False)
        ]
        statistics = torch.cat(
            [part for maps in found for part in (maps.mean((2, 3)), (maps.var((2, 3)) + 1e-4).sqrt())], 1
        )
        by_cut = zip(projections, statistics.chunk(len(projections)), strict=True)
        guesses = torch.stack([project(cut) for project, cut in by_cut])
        likeness = nn.functional.cosine_similarity(guesses, targets[chosen].to(device), dim=-1)
        loss = torch.stack([drift.mean() for drift in drifts]).mean() + 1 - likeness.mean()
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        schedule.step()
        progress.set_postfix(loss=loss.item(), refresh=False)
    return student.cpu().eval()


def starting_point(stages: Any) -> bytes:
    """The stages as plain convolutions, with batch norm and pixel scaling folded in, in Keras's layout."""
    weights: dict[str, NDArray[Any]] = {}

    def folded(convolution: Any, norm: Any) -> dict[str, Any]:
        fused = nn.utils.fuse_conv_bn_eval(convolution, norm)
        depthwise, name = convolution.groups > 1, str(len(weights) // 2)
        # PyTorch pads a strided window before the picture and TFLite after it: the same thing, half a turn round.
        kernel = fused.weight.detach().flip(2, 3).permute(2, 3, *((0, 1) if depthwise else (1, 0))).numpy()
        kernel = kernel if weights else kernel / PIXEL_DEVIATION[:, None]
        weights[f"{name}.kernel"] = np.ascontiguousarray(kernel, np.float16)
        weights[f"{name}.bias"] = fused.bias.detach().numpy()
        relu = isinstance(norm.act, nn.ReLU)
        return {"name": name, "depthwise": depthwise, "stride": convolution.stride[0], "relu": relu}

    def described(block: Any) -> dict[str, Any]:
        convolutions = [folded(*pair) for pair in _convolutions(block)]
        return {"residual": bool(getattr(block, "has_skip", False)), "convolutions": convolutions}

    description = [[described(block) for block in stage] for stage in stages]
    return bytes(save(weights, {"stages": json.dumps(description)}))


def pretrain_branches(collections: Sequence[Path], backgrounds: Path, view: str, steps: int) -> bytes:
    """The weights of one view. The background photos are specimens too, so that they stay unlike leaves."""
    device, photos = "cuda" if torch.cuda.is_available() else "cpu", read_photos(backgrounds)
    specimens = read_specimens(shared_rows(collections)) + [Specimen(photo, None, None) for photo in photos]
    return starting_point(distil(specimens, ask_teacher(specimens, device), photos, LESSONS[view], steps, device))

"""MobileNetV4 with all its layers trained, for as long as `trainer grow` took on the same rows."""

import json
import math
import time
from dataclasses import replace
from pathlib import Path

import numpy as np

from benchmarks.common import COLUMNS, Column
from benchmarks.ladders import default_run, training_seconds
from benchmarks.peers import MOBILENET_V4
from leafid.augment.cutout import cut_out
from leafid.augment.scenes import Scene, augment
from leafid.inputs.frames import Pixels, crop
from leafid.inputs.pictures import read_picture
from leafid.messages import say
from leafid.parallel import in_parallel
from leafid_trainer.teacher.dinov2 import PIXEL_DEVIATION, PIXEL_MEAN

_BATCH = 32
_BODY_RATE, _HEAD_RATE, _WARM_UP_SHARE = 5e-4, 5e-3, 0.1


def fine_tuned_top1(data: Path, work: Path) -> dict[str, float]:
    """For each of `COLUMNS`. It is trained unless WORK holds the figure."""
    record = MOBILENET_V4.file(work, "fine-tuned.json")
    figures = json.loads(record.read_text(encoding="utf-8")) if record.exists() else {}
    # field.csv holds all the rows of new-plants.csv, so one long training serves both.
    columns = COLUMNS | {"new-plants": replace(COLUMNS["new-plants"], trained_on="field.csv")}
    for name, column in reversed(columns.items()):
        if name not in figures:
            say(f"Fine-tuning {MOBILENET_V4.name} for {name}")
            tests = {key: each for key, each in columns.items() if _recipe(each) == _recipe(column)}
            figures |= _fine_tuned(column, tests, data, training_seconds(default_run(data, work, name)))
            record.write_text(json.dumps(figures), encoding="utf-8")
    return dict(figures)


def _recipe(column: Column) -> tuple[str, bool]:
    """The list to learn, and whether on new backdrops. Those help on camera frames, and hurt on scans."""
    return column.trained_on, column.tested_on == "frames.csv"


def _fine_tuned(column: Column, tests: dict[str, Column], data: Path, seconds: float) -> dict[str, float]:
    """AdamW with a cosine decay over the time given, in bfloat16. Reading the pictures is not counted."""
    import timm
    import torch

    rows, side, random = column.training_rows(data), MOBILENET_V4.side, np.random.default_rng(0)
    species, labels = np.unique([row.label for row in rows], return_inverse=True)
    pictures = list(in_parallel(lambda row: read_picture(row.path).rgb, rows))
    masks = list(in_parallel(cut_out, pictures)) if _recipe(column)[1] else [None] * len(rows)
    torch.manual_seed(0)
    model = timm.create_model(MOBILENET_V4.weights, pretrained=True, num_classes=len(species))
    model.to(memory_format=torch.channels_last).classifier.weight.data.zero_()
    body = [weights for name, weights in model.named_parameters() if not name.startswith("classifier")]
    optimizer = torch.optim.AdamW([{"params": body}, {"params": model.classifier.parameters()}], fused=True)

    def logits(crops: list[Pixels]) -> torch.Tensor:
        with torch.autocast("cpu", torch.bfloat16):
            return model(torch.from_numpy((np.stack(crops) - PIXEL_MEAN) / PIXEL_DEVIATION).permute(0, 3, 1, 2)).float()

    start, shown = time.perf_counter(), 0
    while (done := (time.perf_counter() - start) / seconds) < 1:
        for group, peak in zip(optimizer.param_groups, (_BODY_RATE, _HEAD_RATE), strict=True):
            group["lr"] = peak * min(1, done / _WARM_UP_SHARE) * (1 + math.cos(math.pi * done)) / 2
        chosen, shown = random.choice(len(rows), _BATCH, replace=False), shown + _BATCH
        crops = [augment(pictures[index], masks[index], random, Scene((side, side)))[0] for index in chosen]
        optimizer.zero_grad()
        torch.nn.functional.cross_entropy(
            logits(crops), torch.from_numpy(labels[chosen]), label_smoothing=0.1
        ).backward()
        optimizer.step()
    say(f"{shown / len(rows):.1f} passes in {seconds:.0f} s")
    model.eval().requires_grad_(False)

    def top1(test: Column) -> float:
        tested, guesses = test.rows(data), []
        for first in range(0, len(tested), _BATCH):
            crops = [crop(read_picture(row.path).rgb, None, side) for row in tested[first : first + _BATCH]]
            guesses += logits(crops).argmax(1).tolist()
        return float(np.mean(species[guesses] == [row.label for row in tested]))

    return {name: top1(test) for name, test in tests.items()}

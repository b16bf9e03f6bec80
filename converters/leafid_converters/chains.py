"""Rungs in a row, which a frame passes until one is sure."""

from dataclasses import replace

import numpy as np

from leafid.model.file import ModelFile, Stage
from leafid_converters.verify.comparison import ConvertedRung
from leafid_trainer.networks.graph import Array

# What a stage costs besides its convolutions, in multiply-adds: the crop, the call, the output layer.
_STAGE_OVERHEAD = 8e6
# The teacher is this unsure of one frame in four to ten, and a second view mends some of those.
_TURN_BELOW = 0.6
_QUICK_GRAPH = "quick.tflite"

Chain = list[tuple[ConvertedRung, Stage]]


def last_stage(rung: ConvertedRung) -> Stage:
    """A rung as the stage that answers all that reaches it."""
    return rung.model.settings.all_stages[-1]


def behind(quick: ConvertedRung, stage: Stage, chain: Chain) -> Chain:
    """The chain with a smaller rung before its main one."""
    return [(quick, replace(stage, graph=_QUICK_GRAPH)), *chain]


def work(rung: ConvertedRung) -> float:
    return rung.model.settings.multiply_adds + _STAGE_OVERHEAD


def mean_work(chain: Chain) -> float:
    """For a validation crop."""
    return float(np.cumsum([work(rung) for rung, _ in chain]) @ [here.mean() for here in _leaving(chain)])


def model_of(chain: Chain) -> ModelFile:
    """One file with all its graphs, and its figures on the validation pictures."""
    (first, first_stage), top = chain[0], chain[-1][0].model
    if len(chain) == 1:
        return top
    leaving = [(rung, stage, here[:, 0]) for (rung, stage), here in zip(chain, _leaving(chain), strict=True)]
    stages = tuple(
        replace(stage, validation_share=float(here.mean()), turn_below=_TURN_BELOW if stage.teacher else 0.0)
        for _, stage, here in leaving
    )
    top1 = float(sum(np.mean(here & rung.comparison.after[:, 0]) for rung, _, here in leaving))
    quick = {_QUICK_GRAPH: first.model.graph} if first_stage.graph == _QUICK_GRAPH else {}
    return replace(
        top,
        settings=replace(top.settings, stages=stages, validation_top1=top1),
        other_graphs={**quick, **top.other_graphs},
        spaces={**first.model.spaces, **top.spaces},
    )


def _leaving(chain: Chain) -> list[Array]:
    """For each stage, whether it answers each validation crop."""
    left, found = np.ones(chain[0][0].outputs.shape[:2], bool), []
    for rung, stage in chain[:-1]:
        found.append(left & stage.exits(rung.outputs))
        left = left & ~found[-1]
    return [*found, left]

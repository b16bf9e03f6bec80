"""Makes `model.tflite`: as accurate as the best rung, and as quick as a small one wherever that is sure."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from leafid.learning.metrics import surely_worse
from leafid.model.file import ModelFile, Stage
from leafid_converters.verify.comparison import ConvertedRung
from leafid_trainer.networks.graph import Array

# Each threshold, and the validation pictures that it takes to show that it is safe.
_THRESHOLDS = {0.9: 500, 0.95: 250, 0.98: 0, 0.99: 0, 0.998: 0}
# The share of validation crops that an exit may misname, beyond those that a later stage misnames too.
_TOLERATED_LOSS = 0.003
# What a stage costs besides its convolutions, in multiply-adds: the crop, the call, the output layer.
_STAGE_OVERHEAD = 8e6
# A quick stage makes the file larger and the slowest frames slower, so it must save this share of the mean time.
_LEAST_SAVING = 0.1
# Validation shows no other species, so a stage answers only frames as familiar as this share of its pictures are.
_FAMILIAR_SHARE = 0.95
_NEGLIGIBLE_UNKNOWN = 1e-4
# The teacher is this unsure of one frame in four to ten, and a second view mends some of those.
_TURN_BELOW = 0.6
_QUICK_GRAPH = "quick.tflite"

Chain = list[tuple[ConvertedRung, Stage]]


def best_student(rungs: Sequence[ConvertedRung]) -> ConvertedRung:
    """The largest rung, unless a paired test shows it to be worse than another. Few pictures seldom tell them apart."""
    best = min((rung.errors for rung in rungs), key=np.mean)
    return next(rung for rung in reversed(rungs) if not surely_worse(rung.errors, best))


def with_early_exit(students: Sequence[ConvertedRung], teacher: ConvertedRung | None) -> ModelFile:
    """The best student, with the teacher behind it if given, and before it the rung that saves most time, if any."""
    main = best_student(students)
    upper = [main, *filter(None, [teacher])]
    plain: Chain = [(rung, _stage(rung, upper[index + 1 :])) for index, rung in enumerate(upper)]
    quick = [(rung, _stage(rung, upper)) for rung in students if rung.branches < main.branches]
    options = [[(rung, replace(stage, graph=_QUICK_GRAPH)), *plain] for rung, stage in quick if stage.exit_from]
    chain = min(options, key=_mean_work, default=plain)
    chain = chain if _mean_work(chain) <= (1 - _LEAST_SAVING) * _mean_work(plain) else plain
    if len(chain) == 1:
        return main.model

    leaving = [(rung, stage, here[:, 0]) for (rung, stage), here in zip(chain, _leaving(chain), strict=True)]
    stages = tuple(
        replace(stage, validation_share=float(here.mean()), turn_below=_TURN_BELOW if stage.teacher else 0.0)
        for _, stage, here in leaving
    )
    top1 = float(sum(np.mean(here & rung.comparison.after[:, 0]) for rung, _, here in leaving))
    top, quick_graph = upper[-1].model, {_QUICK_GRAPH: chain[0][0].model.graph} if chain is not plain else {}
    settings = replace(top.settings, stages=stages, validation_top1=top1)
    spaces = {**chain[0][0].model.spaces, **top.spaces}
    return replace(top, settings=settings, other_graphs={**quick_graph, **top.other_graphs}, spaces=spaces)


def _stage(rung: ConvertedRung, upper: Sequence[ConvertedRung]) -> Stage:
    """It exits from the lowest score at which its answers are as good as those of each rung above it, if any is."""
    stage = rung.model.settings.all_stages[-1]
    familiar = float(np.quantile(rung.outputs[:, 0, -2], _FAMILIAR_SHARE))
    wary = replace(stage, exit_unknown_below=float(np.clip(familiar, _NEGLIGIBLE_UNKNOWN, stage.exit_unknown_below)))

    def loss(exiting: Stage, other: ConvertedRung) -> float:
        theirs = other.comparison.after
        leaves, ours = (each[:, : theirs.shape[1]] for each in (exiting.exits(rung.outputs), rung.comparison.after))
        return float(np.mean(leaves & theirs) - np.mean(leaves & ours))

    tried = [
        replace(wary, exit_from=each) for each, needed in _THRESHOLDS.items() if upper and len(rung.outputs) >= needed
    ]
    return next((each for each in tried if all(loss(each, other) <= _TOLERATED_LOSS for other in upper)), stage)


def _leaving(chain: Chain) -> list[Array]:
    """For each stage, whether it answers each validation crop."""
    left, found = np.ones(chain[0][0].outputs.shape[:2], bool), []
    for rung, stage in chain[:-1]:
        found.append(left & stage.exits(rung.outputs))
        left = left & ~found[-1]
    return [*found, left]


def _mean_work(chain: Chain) -> float:
    work = np.cumsum([rung.model.settings.multiply_adds + _STAGE_OVERHEAD for rung, _ in chain])
    return float(work @ [here.mean() for here in _leaving(chain)])

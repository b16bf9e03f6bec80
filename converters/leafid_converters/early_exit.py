"""Makes `model.tflite`: as accurate as the best rung, and as quick as a small one wherever that is sure."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from leafid.model.file import ModelFile
from leafid.model.identifier import exits
from leafid_converters.verify.comparison import ConvertedRung
from leafid_trainer.learning.metrics import surely_worse
from leafid_trainer.networks.graph import Array

# Each threshold, and the validation pictures that it takes to show that it is safe.
_THRESHOLDS = {0.9: 200, 0.95: 100, 0.98: 0, 0.99: 0, 0.998: 0}
# The share of validation crops that an exit may misname, beyond those that a later stage misnames too.
_TOLERATED_LOSS = 0.002
# What a stage costs besides its convolutions, in multiply-adds: the crop, the call, the output layer.
_STAGE_OVERHEAD = 8e6
# A quick stage makes the file larger and the slowest frames slower, so it must save this share of the mean time.
_LEAST_SAVING = 0.1
_QUICK_GRAPH = "quick.tflite"


def best_student(rungs: Sequence[ConvertedRung]) -> ConvertedRung:
    """The largest rung, unless a paired test shows it to be worse than another. Few pictures seldom tell them apart."""
    best = min((rung.errors for rung in rungs), key=np.mean)
    return next(rung for rung in reversed(rungs) if not surely_worse(rung.errors, best))


def with_early_exit(students: Sequence[ConvertedRung], teacher: ConvertedRung | None) -> ModelFile:
    """The best student, with the teacher behind it if given, and before it the rung that saves most time, if any."""
    main = best_student(students)
    upper = [main, *filter(None, [teacher])]
    plain = [(main, _threshold(main, upper[1:]) if teacher else None), *((each, None) for each in upper[1:])]
    options = [
        [(quick, threshold), *plain]
        for quick in students
        if quick.branches < main.branches and (threshold := _threshold(quick, upper))
    ]
    chain = min(options, key=_mean_work, default=plain)
    chain = chain if _mean_work(chain) <= (1 - _LEAST_SAVING) * _mean_work(plain) else plain
    if len(chain) == 1:
        return main.model

    leaving = [each[:, 0] for each in _leaving(chain)]
    right = sum(np.sum(here & rung.comparison.after[:, 0]) for (rung, _), here in zip(chain, leaving, strict=True))
    top, stages = upper[-1].model, []
    for (rung, threshold), here in zip(chain, leaving, strict=True):
        stage = replace(rung.model.settings.all_stages[-1], exit_from=threshold, validation_share=float(here.mean()))
        stages.append(stage if rung.branches >= main.branches else replace(stage, graph=_QUICK_GRAPH))
    quick_graph = {_QUICK_GRAPH: chain[0][0].model.graph} if chain is not plain else {}
    settings = replace(top.settings, stages=tuple(stages), validation_top1=float(right / len(leaving[0])))
    return replace(top, settings=settings, other_graphs={**quick_graph, **top.other_graphs})


def _threshold(rung: ConvertedRung, upper: Sequence[ConvertedRung]) -> float | None:
    """The lowest score from which the rung's answers are as good as those of each rung above it."""

    def loss(threshold: float, other: ConvertedRung) -> float:
        theirs = other.comparison.after
        leaves, ours = (each[:, : theirs.shape[1]] for each in (exits(rung.outputs, threshold), rung.comparison.after))
        return float(np.mean(leaves & theirs) - np.mean(leaves & ours))

    tried = (each for each, needed in _THRESHOLDS.items() if len(rung.outputs) >= needed)
    safe = (each for each in tried if all(loss(each, other) <= _TOLERATED_LOSS for other in upper))
    return next(safe, None)


def _leaving(chain: Sequence[tuple[ConvertedRung, float | None]]) -> list[Array]:
    """For each stage, whether it answers each validation crop."""
    left, found = np.ones(chain[0][0].outputs.shape[:2], bool), []
    for rung, threshold in chain[:-1]:
        found.append(left & exits(rung.outputs, threshold))
        left = left & ~found[-1]
    return [*found, left]


def _mean_work(chain: Sequence[tuple[ConvertedRung, float | None]]) -> float:
    work = np.cumsum([rung.model.settings.multiply_adds + _STAGE_OVERHEAD for rung, _ in chain])
    return float(work @ [here.mean() for here in _leaving(chain)])

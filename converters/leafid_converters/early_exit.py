"""Makes `model.tflite`: as accurate as the best rung, and as quick as a small one wherever that is sure."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from leafid.learning.metrics import surely_worse
from leafid.model.file import Stage
from leafid_converters.chains import Chain, behind, last_stage, mean_work
from leafid_converters.verify.comparison import ConvertedRung

# Each threshold, and the validation pictures that it takes to show that it is safe.
_THRESHOLDS = {0.9: 500, 0.95: 250, 0.98: 0, 0.99: 0, 0.998: 0}
# The share of validation crops that an exit may misname, beyond those that a later stage misnames too.
_TOLERATED_LOSS = 0.003
# A quick stage makes the file larger and the slowest frames slower, so it must save this share of the mean time.
_LEAST_SAVING = 0.1
# Validation shows no other species, so a stage answers only frames as familiar as this share of its pictures are.
_FAMILIAR_SHARE = 0.95
_NEGLIGIBLE_UNKNOWN = 1e-4


def best_student(rungs: Sequence[ConvertedRung]) -> ConvertedRung:
    """The largest rung, unless a paired test shows it to be worse than another. Few pictures seldom tell them apart."""
    best = min((rung.errors for rung in rungs), key=np.mean)
    return next(rung for rung in reversed(rungs) if not surely_worse(rung.errors, best))


def lossless_chain(students: Sequence[ConvertedRung], teacher: ConvertedRung | None) -> Chain:
    """The best student, with the teacher behind it if given, and before it the rung that saves most time, if any."""
    main = best_student(students)
    upper = [main, *filter(None, [teacher])]
    plain: Chain = [(rung, _stage(rung, upper[index + 1 :])) for index, rung in enumerate(upper)]
    quick = [(rung, _stage(rung, upper)) for rung in students if rung.branches < main.branches]
    options = [behind(rung, stage, plain) for rung, stage in quick if stage.exit_from]
    chain = min(options, key=mean_work, default=plain)
    return chain if mean_work(chain) <= (1 - _LEAST_SAVING) * mean_work(plain) else plain


def _stage(rung: ConvertedRung, upper: Sequence[ConvertedRung]) -> Stage:
    """It exits from the lowest score at which its answers are as good as those of each rung above it, if any is."""
    stage = last_stage(rung)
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

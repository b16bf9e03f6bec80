"""Makes `fast-N.tflite`: models that lie between the rungs, since only their least sure frames go up."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from leafid.model.file import ModelFile, Stage, sureness
from leafid.model.ladder import fast_file
from leafid_converters.chains import Chain, behind, last_stage, mean_work, model_of, work
from leafid_converters.verify.comparison import ConvertedRung

# The shares of validation crops that go up to the teacher; and then, without it, to the best student.
_TO_TEACHER, _TO_STUDENT = (0.5, 0.2), (0.5, 0.25, 0.1, 0.04)
# A first stage may do this share of the best student's work.
_MOST_FIRST_WORK = 1 / 3
# Each model must save this share of the work of the one before.
_LEAST_SAVING = 0.15


def fast_models(students: Sequence[ConvertedRung], lossless: Chain) -> dict[str, ModelFile]:
    """By file name. Each is faster than the one before, and the first than the `lossless` chain."""
    kept = [lossless]
    for chain in _chains(students, lossless):
        if mean_work(chain) <= (1 - _LEAST_SAVING) * mean_work(kept[-1]):
            kept.append(chain)
    # Cross-validation saw only their last rung.
    return {
        fast_file(number): replace(
            model, settings=replace(model.settings, fast=number, cross_validated_top1=None, refuses_others=None)
        )
        for number, model in enumerate(map(model_of, kept[1:]), 1)
    }


def _chains(students: Sequence[ConvertedRung], lossless: Chain) -> Iterator[Chain]:
    index, main = next((n, rung) for n, (rung, stage) in enumerate(lossless) if stage.graph is None)
    if teacher := lossless[index + 1 :]:
        yield from ([*lossless[:index], (main, _sending_up(main, share)), *teacher] for share in _TO_TEACHER)
    if small := [rung for rung in students if work(rung) <= _MOST_FIRST_WORK * work(main)]:
        yield from (behind(small[-1], _sending_up(small[-1], s), [(main, last_stage(main))]) for s in _TO_STUDENT)


def _sending_up(rung: ConvertedRung, share: float) -> Stage:
    """Augmented copies count too, since new pictures are harder than the validation pictures as they are."""
    return replace(
        last_stage(rung), exit_from=float(np.quantile(sureness(rung.outputs), share)), exit_unknown_below=1.0
    )

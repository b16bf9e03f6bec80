"""Converts every rung of a run, makes the early-exit models, and writes them together."""

from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING

from tqdm import tqdm

from leafid.errors import LeafidError
from leafid.messages import percent, refusal_sentence, table
from leafid.model.file import ModelFile, Stage
from leafid.model.ladder import FRAME_FILE, RECOMMENDED_FILE, rung_file
from leafid_converters.folder import earlier_ladder, write_ladder
from leafid_trainer.networks.backend import load_tensorflow_keras
from leafid_trainer.runs.locking import locked
from leafid_trainer.runs.run import Run

if TYPE_CHECKING:
    from leafid_converters.verify.comparison import ConvertedRung

# Pixels are numbered in float32, which is exact up to 4096².
_FRAME_SIDES = range(64, 4097)
_WAYS_ON = "convert with --float16 instead, or grow the run again with more pictures"


@dataclass(frozen=True)
class Rung:
    branches: int
    path: Path | None
    """None where the rung lost too much to be written."""
    size_bytes: int
    float_top1: float
    converted_top1: float
    """Both on validation pictures, as they are."""
    loss: float
    """Top-1 lost on the validation pictures and their augmented copies."""
    method: str
    recommended: bool


@dataclass(frozen=True)
class FastModel:
    """It gives up some accuracy, since fewer of its frames go up the ladder."""

    path: Path
    stages: list[Stage]
    validation_top1: float


@dataclass(frozen=True)
class Ladder:
    model: Path
    """The file to use: it goes up the ladder only as far as a frame needs."""
    rungs: list[Rung]
    stages: list[Stage]
    validation_top1: float
    cross_validated_top1: float | None
    refuses_others: float | None
    """These four are of `model`."""
    frame_agreement: float | None = None
    """The share of the named answers, without a teacher, that `frame.tflite` gives too; None where there is none."""
    fast: list[FastModel] = field(default_factory=list)
    """Slowest first."""

    def table(self) -> str:
        rows = [
            [
                f"{'*' * rung.recommended}{rung.branches}",
                round(rung.size_bytes / 1000),
                percent(rung.float_top1),
                percent(rung.converted_top1),
                rung.method if rung.path else "not written",
            ]
            for rung in self.rungs
        ]
        header = ["branches", "kB", "validation before", "after", "method"]
        fast = "".join(
            f"\n{each.path} answers {_shares(each.stages)}, and names {percent(each.validation_top1)} in validation."
            for each in self.fast
        )
        frame = f"\n{self.model.with_name(FRAME_FILE)} gives {percent(self.frame_agreement)} of the runtime's names."
        accuracy = f"It names {percent(self.validation_top1)} of the validation pictures"
        if self.cross_validated_top1 is not None:
            accuracy = f"It should name {percent(self.cross_validated_top1)} rightly, by cross-validation"
        default = (
            f"* {self.model} goes this far where it is unsure, and answers {_shares(self.stages)}. "
            f"{accuracy}. {refusal_sentence(self.refuses_others)}"
        )
        return f"{table(header, rows)}\n\n{default.rstrip()}{fast}" + frame * (self.frame_agreement is not None)

    def refusal(self) -> str:
        """Which rungs were not written and why; empty where all were."""
        losses = [f"rung {rung.branches} loses {100 * rung.loss:.1f} points" for rung in self.rungs if not rung.path]
        return f"not written, since no repair helped: {', '.join(losses)} on validation; {_WAYS_ON}" if losses else ""


def _shares(stages: Sequence[Stage]) -> str:
    return ", ".join(f"{stage.validation_share:.0%} at rung {stage.branches}" for stage in stages)


def convert(
    run: str | Path | Run,
    out: str | Path,
    *,
    int8: bool = False,
    float16: bool = False,
    qat: bool = False,
    fuse: bool = True,
    frame: tuple[int, int] | None = None,
) -> Ladder:
    """Write a `.tflite` for each rung that keeps its accuracy; float32 unless told otherwise. `qat` implies `int8`.

    With a `frame` width and height, it also writes `frame.tflite`, which takes whole frames of that size.

    >>> convert("run", "ladder", int8=True).model
    """
    if float16 and (int8 or qat):
        raise LeafidError("--float16 cannot go with --int8 or --qat: choose one")
    if frame and not all(side in _FRAME_SIDES for side in frame):
        raise LeafidError(f"--frame's sides must lie from {_FRAME_SIDES[0]} to {_FRAME_SIDES[-1]} pixels")
    precision = "int8" if int8 or qat else "float16" if float16 else "float32"
    run, out = run if isinstance(run, Run) else Run.open(run), Path(out)
    with locked(out, "conversion"), ExitStack() as temporary_files:
        earlier_ladder(out, bool(frame))
        load_tensorflow_keras()
        from leafid_converters.chains import model_of
        from leafid_converters.early_exit import best_student, lossless_chain
        from leafid_converters.fast_models import fast_models
        from leafid_converters.frame.file import frame_model
        from leafid_converters.rung import RungConverter
        from leafid_converters.teacher_rung import convert_teacher
        from leafid_converters.verify.data import VerificationData
        from leafid_trainer.runs.spaces import spaces_of

        spaces, data = spaces_of(run), VerificationData(run, temporary_files)
        with tqdm(desc="Converting", total=len(run.rungs), unit="rung", leave=False, disable=None) as progress:
            converted, larger = list["ConvertedRung"](), None
            for rung in reversed(run.student_rungs):
                converter = RungConverter(run, rung, spaces.get(rung["branches"]), data, precision, fuse)
                converted.insert(0, converter.convert(qat, larger))
                larger = converter
                progress.update()
            if not (students := [each for each in converted if not each.refused]):
                raise LeafidError(_described(converted, None, out).refusal())
            teacher = convert_teacher(run, spaces[max(spaces)], best_student(students), data) if run.teacher else None
        converted += filter(None, [teacher])
        chain = lossless_chain(students, None if teacher and teacher.refused else teacher)
        model, fast = model_of(chain), fast_models(students, chain)
        files = {rung_file(each.branches): each.model.to_bytes() for each in converted if not each.refused}
        files |= {name: each.to_bytes() for name, each in fast.items()}
        agreement = None
        if frame:
            files[FRAME_FILE], agreement = frame_model(run, model, frame)
        write_ladder(out, files, model.to_bytes())
    faster = [
        FastModel(out / name, list(each.settings.stages), each.settings.validation_top1) for name, each in fast.items()
    ]
    return replace(_described(converted, model, out), frame_agreement=agreement, fast=faster)


def _described(converted: Sequence["ConvertedRung"], model: ModelFile | None, out: Path) -> Ladder:
    rungs = [
        Rung(
            branches=rung.branches,
            path=None if rung.refused else out / rung_file(rung.branches),
            size_bytes=len(rung.model.to_bytes()),
            float_top1=float(rung.comparison.before[:, 0].mean()),
            converted_top1=float(rung.comparison.after[:, 0].mean()),
            loss=rung.comparison.loss,
            method=rung.method,
            recommended=model is not None and rung.branches == model.settings.branches,
        )
        for rung in converted
    ]
    if model is None:
        return Ladder(out / RECOMMENDED_FILE, rungs, [], 0.0, None, None)
    settings = model.settings
    figures = settings.validation_top1, settings.cross_validated_top1, settings.refuses_others
    return Ladder(out / RECOMMENDED_FILE, rungs, list(settings.all_stages), *figures)

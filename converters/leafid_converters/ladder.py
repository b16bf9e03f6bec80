"""Converts every rung of a run, recommends one, and writes them together."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
from tqdm import tqdm

from leafid.errors import LeafidError
from leafid.files import write_together
from leafid.messages import percent, table
from leafid.model.file import MARKER, RECOMMENDED_FILE, RUNG_PATTERN, rung_file
from leafid_trainer.networks.backend import load_tensorflow_keras
from leafid_trainer.networks.graph import Array
from leafid_trainer.runs.run import Run

if TYPE_CHECKING:
    from leafid_converters.rung import ConvertedRung

_STANDARD_ERRORS = 2.0
# A paired test can detect gaps in squared error that are worth less than one misnamed picture in 300.
_NEGLIGIBLE = 0.003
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
class Ladder:
    model: Path
    """The recommended rung's copy."""
    rungs: list[Rung]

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
        return f"{table(header, rows)}\n\n* the recommended rung, also written as {self.model}"

    def refusal(self) -> str:
        """Which rungs were not written and why; empty where all were."""
        losses = [f"rung {rung.branches} loses {100 * rung.loss:.1f} points" for rung in self.rungs if not rung.path]
        return f"not written, since no repair helped: {', '.join(losses)} on validation; {_WAYS_ON}" if losses else ""


def recommended(errors: Sequence[Array]) -> int:
    """The first rung, and so the fastest, whose validation errors a paired test cannot tell from the best rung's."""
    best = min(errors, key=np.mean)
    gaps = [each - best for each in errors]
    return next(
        i
        for i, gap in enumerate(gaps)
        if gap.mean() <= max(_NEGLIGIBLE, _STANDARD_ERRORS * gap.std() / np.sqrt(len(gap)))
    )


def convert(
    run: str | Path | Run,
    out: str | Path,
    *,
    int8: bool = False,
    float16: bool = False,
    qat: bool = False,
    fuse: bool = True,
) -> Ladder:
    """Write a `.tflite` for each rung that keeps its accuracy; float32 unless told otherwise. `qat` implies `int8`.

    >>> convert("run", "ladder", int8=True).model
    """
    if float16 and (int8 or qat):
        raise LeafidError("--float16 cannot go with --int8 or --qat: choose one")
    precision = "int8" if int8 or qat else "float16" if float16 else "float32"
    run, out = run if isinstance(run, Run) else Run.open(run), Path(out)
    out.mkdir(parents=True, exist_ok=True)
    earlier = [*out.glob(RUNG_PATTERN), *out.glob(RECOMMENDED_FILE)]
    if foreign := [path for path in earlier if MARKER.encode() not in path.read_bytes()]:
        raise LeafidError(f"{foreign[0]} is not leafid's, and would be replaced: move it, or give --out another folder")

    load_tensorflow_keras()
    from leafid_converters.rung import RungConverter
    from leafid_converters.verify.data import VerificationData

    data = VerificationData(run)
    rungs = tqdm(run.rungs, "Converting", unit="rung", leave=False, disable=None)
    return _write([RungConverter(run, rung, data, precision, fuse).convert(qat) for rung in rungs], out, earlier)


def _write(converted: Sequence["ConvertedRung"], out: Path, earlier: Sequence[Path]) -> Ladder:
    sound = [rung for rung in converted if not rung.refused]
    chosen = sound[recommended([rung.errors for rung in sound])] if sound else None
    rungs: list[Rung] = []
    files: dict[Path, bytes] = {}
    for rung in converted:
        branches, content = rung.model.settings.branches, rung.model.to_bytes()
        path = None if rung.refused else out / rung_file(branches)
        before, after = (float(right[:, 0].mean()) for right in (rung.comparison.before, rung.comparison.after))
        rungs.append(
            Rung(branches, path, len(content), before, after, rung.comparison.loss, rung.method, rung is chosen)
        )
        files |= {path: content} if path else {}
    ladder = Ladder(out / RECOMMENDED_FILE, rungs)
    if chosen is None:
        raise LeafidError(ladder.refusal())
    write_together(files | {ladder.model: chosen.model.to_bytes()})
    for path in set(earlier) - {*files, ladder.model}:
        path.unlink()
    return ladder

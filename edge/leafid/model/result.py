"""What a model says of one leaf."""

from dataclasses import dataclass, field
from typing import Any, Literal

from leafid.inputs.frames import Point

Verdict = Literal["named", "unknown", "no leaf"]
DEFAULT_MIN_SCORE = 0.5


@dataclass(slots=True)
class Candidate:
    label: str
    score: float
    """The calibrated probability of this species, given that the leaf is one of the model's."""


@dataclass(slots=True)
class Result:
    label: str | None
    """The species, or None for "no leaf" and "unknown"."""
    verdict: Verdict
    candidates: list[Candidate]
    """Up to five species, best first, whatever the verdict."""
    box: tuple[Point, ...] | None
    """The four corners of the turned box, in the frame's pixels; None where no leaf stands out."""
    branches: int = 0
    """The rung that gave the answer."""
    familiarity: float = 1.0
    """From 0 to 1: how much the picture is like the model's species, and not like others or like no leaf."""
    species: tuple[str, ...] = field(default=(), repr=False)
    outputs: list[float] = field(default_factory=list, repr=False)
    """The graph's own: one for each of `species`, then for "unknown" and "no leaf"."""

    @property
    def scores(self) -> dict[str, float]:
        """Every species' score, best first."""
        total, pairs = sum(self.outputs[:-2]) or 1.0, zip(self.species, self.outputs, strict=False)
        return {label: output / total for label, output in sorted(pairs, key=lambda pair: -pair[1])}

    @property
    def certainty(self) -> float:
        """The greatest `min_score` at which the leaf is named."""
        return min(self.candidates[0].score, self.familiarity)

    def __str__(self) -> str:
        """The answer for people. A score would mislead beside "unknown", and a species beside "no leaf"."""
        best = self.candidates[0]
        if self.verdict == "named":
            return f"{best.label} ({best.score:.0%})"
        return f"unknown (nearest: {best.label})" if self.verdict == "unknown" else self.verdict

    def to_json(self) -> dict[str, Any]:
        """The fields that the commands print."""
        return {
            "label": self.label,
            "verdict": self.verdict,
            "familiarity": round(self.familiarity, 4),
            "candidates": [{"label": each.label, "score": round(each.score, 4)} for each in self.candidates],
            "box": self.box and [[round(x, 1), round(y, 1)] for x, y in self.box],
            "branches": self.branches,
        }

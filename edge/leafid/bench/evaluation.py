"""Scores models on labelled pictures."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
from tqdm import tqdm

from leafid.bench.figures import Evaluation, summary
from leafid.errors import LeafidError, PictureError
from leafid.inputs.collection import Row, rows_to_score, spelled_like
from leafid.inputs.duplicates import copy_pairs, fingerprint
from leafid.inputs.frames import Pixels
from leafid.inputs.pictures import read_picture
from leafid.messages import listed, say
from leafid.model.identifier import Identifier
from leafid.model.result import DEFAULT_MIN_SCORE, Result
from leafid.parallel import in_parallel, per_thread

# Enough for a fingerprint, and far quicker to decode.
_FINGERPRINTED_SIDE = 250


def independent_test_rows(rows: list[Row]) -> tuple[list[Row], int]:
    """A collection's rows to score, without copies of its other pictures; and how many of those there were."""
    tested = rows_to_score(rows)
    if len(tested) == len(rows):
        return tested, 0
    (ours, our_prints), (theirs, their_prints) = map(_fingerprints, (tested, [r for r in rows if r.split != "test"]))
    if not ours or not theirs:
        return tested, 0
    pairs = zip(*copy_pairs(np.stack(our_prints), np.stack(their_prints)), strict=True)
    copies = {ours[first]: theirs[second] for first, second in pairs}
    if len(copies) == len(set(tested)):
        raise LeafidError("every test picture is a copy of a training picture: test on other pictures")
    if names := [f"{copy.path} (as {original.path})" for copy, original in copies.items()]:
        say(f"Not counting {len(names)} test picture(s) that training had too: {listed(names)}")
    independent = [row for row in tested if row not in copies]
    return independent, len(tested) - len(independent)


def _fingerprints(rows: Sequence[Row]) -> tuple[list[Row], list[Pixels]]:
    def read(row: Row) -> Pixels | None:
        try:
            return fingerprint(read_picture(row.path, _FINGERPRINTED_SIDE).rgb)
        except PictureError:
            return None

    prints = tqdm(in_parallel(read, rows), "Looking for copies", len(rows), leave=False, disable=None, delay=1)
    found = [(row, each) for row, each in zip(rows, prints, strict=True) if each is not None]
    return [row for row, _ in found], [each for _, each in found]


def evaluate(models: Sequence[Path], rows: Sequence[Row], min_score: float = DEFAULT_MIN_SCORE) -> list[Evaluation]:
    """Each model's figures. Pictures are read once; broken ones are named and left out."""
    identifiers = per_thread(lambda: [Identifier(model, min_score=min_score) for model in models])
    species = [identifier.settings.species for identifier in identifiers()]
    rows = spelled_like(dict.fromkeys(name for names in species for name in names), rows)

    def identify(row: Row) -> list[Result] | None:
        try:
            photo = read_picture(row.path).frame()
        except PictureError as error:
            say(f"Skipped {error}")
            return None
        return [identifier.identify(photo) for identifier in identifiers()]

    outcomes = tqdm(in_parallel(identify, rows), "Scoring", len(rows), leave=False, disable=None)
    read = [(row, results) for row, results in zip(rows, outcomes, strict=True) if results]
    if not read:
        raise LeafidError("none of the pictures could be read: check the paths above")
    return [
        summary([(row, results[index]) for row, results in read], set(known), len(rows) - len(read))
        for index, known in enumerate(species)
    ]

"""Rows for spreadsheets, in which users' names stay text."""

import csv
import io
import re
from collections.abc import Iterable

from leafid.model.result import Result

BYTE_ORDER_MARK = "\ufeff".encode()
"""Excel reads UTF-8 only after it."""
# A spreadsheet would run the first kind as a formula, and turn the others into a date or a shorter number.
_NOT_KEPT_AS_TEXT = re.compile(r"\s*[=+\-@].*|\d{1,4}([-/]\d{1,4}){1,2}|0\d+|\d+e\d+", re.DOTALL | re.IGNORECASE)
RUNNER_UP_COLUMNS = ("second", "second_score", "third", "third_score")


def csv_rows(rows: Iterable[Iterable[object]]) -> bytes:
    def as_text(cell: object) -> object:
        return f"'{cell}" if isinstance(cell, str) and _NOT_KEPT_AS_TEXT.fullmatch(cell) else cell

    text = io.StringIO()
    csv.writer(text, quoting=csv.QUOTE_NONNUMERIC).writerows(map(as_text, row) for row in rows)
    return text.getvalue().encode(errors="replace")


def answer_cells(result: Result) -> list[object]:
    """The label and its score, then the `RUNNER_UP_COLUMNS`. Behind "unknown" those are its nearest, without scores."""
    if result.label:
        cells: list[object] = [cell for each in result.candidates for cell in (each.label, round(each.score, 4))]
    else:
        nearest = result.candidates if result.verdict == "unknown" else []
        cells = [cell for label in (result.verdict, *(each.label for each in nearest)) for cell in (label, "")]
    return [*cells, *[""] * len(RUNNER_UP_COLUMNS)][: 2 + len(RUNNER_UP_COLUMNS)]

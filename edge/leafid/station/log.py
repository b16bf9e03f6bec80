"""A row and a photo for each leaf that comes to rest."""

import os
from datetime import datetime
from io import FileIO
from pathlib import Path

from leafid.errors import LeafidError
from leafid.files import folder_name, write_new
from leafid.messages import say
from leafid.model.identifier import Identifier
from leafid.model.result import Result
from leafid.spreadsheet import BYTE_ORDER_MARK, RUNNER_UP_COLUMNS, answer_cells, csv_rows
from leafid.station.tracking import Rest

LOG_FILE = "sightings.csv"
_TAIL_BYTES = 65_536
_HEADER = csv_rows([("time", "label", "score", "photo", *RUNNER_UP_COLUMNS)])


class SightingLog:
    """Appends to `folder/sightings.csv`, with the photos in a folder for each answer beside it."""

    def __init__(self, folder: str | Path, identifier: Identifier) -> None:
        self._folder, self._identifier = Path(folder), identifier
        self._answers: dict[int, str | None] = {}
        self._unwritten: list[bytes] = []
        self._failure = ""
        self._folder.mkdir(parents=True, exist_ok=True)
        with (self._folder / LOG_FILE).open("a+b") as file:
            file.seek(0)
            header = file.readline(2 * len(_HEADER)).removeprefix(BYTE_ORDER_MARK).replace(b'"', b"").strip(b"\r\n\0")
        if not _HEADER.replace(b'"', b"").startswith(header) and not header.startswith(_HEADER.replace(b'"', b"")[:-2]):
            raise LeafidError(f"{self._folder / LOG_FILE} has other columns than leafid's: give --log another folder")

    def add(self, rest: Rest, alone: bool = True) -> Result | None:
        """Name a leaf and record it. None where it is no leaf, or is on record and was only moved."""
        time, identifier = datetime.now(), self._identifier
        result = identifier.together([identifier.identify_box(view.frame, view.box) for view in rest.views])
        earlier = self._answers.get(rest.leaf)
        if result.verdict == "no leaf" or (rest.leaf in self._answers and not _differ(earlier, result.label)):
            return None
        self._answers[rest.leaf], view, photo, failure = result.label, rest.sharpest(), "", None
        result.box = view.box and view.box.corners(view.frame.reduction)
        try:
            path = self._folder / folder_name(result.label or result.verdict) / f"{time:%Y%m%d-%H%M%S}.jpg"
            photo = write_new(path, view.photo(alone)).relative_to(self._folder).as_posix()
            # A cell that starts like a formula would get a quote, and be no path.
            photo = photo if photo[0].isalnum() else f"./{photo}"
        except OSError as error:
            failure = error
        label, score, *runners_up = answer_cells(result)
        self._unwritten.append(csv_rows([(f"{time:%Y-%m-%d %H:%M:%S}", label, score, photo, *runners_up)]))
        self._report(self._flush() or failure)
        return result

    def close(self) -> None:
        """Try once more to write what is waiting, and say what is lost."""
        if self._unwritten and self._flush():
            say(f"{len(self._unwritten)} sighting(s) could not be written to {self._folder / LOG_FILE}")

    def _flush(self) -> OSError | None:
        try:
            with (self._folder / LOG_FILE).open("a+b", buffering=0) as file:
                size, start = _mended(file)
                rows = start + b"".join(self._unwritten)
                try:
                    while rows:
                        rows = rows[file.write(rows) :]
                    os.fsync(file.fileno())
                except OSError:
                    file.truncate(size)
                    raise
        except OSError as error:
            return error
        self._unwritten.clear()
        return None

    def _report(self, error: OSError | None) -> None:
        before, self._failure = self._failure, "" if error is None else error.strerror or str(error)
        if self._failure != before:
            trouble = (
                f"Cannot write to {self._folder} ({self._failure}). Naming goes on; rows wait, and photos are lost"
            )
            say(trouble if error else f"Writing to {self._folder} works again")


def _differ(one: str | None, other: str | None) -> bool:
    return bool(one and other and one != other)


def _mended(file: FileIO) -> tuple[int, bytes]:
    """The log's size, and what must precede a new row. A power cut may have left zeros, or half of a row."""
    start = file.seek(max(0, file.seek(0, os.SEEK_END) - _TAIL_BYTES))
    tail = file.readall().rstrip(b"\0")
    if not start and b"\n" not in tail:
        return file.truncate(0), BYTE_ORDER_MARK + _HEADER
    unfinished = tail.rpartition(b"\n")[2]
    return file.truncate(start + len(tail)), b'"' * (unfinished.count(b'"') % 2) + b"\r\n" * bool(unfinished)

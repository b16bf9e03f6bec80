"""Text for people: messages on standard error, and tables."""

import os
import sys
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

_STDERR_LOCK = threading.RLock()
_MOST_LISTED = 5


def say(message: str) -> None:
    """Tell the user something without mixing it into the results or breaking a progress bar."""
    from tqdm import tqdm

    with _STDERR_LOCK:
        tqdm.write(printable(message), file=sys.stderr)


@contextmanager
def native_log_hidden() -> Iterator[None]:
    """Hide what C++ libraries write straight to standard error; their failures still raise."""
    with _STDERR_LOCK, open(os.devnull, "wb") as sink:
        saved = os.dup(2)
        os.dup2(sink.fileno(), 2)
        try:
            yield
        finally:
            os.dup2(saved, 2)
            os.close(saved)


def printable(text: str) -> str:
    """Text that cannot move the cursor or recolour a terminal."""
    return "".join(each if each.isprintable() else repr(each)[1:-1] for each in text)


def listed(names: Sequence[str]) -> str:
    """The first few names, and how many more there are."""
    more = len(names) - _MOST_LISTED
    return ", ".join(names[:_MOST_LISTED]) + (f" and {more} more" if more > 0 else "")


def percent(share: float | None) -> str:
    return "-" if share is None else f"{100 * share:.1f} %"


def refusal_sentence(share: float | None) -> str:
    """What to expect of species that a model never learned; empty where that is not known."""
    return (
        "" if share is None else f"It should refuse about {share:.0%} of the leaves of species that it never learned."
    )


def table(header: Sequence[str], rows: Sequence[Sequence[object]]) -> str:
    """Columns of figures, aligned right."""
    lines = [[printable(str(cell)) for cell in row] for row in (header, *rows)]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    return "\n".join("  ".join(map(str.rjust, line, widths)).rstrip() for line in lines)

"""When two names are one. Species, plants, columns and files all follow this rule."""

import unicodedata
from collections import defaultdict
from collections.abc import Iterable
from pathlib import Path

from leafid.messages import listed, say


def tidy(name: str) -> str:
    """macOS stores accents decomposed, and typed names gain stray spaces."""
    return " ".join(unicodedata.normalize("NFC", name).split())


def name_key(name: str) -> str:
    """Equal for names that differ only in letter case, underscores, spacing or Unicode form."""
    return tidy(unicodedata.normalize("NFKC", name).casefold().replace("_", " "))


def spellings(names: Iterable[str], known: Iterable[str] = ()) -> dict[str, str]:
    """For each name, the spelling to use: the `known` one, or else the first that is given. It says what it changes."""
    known = list(known)
    exact, by_key = set(known), {name_key(name): name for name in reversed(known)}
    chosen = {name: name if name in exact else by_key.setdefault(name_key(name), name) for name in dict.fromkeys(names)}
    if changed := [f"{name!r} as {spelling!r}" for name, spelling in chosen.items() if name != spelling]:
        say(f"Reading {listed(changed)}")
    return chosen


class FileFinder:
    """Finds files whose names a list spells otherwise than the disk does, as after a move from Windows or macOS."""

    def __init__(self) -> None:
        self._listings: dict[Path, dict[str, list[Path]]] = {}

    def find(self, path: Path) -> Path:
        """The one file that `path` can mean. Where there is none, or several, it stays as it is."""
        try:
            if path.exists() or path.parent == path:
                return path
            matches = self._listing(self.find(path.parent)).get(name_key(path.name), [])
        except OSError:
            # Reading the picture will name the cause.
            return path
        return matches[0] if len(matches) == 1 else path

    def _listing(self, folder: Path) -> dict[str, list[Path]]:
        if folder not in self._listings:
            listing = self._listings[folder] = defaultdict[str, list[Path]](list)
            for entry in folder.iterdir():
                listing[name_key(entry.name)].append(entry)
        return self._listings[folder]

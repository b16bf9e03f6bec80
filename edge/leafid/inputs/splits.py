"""Recognises `train`, `val` and `test` in the many ways that folders, columns and cells spell them."""

import re
import unicodedata
from collections.abc import Iterable
from functools import lru_cache

_SPELLINGS = {
    "test": "tests?|testing|tst|teste|pruebas?|holdout|heldout|eval|evaluation|unseen",
    "val": "val|valid|validate|validating|validation|validacion|validacao|validierung|dev",
    "train": "train|training|trn|trainval|entrainement|apprentissage|entrenamiento|treino|treinamento",
}
_FILLER = "(?:sets?|data|images?|imgs?|pictures?|pics|photos?|samples?|split|subset|folder|dir|only|is|for|my)*"
_PATTERNS = {split: re.compile(f"{_FILLER}(?:{words}){_FILLER}") for split, words in _SPELLINGS.items()}


def _words(name: str) -> list[str]:
    unaccented = "".join(each for each in unicodedata.normalize("NFKD", name) if not unicodedata.combining(each))
    spaced = re.sub("(?<=[a-z])(?=[A-Z])", " ", unaccented).casefold()
    return re.findall(r"[^\W\d_]+", re.sub(r"(?<=h[oe]ld)[\W_]+(?=out)", "", spaced))


@lru_cache(4096)
def split_named(name: str) -> str:
    """The split where a name says nothing else, as in `Test`, `training_set` or `val2017`. Otherwise empty."""
    letters = "".join(_words(name))
    return next((split for split, pattern in _PATTERNS.items() if pattern.fullmatch(letters)), "")


@lru_cache(4096)
def split_hinted(name: str) -> str:
    """The split that any word of a name suggests, as in `leaves-test`. A species may be called so by chance."""
    return strictest(map(split_named, _words(name)))


def strictest(splits: Iterable[str]) -> str:
    """Where marks disagree, the one that keeps a picture furthest from training."""
    marks = set(splits)
    return next((split for split in _SPELLINGS if split in marks), "")

"""Identifies many picture files, and sorts them by their answers."""

from collections.abc import Iterator, Sequence
from pathlib import Path

from leafid.errors import PictureError
from leafid.files import copy_into, folder_name
from leafid.model.file import read_model
from leafid.model.identifier import Identifier
from leafid.model.ladder import model_path
from leafid.model.result import DEFAULT_MIN_SCORE, Result
from leafid.parallel import in_parallel, per_thread


def identify_files(
    paths: Sequence[Path],
    model: str | Path | None = None,
    *,
    min_score: float = DEFAULT_MIN_SCORE,
    every_leaf: bool = False,
) -> Iterator[list[Result] | PictureError]:
    """Each file's results, in order and on all cores: one, unless `every_leaf`. A broken file gives its error."""
    file = read_model(model_path(model), lazily=True)
    identifier = per_thread(lambda: Identifier(file, min_score=min_score))

    def identify(path: Path) -> list[Result] | PictureError:
        try:
            return identifier().identify_all(path) if every_leaf else [identifier().identify_file(path)]
        except PictureError as error:
            return error

    return in_parallel(identify, paths)


def sort_into(folder: str | Path, picture: Path, results: Sequence[Result]) -> None:
    """Copy a picture into a folder for each of its answers. Doubtful ones go to `unknown` and `no leaf`."""
    for answer in {result.label or result.verdict for result in results} or ["no leaf"]:
        copy_into(Path(folder, folder_name(answer)), picture)

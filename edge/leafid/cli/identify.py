"""`leafid identify`."""

import json
import sys
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import click

from leafid.cli.common import PATH, json_option
from leafid.cli.options import all_option, min_score_option, model_option, print_leaves, print_result
from leafid.errors import LeafidError, PictureError
from leafid.messages import printable, say

if TYPE_CHECKING:
    from leafid.model.result import Result

Printer = Callable[[Path, Sequence["Result"]], None]


@click.command()
@click.argument("paths", nargs=-1, required=True, type=PATH)
@model_option
@min_score_option
@all_option
@click.option("--together", is_flag=True, help="Give one answer: all the pictures show one plant.")
@click.option("--sort-into", type=PATH, metavar="DIR", help="Copy each picture into a folder for its answer.")
@click.option("--csv", "as_csv", is_flag=True, help="Print a table for a spreadsheet.")
@json_option
def identify(
    paths: tuple[Path, ...],
    model: Path | None,
    min_score: float,
    every_leaf: bool,
    together: bool,
    sort_into: Path | None,
    as_csv: bool,
    as_json: bool,
) -> None:
    """Name the leaf in each picture. Folders are searched."""
    if as_csv and as_json:
        raise click.UsageError("--csv cannot go with --json.")
    from tqdm import tqdm

    from leafid.model import batch
    from leafid.model.identifier import Identifier

    files, answered = _files(paths, sort_into), list[tuple[Path, list["Result"]]]()
    outcomes = batch.identify_files(files, model, min_score=min_score, every_leaf=every_leaf)
    show, failed = _csv_printer(files, model) if as_csv else _printer(every_leaf, as_json), False
    # On a terminal, the answers themselves show the progress.
    hidden = True if sys.stdout.isatty() and not together else None
    for file, outcome in zip(files, tqdm(outcomes, "Naming", len(files), False, disable=hidden, delay=1), strict=True):
        if isinstance(outcome, PictureError):
            say(f"Skipped {outcome}")
            failed = True
        elif together:
            answered.append((file, outcome))
        else:
            show(file, outcome)
            if sort_into:
                batch.sort_into(sort_into, file, outcome)
    if answered:
        results = [result for _, each in answered for result in each]
        if not results:
            raise LeafidError("none of the pictures shows a leaf")
        joint = Identifier(model, min_score=min_score).together(results)
        if as_json:
            click.echo(json.dumps({"paths": [str(file) for file, _ in answered]} | joint.to_json()))
        elif not as_csv:
            click.echo(printable(f"{len(answered)} picture(s): {joint}"))
        for file, _ in answered:
            if as_csv:
                show(file, [joint])
            if sort_into:
                batch.sort_into(sort_into, file, [joint])
    sys.exit(int(failed))


def _files(paths: Sequence[Path], sorted_copies: Path | None) -> list[Path]:
    from leafid.inputs.folders import scan

    ignored = [sorted_copies] if sorted_copies else []
    files = [file for path in paths for file in (scan(path, ignored).all_pictures() if path.is_dir() else [path])]
    if not files:
        raise LeafidError(f"{paths[0]} holds no pictures: give picture files, or a folder of them")
    return files


def _printer(every_leaf: bool, as_json: bool) -> Printer:
    if every_leaf:
        return lambda file, results: print_leaves("path", str(file), results, as_json)
    return lambda file, results: print_result("path", str(file), results[0], as_json)


def _csv_printer(files: Sequence[Path], model: Path | None) -> Printer:
    """It prints the header at once."""
    from leafid.inputs.frames import Box
    from leafid.model.file import read_model
    from leafid.model.ladder import model_path
    from leafid.spreadsheet import BYTE_ORDER_MARK, RUNNER_UP_COLUMNS, answer_cells, csv_rows

    def show(file: Path, results: Sequence["Result"]) -> None:
        centres = [map(round, Box.from_corners(each.box).centre) if each.box else ("", "") for each in results]
        rows = [(str(file), *answer_cells(each), *centre) for each, centre in zip(results, centres, strict=True)]
        click.echo(csv_rows(rows or [(str(file), "no leaf", *[""] * (len(header) - 2))]), nl=False)

    header = ("path", "label", "score", *RUNNER_UP_COLUMNS, "x", "y")
    # Plain programs stumble over the mark, so it is left out where Excel does not need it.
    plain = all(map(str.isascii, (*map(str, files), *read_model(model_path(model), lazily=True).settings.species)))
    click.echo(BYTE_ORDER_MARK * (not plain) + csv_rows([header]), nl=False)
    return show

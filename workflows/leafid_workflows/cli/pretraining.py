"""`trainer pretrain`."""

import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import click

from leafid.cli.common import PATH
from leafid.errors import LeafidError
from leafid.files import write_atomically
from leafid_trainer.networks.backend import load_keras, load_tensorflow_keras, require_training_extra
from leafid_trainer.options import DEFAULT_TEACHER

if TYPE_CHECKING:
    from leafid.inputs.frames import Pixels
    from leafid_trainer.pretraining.pool import Specimen

collections_argument = click.argument("collections", type=PATH, nargs=-1, required=True)
backgrounds_option = click.option("--backgrounds", type=PATH, required=True, help="A folder of photos without leaves.")
file_option = click.option("--out", type=PATH, required=True, help="The file to write.")


@click.group()
def pretrain() -> None:
    """Train the weights that ship with leafid, on the rows that are test rows in none of the COLLECTIONS."""


def _check_writable(path: Path) -> None:
    """Make a file's folder, and fail now if the file could not be written after long work."""
    if path.is_dir():
        raise LeafidError(f"{path} is a folder: give the name of a file")
    path.parent.mkdir(parents=True, exist_ok=True)
    tempfile.TemporaryFile(dir=path.parent).close()


def _prepared(collections: Sequence[Path], backgrounds: Path, out: Path) -> tuple[list["Specimen"], list["Pixels"]]:
    """The leaves and the background photos, once it is clear that the result can be written."""
    require_training_extra()
    _check_writable(out)
    from leafid_trainer.pretraining import pool

    rows, photos = pool.shared_rows(collections), pool.read_photos(backgrounds)
    return pool.read_specimens(rows), photos


@pretrain.command()
@collections_argument
@backgrounds_option
@file_option
@click.option("--scenes", type=click.IntRange(64), default=100_000, help="Frames to draw.")
@click.option("--epochs", type=click.IntRange(1), default=10, help="Passes over them.")
def locator(collections: tuple[Path, ...], backgrounds: Path, out: Path, scenes: int, epochs: int) -> None:
    """Train the locator."""
    pictures = _prepared(collections, backgrounds, out)
    load_tensorflow_keras()
    from leafid_converters.graph.export import export_int8
    from leafid_trainer.pretraining.locator import train_locator

    write_atomically(out, export_int8(*train_locator(*pictures, scenes, epochs), uint8_output=True))


@pretrain.command()
@collections_argument
@backgrounds_option
@file_option
@click.option("--view", type=click.Choice(["leaf", "sharp"]), required=True, help="The view that they serve.")
@click.option("--steps", type=click.IntRange(10), default=4000, help="Batches to train on.")
@click.option("--teacher", default=DEFAULT_TEACHER, metavar="NAME_OR_FOLDER", help="As for `trainer grow`.")
def branches(collections: tuple[Path, ...], backgrounds: Path, out: Path, view: str, steps: int, teacher: str) -> None:
    """Distil gcnn's shipped branches. It needs the Hugging Face hub."""
    pictures = _prepared(collections, backgrounds, out)
    load_keras()
    from leafid_trainer.pretraining.branches import pretrain_branches
    from leafid_trainer.teacher.dinov2 import teacher_graph
    from leafid_trainer.teacher.weights import check_teacher, load_teacher

    check_teacher(teacher)
    write_atomically(out, pretrain_branches(*pictures, view, steps, teacher_graph(load_teacher(teacher))))


@pretrain.command("quick-view")
@collections_argument
@backgrounds_option
@file_option
@click.option("--crops", type=click.IntRange(64), default=160_000, help="Crops to draw, at about 50 kB of memory each.")
@click.option("--steps", type=click.IntRange(10), default=20_000, help="Batches to train on.")
def quick_view(collections: tuple[Path, ...], backgrounds: Path, out: Path, crops: int, steps: int) -> None:
    """Teach the `leaf` branches that are installed to imitate the `sharp` ones."""
    pictures = _prepared(collections, backgrounds, out)
    load_keras()
    from leafid_trainer.pretraining.quick_view import distil_quick_view, draw_examples
    from leafid_trainer.weights import shipped_weights

    examples = draw_examples(*pictures, shipped_weights("sharp"), crops)
    write_atomically(out, distil_quick_view(shipped_weights("leaf"), *examples, steps))


@pretrain.command()
@collections_argument
@backgrounds_option
@file_option
@click.option("--scenes", type=click.IntRange(64), default=24_000, help="Frames to draw, half of them of leaves.")
def leafness(collections: tuple[Path, ...], backgrounds: Path, out: Path, scenes: int) -> None:
    """Train the probe behind "no leaf", on the locator and branches that are installed."""
    pictures = _prepared(collections, backgrounds, out)
    load_keras()
    from leafid_trainer.pretraining.leafness import train_leafness

    write_atomically(out, train_leafness(*pictures, scenes))


@pretrain.command()
@collections_argument
@backgrounds_option
@file_option
def bank(collections: tuple[Path, ...], backgrounds: Path, out: Path) -> None:
    """Make the bank of other species, on the locator and branches that are installed. It needs the hub."""
    pictures = _prepared(collections, backgrounds, out)
    load_keras()
    from leafid_trainer.pretraining.bank import make_bank
    from leafid_trainer.teacher.dinov2 import teacher_graph
    from leafid_trainer.teacher.weights import load_teacher

    write_atomically(out, make_bank(*pictures, teacher_graph(load_teacher(DEFAULT_TEACHER))))

"""`trainer pretrain`."""

from pathlib import Path

import click

from leafid.cli.common import PATH
from leafid.errors import LeafidError
from leafid_trainer.networks.backend import load_tensorflow_keras, require_training_extra

collections_argument = click.argument("collections", type=PATH, nargs=-1, required=True)
backgrounds_option = click.option("--backgrounds", type=PATH, required=True, help="A folder of photos without leaves.")
file_option = click.option("--out", type=PATH, required=True, help="The file to write.")


@click.group()
def pretrain() -> None:
    """Train the weights that ship with leafid, on the rows that are test rows in none of the COLLECTIONS."""


@pretrain.command()
@collections_argument
@backgrounds_option
@file_option
@click.option("--scenes", type=click.IntRange(64), default=80_000, help="Frames to stage.")
@click.option("--epochs", type=click.IntRange(1), default=10, help="Passes over them.")
def locator(collections: tuple[Path, ...], backgrounds: Path, out: Path, scenes: int, epochs: int) -> None:
    """Train the locator."""
    require_training_extra()
    load_tensorflow_keras()
    from leafid_converters.graph.export import export_int8
    from leafid_trainer.pretraining import pool
    from leafid_trainer.pretraining.locator import train_locator

    specimens = pool.read_specimens(pool.shared_rows(collections))
    out.write_bytes(
        export_int8(*train_locator(specimens, pool.read_photos(backgrounds), scenes, epochs), uint8_output=True)
    )


@pretrain.command()
@collections_argument
@backgrounds_option
@file_option
@click.option("--view", type=click.Choice(["leaf", "sharp"]), required=True, help="The view that they serve.")
@click.option("--steps", type=click.IntRange(10), default=4000, help="Batches to train on.")
def branches(collections: tuple[Path, ...], backgrounds: Path, out: Path, view: str, steps: int) -> None:
    """Distil the starting point of gcnn's branches. It needs the [pretrain] extra and the Hugging Face hub."""
    try:
        from leafid_trainer.pretraining.distil import pretrain_branches
    except ModuleNotFoundError as error:
        raise LeafidError(
            'this needs leafid\'s [pretrain] extra: in its source folder, run pip install ".[pretrain]"'
        ) from error
    out.write_bytes(pretrain_branches(collections, backgrounds, view, steps))


@pretrain.command()
@collections_argument
@backgrounds_option
@file_option
@click.option("--scenes", type=click.IntRange(64), default=16_000, help="Frames to stage, half of them of leaves.")
def leafness(collections: tuple[Path, ...], backgrounds: Path, out: Path, scenes: int) -> None:
    """Train the probe behind "no leaf", on the locator and branches that are installed."""
    require_training_extra()
    load_tensorflow_keras()
    from leafid_trainer.pretraining import pool
    from leafid_trainer.pretraining.leafness import train_leafness

    specimens = pool.read_specimens(pool.shared_rows(collections))
    out.write_bytes(train_leafness(specimens, pool.read_photos(backgrounds), scenes))

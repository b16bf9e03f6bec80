"""The `convert` command, and the `trainer` commands that export models."""

import json
from dataclasses import asdict
from pathlib import Path

import click

import leafid_converters
from leafid.command import HELP, PATH, json_option, run
from leafid.errors import LeafidError
from leafid_trainer.backend import load_tensorflow_keras, require_training_extra
from leafid_trainer.cli import trainer

collections_argument = click.argument("collections", type=PATH, nargs=-1, required=True)
backgrounds_option = click.option("--backgrounds", type=PATH, required=True, help="A folder of photos without leaves.")
file_option = click.option("--out", type=PATH, required=True, help="The file to write.")


@trainer.command(context_settings=HELP)
@click.argument("run_folder", metavar="RUN", type=PATH)
@click.option("--out", type=PATH, required=True, help="The folder for the ladder.")
@click.option("--int8", is_flag=True, help="Quantize: small and fast.  [default: float32]")
@click.option("--float16", is_flag=True, help="Half-size weights, for a phone's GPU.")
@click.option("--qat", is_flag=True, help="int8, with quantization-aware training for every rung.")
@json_option
def convert(run_folder: Path, out: Path, int8: bool, float16: bool, qat: bool, as_json: bool) -> None:
    """Export every rung of RUN to TFLite, and check that each keeps its accuracy."""
    ladder = leafid_converters.convert(run_folder, out, int8=int8, float16=float16, qat=qat)
    click.echo(json.dumps(asdict(ladder), default=str) if as_json else ladder.table())
    if refusal := ladder.refusal():
        raise LeafidError(refusal)


@trainer.command()
@click.option("--out", type=PATH, default="demo", help="The folder for pictures, run, ladder and plot.")
def demo(out: Path) -> None:
    """Grow, convert, watch a video and benchmark, on synthetic leaves."""
    require_training_extra()
    from leafid_converters.demo import run_demo

    run_demo(out)


@trainer.group()
def reproduce() -> None:
    """Reproduce the papers' tables and figures. A second call goes on where the first was cut off."""


@reproduce.command("gcnn")
@click.argument("data", type=PATH)
@click.option("--out", type=PATH, required=True, help="The folder for runs, table and figures.")
@click.option("--seeds", type=click.IntRange(1), default=3, help="Runs behind each accuracy.")
def reproduce_gcnn(data: Path, out: Path, seeds: int) -> None:
    """The growing CNN's Table 1 and Figures 6 and 7, on DATA's train and test rows."""
    require_training_extra()
    from leafid_converters.reproduce.gcnn import reproduce

    click.echo(reproduce(data, out, seeds))


@reproduce.command("tree")
@click.argument("data", type=PATH)
@click.option("--out", type=PATH, required=True, help="The folder for runs, table and figures.")
@click.option("--epochs", type=(click.IntRange(1), click.IntRange(1)), default=(4, 10), help="Binary, then ternary.")
@click.option("--bfloat16", is_flag=True, help="Faster on processors that have it.")
def reproduce_tree(data: Path, out: Path, epochs: tuple[int, int], bfloat16: bool) -> None:
    """Both tree CNNs on CIFAR-10: class folders or the official binary batches, unpacked or in a tar file."""
    require_training_extra()
    from leafid_converters.reproduce.tree import reproduce

    click.echo(reproduce(data, out, epochs, bfloat16))


@trainer.group()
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
    from leafid_converters.export import export_int8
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


def convert_main() -> None:
    run(convert)


def trainer_main() -> None:
    run(trainer)

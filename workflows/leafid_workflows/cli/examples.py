"""`trainer demo` and `trainer reproduce`: whole workflows, from pictures to figures."""

from pathlib import Path

import click

from leafid.cli.common import PATH
from leafid_trainer.networks.backend import require_training_extra


@click.command()
@click.option("--out", type=PATH, default="demo", help="The folder for pictures, run, ladder and plot.")
def demo(out: Path) -> None:
    """Grow, convert, watch a video and benchmark, on synthetic leaves."""
    require_training_extra()
    from leafid_workflows.demo import run_demo

    run_demo(out)


@click.group()
def reproduce() -> None:
    """Reproduce the papers' tables and figures. A second call goes on where the first was cut off."""


@reproduce.command("gcnn")
@click.argument("data", type=PATH)
@click.option("--out", type=PATH, required=True, help="The folder for runs, table and figures.")
@click.option("--seeds", type=click.IntRange(1), default=3, help="Runs behind each accuracy.")
def reproduce_gcnn(data: Path, out: Path, seeds: int) -> None:
    """The growing CNN's Table 1 and Figures 6 and 7, on DATA's train and test rows."""
    require_training_extra()
    from leafid_workflows.reproduce.gcnn import reproduce

    click.echo(reproduce(data, out, seeds))


@reproduce.command("tree")
@click.argument("data", type=PATH)
@click.option("--out", type=PATH, required=True, help="The folder for runs, table and figures.")
@click.option("--epochs", type=(click.IntRange(1), click.IntRange(1)), default=(4, 10), help="Binary, then ternary.")
@click.option("--bfloat16", is_flag=True, help="Faster on processors that have it.")
def reproduce_tree(data: Path, out: Path, epochs: tuple[int, int], bfloat16: bool) -> None:
    """Both tree CNNs on CIFAR-10: class folders or the official binary batches, unpacked or in a tar file."""
    require_training_extra()
    from leafid_workflows.reproduce.tree import reproduce

    click.echo(reproduce(data, out, epochs, bfloat16))

"""`trainer grow`, `fit`, `add` and `report`."""

import json
from collections.abc import Callable
from pathlib import Path
from typing import Any

import click

import leafid_trainer
from leafid.cli.common import PATH, json_option
from leafid.messages import percent, say, table
from leafid_trainer.options import FIXED, GROWING, MAX_BRANCHES

Command = Callable[..., None]
_SHARE, _POSITIVE, _COUNT = click.FloatRange(0, 1), click.FloatRange(0, min_open=True), click.IntRange(1)


def _sizes(text: str) -> tuple[int, ...]:
    sizes = tuple(map(int, text.split(",")))
    if not all(0 < size <= 4096 for size in sizes):
        raise ValueError("give numbers from 1 to 4096, with commas between")
    return sizes


def _options(*options: Callable[[Command], Command]) -> Callable[[Command], Command]:
    def apply(command: Command) -> Command:
        for option in reversed(options):
            command = option(command)
        return command

    return apply


output_options = _options(
    click.option("--out", type=PATH, required=True, help="The folder for the run."),
    click.option("--resume", is_flag=True, help="Finish a run that was cut off."),
    click.option("--overwrite", is_flag=True, help="Replace the run in that folder."),
)
training_options = _options(
    click.option("--seed", type=click.IntRange(0, 2**32 - 1), default=0, help="Decides the split and all else random."),
    click.option("--locate/--no-locate", default=True, help="Crop to the leaf; turn it off for other things."),
    click.option("--error-target", type=click.FloatRange(0), help="E0: stop at this validation error."),
    click.option("--stall-speed", type=_SHARE, help="s0: a step that gains a smaller share has stalled."),
    click.option("--class-error", type=_SHARE, help="Epsilon: PSLM feeds species misnamed more often."),
    click.option("--first-pictures", type=_COUNT, help="Pictures of each species that PSLM starts with."),
    click.option("--epochs", "max_steps", type=_COUNT, help="The most steps of training at a stretch."),
    click.option("--learning-rate", type=_POSITIVE, help="For back-propagation."),
    click.option("--optimizer", type=click.Choice(["adam", "sgd"]), help="For back-propagation."),
    click.option("--bfloat16", is_flag=True, default=None, help="Faster on processors that have it."),
    click.option("--arity", type=click.IntRange(1, 16), help="Trees: children of each block."),
    click.option("--filters", type=_sizes, metavar="N,N", help="Trees: filters at each level, which sets the depth."),
    click.option("--kernels", type=_sizes, metavar="N,N", help="Trees: kernel size of each sibling."),
    click.option("--merged-filters", type=_sizes, metavar="N,N", help="Trees: the blocks after siblings are added."),
    click.option("--dense", type=_sizes, metavar="N,N", help="Trees: units of each dense layer."),
    click.option("--input-side", type=click.IntRange(8, 512), help="Trees: the crop's side in pixels."),
)


def _given(settings: dict[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in settings.items() if value is not None}


@click.command()
@click.argument("data", type=PATH)
@output_options
@click.option("--arch", type=click.Choice(GROWING), default=GROWING[0], help="The kind of branch.")
@click.option("--min-branches", type=click.IntRange(1, MAX_BRANCHES), help="Grow at least this far.")
@click.option("--max-branches", type=click.IntRange(1, MAX_BRANCHES), help="Grow no further.")
@click.option("--pslm/--no-pslm", default=True, help="Learn only from the pictures that are needed.")
@training_options
def grow(data: Path, out: Path, **settings: Any) -> None:
    """Grow a network on DATA, branch by branch."""
    leafid_trainer.grow(data, out, **_given(settings))


@click.command()
@click.argument("data", type=PATH)
@output_options
@click.option("--arch", type=click.Choice(FIXED), required=True, help="The network.")
@click.option("--pslm/--no-pslm", default=False, help="Learn only from the pictures that are needed.")
@training_options
def fit(data: Path, out: Path, **settings: Any) -> None:
    """Train one of the papers' fixed networks on DATA."""
    leafid_trainer.fit(data, out, **_given(settings))


@click.command()
@click.argument("run", type=PATH)
@click.argument("data", type=PATH)
@output_options
def add(run: Path, data: Path, out: Path, resume: bool, overwrite: bool) -> None:
    """Make a new run from RUN that also knows the species in DATA."""
    leafid_trainer.add(run, data, out, resume=resume, overwrite=overwrite)


@click.command()
@click.argument("run", type=PATH)
@click.option("--out", type=PATH, help="The folder for report.html and report.csv.  [default: RUN]")
@json_option
def report(run: Path, out: Path | None, as_json: bool) -> None:
    """Write a page on how RUN grew, and what its pictures lack."""
    opened = leafid_trainer.Run.open(run)
    from leafid_trainer.report.page import write_report
    from leafid_trainer.report.summary import summarise

    if as_json:
        click.echo(json.dumps(summarise(opened)))
        return
    rows = [
        [rung["branches"], rung["newest_branch"], rung["parameters"], percent(rung["validation_top1"])]
        for rung in opened.rungs
    ]
    click.echo(table(["branches", "newest", "parameters", "validation top-1"], rows))
    say(f"Report: {write_report(opened, out or run)}")

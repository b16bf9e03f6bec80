"""`trainer grow`, `fit`, `add` and `report`."""

import json
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import click

import leafid_trainer
from leafid.cli.common import PATH, json_option
from leafid.messages import percent, say, table
from leafid_trainer.architectures import DEFAULT, FIXED, GROWING
from leafid_trainer.options import DEFAULT_TEACHER, MAX_BRANCHES, MAX_EFFORT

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


class _SectionedCommand(click.Command):
    """Its help lists the options that most users need, and only then the rest."""

    def format_options(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        options = [each for each in self.get_params(ctx) if isinstance(each, click.Option)]
        for title, tuning in (("Options", False), ("Tuning, which most collections do not need", True)):
            params = [each for each in options if isinstance(each, _Tuning) == tuning]
            with formatter.section(title):
                formatter.write_dl([record for each in params if (record := each.get_help_record(ctx))])


class _Tuning(click.Option):
    pass


tuning = partial(click.option, cls=_Tuning)
out_option = click.option("--out", type=PATH, required=True, help="The folder for the run.")
restart_options = _options(
    click.option("--resume", is_flag=True, help="Finish a run that was cut off."),
    click.option("--overwrite", is_flag=True, help="Replace the run in that folder."),
)
teacher_options = _options(
    click.option(
        "--effort", type=click.FloatRange(0, MAX_EFFORT, min_open=True), metavar="X", help="Train X times as long."
    ),
    click.option("--unlabelled", type=PATH, metavar="DIR", help="More photos and videos, which the teacher labels."),
    click.option(
        "--teacher",
        metavar="NAME_OR_FOLDER",
        help=f"{DEFAULT_TEACHER} (the default), facebook/dinov2-base, or a folder.",
    ),
    click.option("--no-teacher", is_flag=True, help="Download nothing, and keep the model small."),
)
training_options = _options(
    tuning("--seed", type=click.IntRange(0, 2**32 - 1), default=0, help="Decides the split and all else random."),
    tuning("--locate/--no-locate", default=True, help="Crop to the leaf; turn it off for other things."),
    tuning("--error-target", type=click.FloatRange(0), help="E0: stop at this validation error."),
    tuning("--class-error", type=_SHARE, help="Epsilon: PSLM feeds species misnamed more often."),
    tuning("--first-pictures", type=_COUNT, help="Pictures of each species that PSLM starts with."),
    tuning("--stall-speed", type=_SHARE, help="Papers' networks: s0, the least gain of a step."),
    tuning("--epochs", "max_steps", type=_COUNT, help="Papers' networks: the most steps at a stretch."),
    tuning("--learning-rate", type=_POSITIVE, help="Papers' networks: for back-propagation."),
    tuning("--optimizer", type=click.Choice(["adam", "sgd"]), help="Papers' networks: for back-propagation."),
    tuning("--bfloat16", is_flag=True, default=None, help="Papers' networks: faster on processors that have it."),
    tuning("--arity", type=click.IntRange(1, 16), help="Trees: children of each block."),
    tuning("--filters", type=_sizes, metavar="N,N", help="Trees: filters at each level, which sets the depth."),
    tuning("--kernels", type=_sizes, metavar="N,N", help="Trees: kernel size of each sibling."),
    tuning("--merged-filters", type=_sizes, metavar="N,N", help="Trees: the blocks after siblings are added."),
    tuning("--dense", type=_sizes, metavar="N,N", help="Trees: units of each dense layer."),
    tuning("--input-side", type=click.IntRange(8, 512), help="Trees: the crop's side in pixels."),
)


def _keywords(no_teacher: bool = False, **settings: Any) -> dict[str, Any]:
    """The options that were given, as the library takes them."""
    if no_teacher and settings["teacher"]:
        raise click.UsageError("--teacher cannot go with --no-teacher.")
    given = {name: value for name, value in settings.items() if value is not None}
    return given | {"teacher": False} if no_teacher else given


@click.command(cls=_SectionedCommand)
@click.argument("data", type=PATH)
@out_option
@teacher_options
@restart_options
@tuning("--arch", type=click.Choice(list(GROWING)), default=DEFAULT, help="The kind of branch.")
@tuning("--min-branches", type=click.IntRange(1, MAX_BRANCHES), help="Grow at least this far.")
@tuning("--max-branches", type=click.IntRange(1, MAX_BRANCHES), help="Grow no further. The teacher counts as one.")
@tuning("--pslm/--no-pslm", default=True, help="Learn only from the pictures that are needed.")
@training_options
def grow(data: Path, out: Path, **settings: Any) -> None:
    """Grow a network on DATA, branch by branch.

    DATA is a folder of class folders, a picture list (.csv) or an ImageCLEF folder.
    """
    leafid_trainer.grow(data, out, **_keywords(**settings))


@click.command(cls=_SectionedCommand)
@click.argument("data", type=PATH)
@out_option
@click.option("--arch", type=click.Choice(list(FIXED)), required=True, help="The network.")
@restart_options
@tuning("--pslm/--no-pslm", default=False, help="Learn only from the pictures that are needed.")
@training_options
def fit(data: Path, out: Path, **settings: Any) -> None:
    """Train one of the papers' fixed networks on DATA."""
    leafid_trainer.fit(data, out, **_keywords(**settings))


@click.command()
@click.argument("run", type=PATH)
@click.argument("data", type=PATH)
@out_option
@teacher_options
@restart_options
def add(run: Path, data: Path, out: Path, **settings: Any) -> None:
    """Make a new run from RUN that also knows the species in DATA. Teacher and effort are RUN's, unless given."""
    leafid_trainer.add(run, data, out, **_keywords(**settings))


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
        [rung["branches"], rung["newest_branch"], rung["kind"], rung["parameters"], percent(rung["validation_top1"])]
        for rung in opened.rungs
    ]
    click.echo(table(["branches", "newest", "kind", "parameters", "validation top-1"], rows))
    say(f"Report: {write_report(opened, out or run)}")

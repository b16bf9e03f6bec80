"""What several of the `leafid` commands take and print."""

import json
from collections.abc import Sequence
from typing import TYPE_CHECKING

import click

from leafid.cli.common import PATH
from leafid.messages import printable

if TYPE_CHECKING:
    from leafid.model.result import Result

model_option = click.option("--model", type=PATH, help="A .tflite file or a ladder.  [default: the starter model]")
threads_option = click.option("--threads", type=click.IntRange(1, 64), default=1, help="Threads for the network.")
min_score_option = click.option(
    "--min-score", type=click.FloatRange(0, 1), default=0.5, metavar="S", help="Name a leaf only when it is this sure."
)
all_option = click.option("--all", "every_leaf", is_flag=True, help="Name every leaf in view, not just the largest.")
source_option = click.option(
    "--source", help="A video, a folder, a camera's number, `picamera` or a URL.  [default: any camera]"
)
host_option = click.option("--host", default="127.0.0.1", help="The address to listen on; 0.0.0.0 lets others in.")
port_option = click.option("--port", type=click.IntRange(0, 65535), default=8000, help="The port to listen on.")


def print_result(field: str, where: str | int, result: "Result", as_json: bool) -> None:
    click.echo(json.dumps({field: where} | result.to_json()) if as_json else printable(f"{where}: {result}"))


def print_leaves(field: str, where: str | int, results: Sequence["Result"], as_json: bool) -> None:
    if as_json:
        click.echo(json.dumps({field: where, "leaves": [result.to_json() for result in results]}))
    else:
        click.echo(printable(f"{where}: {'; '.join(map(str, results)) or 'no leaf'}"))

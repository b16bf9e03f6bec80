"""What several of the `leafid` commands take and print."""

import json
from typing import TYPE_CHECKING

import click

from leafid.cli.common import PATH
from leafid.messages import printable

if TYPE_CHECKING:
    from leafid.model.identifier import Result

model_option = click.option("--model", type=PATH, help="A .tflite file or a ladder.  [default: the starter model]")
threads_option = click.option("--threads", type=click.IntRange(1, 64), default=1, help="Threads for the network.")
host_option = click.option("--host", default="127.0.0.1", help="The address to listen on; 0.0.0.0 lets others in.")
port_option = click.option("--port", type=click.IntRange(0, 65535), default=8000, help="The port to listen on.")


def print_result(field: str, where: str | int, result: "Result", as_json: bool) -> None:
    best = result.candidates[0]
    answer = f"{best.label} ({best.score:.0%})" if result.label else f"{result.verdict} (nearest: {best.label})"
    click.echo(json.dumps({field: where} | result.to_json()) if as_json else printable(f"{where}: {answer}"))

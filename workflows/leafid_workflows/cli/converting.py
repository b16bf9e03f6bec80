"""`convert`, which is also `trainer convert`."""

import json
import re
from dataclasses import asdict
from pathlib import Path

import click

import leafid_converters
from leafid.cli.common import HELP, PATH, json_option
from leafid.errors import LeafidError


def _size(text: str) -> tuple[int, int]:
    if not (found := re.fullmatch(r"\s*([0-9]{1,9})\s*[xX\u00d7]\s*([0-9]{1,9})\s*", text)):
        raise ValueError("give a width and a height, such as 640x480.")
    return int(found[1]), int(found[2])


@click.command(context_settings=HELP)
@click.argument("run_folder", metavar="RUN", type=PATH)
@click.option("--out", type=PATH, required=True, help="The folder for the ladder.")
@click.option("--int8", is_flag=True, help="Quantize: small and fast.  [default: float32]")
@click.option("--float16", is_flag=True, help="Half-size weights, for a phone's GPU.")
@click.option("--qat", is_flag=True, help="int8, with quantization-aware training for every rung.")
@click.option("--frame", type=_size, metavar="WxH", help="Also write frame.tflite, which takes whole frames.")
@json_option
def convert(
    run_folder: Path, out: Path, int8: bool, float16: bool, qat: bool, frame: tuple[int, int] | None, as_json: bool
) -> None:
    """Export every rung of RUN to TFLite, and check that each keeps its accuracy."""
    ladder = leafid_converters.convert(run_folder, out, int8=int8, float16=float16, qat=qat, frame=frame)
    click.echo(json.dumps(asdict(ladder), default=str) if as_json else ladder.table())
    if refusal := ladder.refusal():
        raise LeafidError(refusal)

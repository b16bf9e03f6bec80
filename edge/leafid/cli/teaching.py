"""`leafid capture` and `leafid teach`."""

from contextlib import closing, suppress
from pathlib import Path

import click

from leafid.cli.common import PATH
from leafid.cli.options import source_option
from leafid.messages import printable, say


@click.command()
@click.argument("species")
@click.option("--out", type=PATH, required=True, metavar="DATA", help="The folder of class folders.")
@source_option
def capture(species: str, out: Path, source: str | None) -> None:
    """Save photos of SPECIES, as its leaves are laid before the camera."""
    from leafid.cameras import is_recording, open_source
    from leafid.station import capturing

    with suppress(KeyboardInterrupt), closing(open_source(source)) as frames:
        photos = capturing.capture(species, out, frames)
        if not is_recording(source):
            say("Lay down a leaf, turn it once, then take it away for the next. Ctrl-C ends.")
        for photo in photos:
            click.echo(printable(str(photo)))


@click.command()
@click.argument("data", type=PATH)
@click.option("--model", type=PATH, help="The model to add to, or `starter`.  [default: none; only DATA's species]")
@click.option("--out", type=PATH, required=True, metavar="NEW.tflite", help="The file to write.")
@click.option("--only-new", is_flag=True, help="Keep the model's network, and forget its species.")
def teach(data: Path, model: Path | None, out: Path, only_new: bool) -> None:
    """Make a model that knows the species in DATA, here on the device."""
    from leafid.station.teaching import teach as teach_model

    teach_model(data, out, model, only_new=only_new)

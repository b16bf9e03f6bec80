"""Where the `trainer` and `convert` programs start."""

import click

from leafid.cli.common import HELP, run
from leafid_workflows.cli.converting import convert
from leafid_workflows.cli.examples import demo, reproduce
from leafid_workflows.cli.pretraining import pretrain
from leafid_workflows.cli.training import add, fit, grow, report


@click.group(context_settings=HELP, commands=[grow, add, report, convert, demo, fit, reproduce, pretrain])
def trainer() -> None:
    """Grow a network that names the leaves in your pictures.

    DATA is a folder of class folders, a picture list (.csv) or an ImageCLEF folder.
    """


def trainer_main() -> None:
    run(trainer)


def convert_main() -> None:
    run(convert)

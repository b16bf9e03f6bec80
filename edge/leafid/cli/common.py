"""What all commands share: a mistake becomes one line, and a signal ends the program cleanly."""

import io
import os
import re
import signal
import sys
import warnings
from pathlib import Path
from typing import NoReturn

import click

from leafid.errors import LeafidError
from leafid.messages import printable

PATH = click.Path(path_type=Path)
HELP = {"help_option_names": ["-h", "--help"], "show_default": True}
json_option = click.option("--json", "as_json", is_flag=True, help="Print JSON.")


def run(command: click.Command) -> NoReturn:
    """Run a command as the whole program."""
    # FFmpeg's and OpenCV's own messages repeat a stream's address, password and all.
    os.environ.update(OPENCV_FFMPEG_LOGLEVEL="-8", OPENCV_LOG_LEVEL="SILENT")
    # Our threads each take a picture; BLAS threads that spin beside them only slow them down.
    os.environ.setdefault("OPENBLAS_THREAD_TIMEOUT", "4")
    if not sys.warnoptions:
        warnings.simplefilter("ignore")
    if isinstance(sys.stdout, io.TextIOWrapper):
        # A redirected Windows console cannot encode every name.
        sys.stdout.reconfigure(errors="backslashreplace")
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        sys.exit(command.main(standalone_mode=False))
    except click.Abort:
        sys.exit(130)
    except click.ClickException as error:
        # click repeats a stray argument, which may be a stream's address with its password.
        message = re.sub(r"://\S+", "://...", error.format_message())
        usage = getattr(error, "ctx", None)
        hint = f" See `{usage.command_path} --help`." if usage else ""
        click.echo(message if message.startswith("Usage:") else f"Error: {' '.join(message.split())}{hint}", err=True)
        sys.exit(error.exit_code)
    except LeafidError as error:
        sys.exit(f"Error: {printable(str(error))}")
    except OSError as error:
        sys.exit(f"Error: {printable(f'{error.filename}: ') if error.filename else ''}{error.strerror or error}")

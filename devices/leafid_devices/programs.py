"""Runs the programs that reach a device."""

import shutil
import subprocess
from collections.abc import Sequence

from leafid.errors import LeafidError


def call(command: Sequence[str], package: str, given: bytes = b"") -> subprocess.CompletedProcess[bytes]:
    """Run a program to its end. `package` is what to install where it is missing."""
    if not (program := shutil.which(command[0])):
        raise LeafidError(f"{command[0]} is not installed: install {package}")
    return subprocess.run([program, *command[1:]], input=given, capture_output=True)


def complaint(finished: subprocess.CompletedProcess[bytes]) -> str:
    """The last thing that a failed program said."""
    lines = (finished.stderr.strip() or finished.stdout.strip()).decode(errors="replace").splitlines()
    return lines[-1].removeprefix("Error: ") if lines else f"exit status {finished.returncode}"

"""`leafid bench --on ssh://[USER@]HOST[:PORT][/PATH/TO/leafid]`."""

import io
import json
import re
import shlex
import tarfile
from collections.abc import Sequence
from pathlib import Path

from leafid.bench.records import Measurement
from leafid.errors import LeafidError
from leafid.model.ladder import rung_file
from leafid_devices.programs import call, complaint

_ADDRESS = re.compile(r"(?P<login>(\w[\w.-]*@)?(\w[\w.-]*|\[[0-9a-fA-F:]+\])(:[0-9]+)?)(?P<program>/.*)?")
_SSH_FAILED, _NOT_FOUND = 255, 127
# A command over ssh reads no profile, so the folder where the install script links leafid is named here.
_SCRIPT = """
PATH="$PATH:$HOME/.local/bin"
folder=$(mktemp -d) || exit
trap 'rm -rf "$folder"' EXIT
tar -xmf - -C "$folder" && "$0" bench "$folder" --json --threads "$1"
"""


def measure(address: str, rungs: Sequence[Path], threads: int) -> Measurement:
    """Copy the rungs, time them there, and remove them, all in one connection that the user's ssh set-up governs."""
    if not (match := _ADDRESS.fullmatch(address)):
        raise LeafidError(
            "an ssh target is ssh://[USER@]HOST[:PORT], without a password: ssh asks for one, or uses your key"
        )
    bundle = io.BytesIO()
    with tarfile.open(fileobj=bundle, mode="w") as archive:
        for number, path in enumerate(rungs, 1):
            member = tarfile.TarInfo(rung_file(number))
            member.size = path.stat().st_size
            archive.addfile(member, io.BytesIO(path.read_bytes()))
    login, program = match["login"], (match["program"] or "").rstrip("/") or "leafid"
    remote = shlex.join(["sh", "-c", _SCRIPT, program, str(threads)])
    finished = call(
        ["ssh", "-T", "-o", "ConnectTimeout=15", f"ssh://{login}", remote], "OpenSSH's client", bundle.getvalue()
    )
    if finished.returncode == _SSH_FAILED:
        raise LeafidError(f"cannot log in to {login} ({complaint(finished)}): check that `ssh ssh://{login}` works")
    if finished.returncode == _NOT_FOUND:
        raise LeafidError(f"{login} has no {program}: install it there, or name it, as in ssh://{login}/PATH/TO/leafid")
    if finished.returncode:
        raise LeafidError(f"the benchmark failed on {login}: {complaint(finished)}")
    # A login script may print before the report does.
    measured: Measurement = json.loads(finished.stdout.splitlines()[-1])
    return measured

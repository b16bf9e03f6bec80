import getpass
import os
import shutil
import socket
import subprocess
from contextlib import suppress

import pytest

from tests.helpers import assert_one_line_error, call, command_line, json_lines, wait_until


@pytest.fixture(scope="module")
def sshd(tmp_path_factory):
    """A real server on loopback, and an environment in which `ssh` knows it as pi."""
    if not (server := shutil.which("sshd", path=f"{os.environ['PATH']}:/usr/sbin")):
        pytest.skip("OpenSSH's server is not installed")
    folder = tmp_path_factory.mktemp("ssh")
    for key in ("host", "user"):
        subprocess.run(["ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", folder / key], check=True)
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    (folder / "tmp").mkdir()
    (folder / "known").write_text(f"[127.0.0.1]:{port} {(folder / 'host.pub').read_text()}")
    (folder / "server").write_text(
        f"ListenAddress 127.0.0.1:{port}\nHostKey {folder}/host\nAuthorizedKeysFile {folder}/user.pub\nPidFile none\n"
        f"StrictModes no\nUsePAM yes\nPasswordAuthentication no\nKbdInteractiveAuthentication no\n"
        f"SetEnv TMPDIR={folder}/tmp\n"
    )
    (folder / "client").write_text(
        f"Host pi\nHostName 127.0.0.1\nPort {port}\nIdentityFile {folder}/user\n"
        f"UserKnownHostsFile {folder}/known\nBatchMode yes\n"
    )
    (folder / "ssh").write_text(f'#!/bin/sh\nexec {shutil.which("ssh")} -F {folder}/client "$@"\n')
    (folder / "ssh").chmod(0o755)

    def listening():
        with suppress(ConnectionError), socket.create_connection(("127.0.0.1", port)):
            return True

    with subprocess.Popen([server, "-D", "-f", folder / "server"]) as process:
        try:
            wait_until(listening, 10)
            yield folder, os.environ | {"PATH": f"{folder}:{os.environ['PATH']}"}
        finally:
            process.terminate()


def test_a_ladder_is_measured_over_ssh_and_nothing_is_left(sshd, ladder, leaves, tmp_path):
    folder, environment = sshd
    target = f"ssh://{getpass.getuser()}@pi{command_line('leafid')[0]}"
    (report,) = json_lines(
        call("leafid", "bench", ladder, "--data", leaves, "--on", target, "--json", "--out", tmp_path, env=environment)
    )
    assert {"name", "temperature_c", "throttling"} <= set(report["device"])
    assert [(rung["branches"], rung["p50_ms"] > 0, rung["top5"] > 0.9) for rung in report["rungs"]] == [
        (n, True, True) for n in (1, 2, 3)
    ]
    assert not list((folder / "tmp").iterdir())


@pytest.mark.parametrize(
    ("target", "cause"),
    [
        ("ssh://pi/no such/leafid; echo", "has no /no such/leafid; echo"),
        ("ssh://nobody-at-all@pi", "cannot log in"),
        ("ssh://me:hunter2@pi", "without a password"),
        ("ssh://-V", "an ssh target is"),
    ],
)
def test_failures_give_one_line(sshd, ladder, target, cause):
    finished = call("leafid", "bench", ladder, "--on", target, env=sshd[1])
    assert_one_line_error(finished, cause)
    assert "hunter2" not in finished.stderr

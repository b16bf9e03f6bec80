"""The scripts' decisions, with stand-ins for the programs that they call."""

import os
import subprocess

from tests.helpers import ROOT, assert_one_line_error, call, jpeg, new_leaf


def run_script(name, folder, **programs):
    for program, body in programs.items():
        (folder / program).write_text(f'#!/bin/sh\necho "{program} $*" >> {folder}/calls\n{body}\n')
        (folder / program).chmod(0o755)
    environment = {"PATH": f"{folder}:/usr/bin:/bin", "HOME": str(folder)}
    finished = subprocess.run(["sh", ROOT / "devices" / name], env=environment, capture_output=True, text=True)
    return finished, (folder / "calls").read_text().splitlines()


def test_a_32_bit_system_on_a_64_bit_kernel_is_refused_before_anything_is_changed(tmp_path):
    finished, calls = run_script("install-pi.sh", tmp_path, uname="echo aarch64", getconf="echo 32", sudo="")
    assert (finished.returncode, "32-bit system" in finished.stderr, calls) == (1, True, ["getconf LONG_BIT"])


def test_termux_is_upgraded_first_and_goes_on_without_heic(tmp_path):
    finished, calls = run_script("install-termux.sh", tmp_path, pkg="", pip='[ "$2" != pillow-heif ]')
    assert (finished.returncode, calls[0], "--no-deps" in calls[-1]) == (0, "pkg upgrade -y", True)
    assert "HEIC" in finished.stderr


def test_without_pillow_heif_only_heic_is_refused(tmp_path):
    (tmp_path / "sitecustomize.py").write_text("import sys; sys.modules['pillow_heif'] = None")
    (tmp_path / "a.heic").write_bytes(b"\0\0\0\x18ftypheic" + bytes(99))
    (tmp_path / "b.jpg").write_bytes(jpeg(new_leaf(0)))
    pictures = tmp_path / "a.heic", tmp_path / "b.jpg"
    finished = call("leafid", "identify", *pictures, env=os.environ | {"PYTHONPATH": str(tmp_path)})
    assert_one_line_error(finished, "needs pillow-heif")
    assert "b.jpg" in finished.stdout

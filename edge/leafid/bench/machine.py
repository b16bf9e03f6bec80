"""What this device is, and how it fares. Run as a module, it prints one model's memory."""

import os
import platform
import re
import shutil
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

from leafid.bench.records import Device
from leafid.bench.synthetic import draw_leaf
from leafid.model.identifier import Identifier
from leafid.model.runtime import runtime_name

# The low bits of `vcgencmd get_throttled`; each stands again 16 bits up as "since boot".
_THROTTLING = ("under-voltage", "frequency capped", "throttled", "soft temperature limit")


def _system_file(path: str) -> str:
    # Android forbids most of these files, and other systems lack them.
    with suppress(OSError):
        return Path(path).read_text().strip("\0\n ")
    return ""


def throttling(report: str) -> list[str] | None:
    """What a Raspberry Pi's `throttled=0x50005` means; None for any other text."""
    if not (match := re.search(r"throttled=(0x[0-9a-f]+)", report)):
        return None
    flags = int(match[1], 16)
    now = [name for bit, name in enumerate(_THROTTLING) if flags >> bit & 1]
    return now + [f"{name} earlier" for bit, name in enumerate(_THROTTLING, 16) if flags >> bit & 1 and name not in now]


def describe_device() -> Device:
    """The board, and its temperature and throttling where it reports them."""
    processor = re.search(r"model name\s*: (.+)", _system_file("/proc/cpuinfo"))
    millidegrees = _system_file("/sys/class/thermal/thermal_zone0/temp")
    vcgencmd = shutil.which("vcgencmd")
    report = subprocess.run([vcgencmd, "get_throttled"], capture_output=True, text=True).stdout if vcgencmd else ""
    return {
        "name": _system_file("/proc/device-tree/model") or (processor and processor[1]) or platform.machine(),
        "system": f"{platform.system()} {platform.machine()}",
        "cores": os.cpu_count(),
        "runtime": runtime_name(),
        "temperature_c": int(millidegrees) / 1000 if millidegrees else None,
        "throttling": throttling(report),
    }


def memory_mb(model: Path, threads: int) -> float | None:
    """The peak memory of a fresh process that loads the model and identifies a frame. Linux and Android only."""
    command = [sys.executable, "-P", "-m", __name__, str(model), str(threads)]
    peak = re.search(r"VmHWM:\s*(\d+) kB", subprocess.run(command, capture_output=True, text=True).stdout)
    return round(int(peak[1]) * 1024 / 1e6, 1) if peak else None


if __name__ == "__main__":
    Identifier(sys.argv[1], int(sys.argv[2])).identify(draw_leaf(0, 0))
    print(_system_file("/proc/self/status"))

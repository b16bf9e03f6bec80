"""`leafid bench --on adb://SERIAL`: times the networks alone with TFLite's own `benchmark_model`."""

import os
import re
import shlex
import tempfile
import uuid
from collections.abc import Sequence
from contextlib import suppress
from functools import cache
from pathlib import Path

from leafid.bench.records import Device, Measurement, Times
from leafid.errors import LeafidError
from leafid.model.file import read_model
from leafid_devices.programs import call, complaint

BINARY_VARIABLE = "LEAFID_BENCHMARK_MODEL"
_ON_DEVICE = "/data/local/tmp/benchmark_model"
_RUNS = 200
_NUMBER = r"([0-9.]+(?:e[+-]?[0-9]+)?)"
_THERMAL_STATUS = (None, "light", "moderate", "severe", "critical", "emergency", "shutdown")


def read_times(output: str) -> Times:
    """A rung's fields from what either generation of the tool prints."""

    def last(pattern: str, scale: float = 1) -> float | None:
        found = re.findall(pattern.replace("#", _NUMBER), output)
        return round(float(found[-1]) * scale, 4) if found else None

    mean = last(r"Inference timings in us:.*Inference \(avg\): #", 1e-3) or last(r"Inference \(avg\):\s+# ms")
    if mean is None:
        raise LeafidError("benchmark_model printed no times: use the official build for the phone's processor")
    # The warm-up's statistics come first, and older builds print no percentiles.
    return {
        "p50_ms": None,
        "p95_ms": None,
        "network_mean_ms": mean,
        "network_p50_ms": last(r"count=.* median=#", 1e-3),
        "network_p95_ms": last(r"count=.* p95=#", 1e-3),
        "memory_mb": last(r"(?:overall=|Overall footprint:\s+)#"),
    }


def _in_turn(graphs: Sequence[Times]) -> Times:
    """The times of graphs that run one after another. Percentiles do not add up."""
    if len(graphs) == 1:
        return graphs[0]
    return {
        **graphs[-1],
        "network_mean_ms": round(sum(each["network_mean_ms"] for each in graphs), 4),
        "network_p50_ms": None,
        "network_p95_ms": None,
    }


def measure(serial: str, rungs: Sequence[Path], threads: int) -> Measurement:
    """An empty serial means the one phone that is plugged in."""

    def adb(*arguments: str, with_log: bool = False) -> str:
        finished = call(["adb", *(["-s", serial] if serial else []), *arguments], "Android's platform tools")
        if finished.returncode:
            raise LeafidError(f"adb {arguments[0]} failed: {complaint(finished)}")
        # Standard error has benchmark_model's log, but also what adb says when it starts its server.
        return (finished.stdout + finished.stderr * with_log).decode(errors="replace")

    def shell(*words: str) -> str:
        return adb("shell", shlex.join(words))

    # Older releases of adb say that on standard output, in lines that start with a star.
    name = " ".join(line.strip() for line in shell("getprop", "ro.product.model").splitlines() if line[:1] != "*")
    folder = f"/data/local/tmp/leafid-{uuid.uuid4().hex[:8]}"
    supplied = os.environ.get(BINARY_VARIABLE)
    if not supplied and "yes" not in shell("sh", "-c", f"if test -f {_ON_DEVICE}; then echo yes; fi"):
        raise LeafidError(
            f"the phone has no {_ON_DEVICE}: push TFLite's benchmark_model there, or set {BINARY_VARIABLE} to it"
        )
    binary, times = f"{folder}/benchmark_model" if supplied else _ON_DEVICE, []

    @cache
    def time_graph(graph: bytes) -> Times:
        with tempfile.TemporaryDirectory() as local:
            (path := Path(local, "rung.tflite")).write_bytes(graph)
            adb("push", str(path), f"{folder}/{path.name}")
        options = f"--graph={folder}/{path.name}", f"--num_threads={threads}", f"--num_runs={_RUNS}"
        return read_times(adb("shell", shlex.join((binary, *options)), with_log=True))

    shell("mkdir", folder)
    try:
        if supplied:
            adb("push", str(Path(supplied).resolve()), binary)
        shell("chmod", "+x", binary)
        for model in map(read_model, rungs):
            times.append(_in_turn([time_graph(model.graph_of(stage)) for stage in model.settings.all_stages]))
    finally:
        with suppress(LeafidError):
            shell("rm", "-r", folder)
    health = shell("sh", "-c", "dumpsys battery; dumpsys thermalservice; true")
    tenths, status = (re.search(rf"{field}: ([0-9]+)", health) for field in (r"\btemperature", "Thermal Status"))
    device: Device = {
        "name": name,
        "system": "Android",
        "runtime": "benchmark_model",
        "temperature_c": int(tenths[1]) / 10 if tenths else None,
        "throttling": [f"{level} throttling" for level in [_THERMAL_STATUS[int(status[1])]] if level]
        if status
        else None,
    }
    return {"device": device, "timed": "the network alone, by benchmark_model, one rung after another", "rungs": times}

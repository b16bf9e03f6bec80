import os

import pytest

from leafid import LeafidError
from leafid_devices.adb import read_times
from tests.helpers import assert_one_line_error, call

OLD = "INFO: Inference timings in us: Init: 900, First inference: 4100, Warmup (avg): 3.1e+06, Inference (avg): 2.5e+03"
NEW = """INFO: count=10 first=9000 curr=1 min=1 max=9000 avg=8000 std=1 p5=1 median=8000 p95=9000
INFO: count=200 first=2600 curr=1 min=1 max=2900 avg=2500 std=1 p5=1 median=2400 p95=2800
INFO: [tool.h:86] Warmup (avg):         8.00 ms (10 runs)
INFO: [tool.h:88] Inference (avg):      2.50 ms (200 runs)
INFO: [tool.h:116] Overall footprint:    11.5 MB"""
# Its phone is a folder. It runs what a phone's shell would, with Android's own programs as functions.
FAKE_ADB = """#!/bin/bash
[ "$1 $2" = "-s PHONE1" ] || { echo "adb: device '$2' not found" >&2; exit 1; }
getprop() { echo "* daemon not running; starting now" >&2; echo "* daemon started successfully"; echo "Pixel 0"; }
dumpsys() { echo "  temperature: 312"; echo "Thermal Status: 2"; }
sh() { eval "$2"; }
case $3 in
    push) cp "$4" "${5//\\/data\\/local\\/tmp/$PHONE}" ;;
    shell) eval "${4//\\/data\\/local\\/tmp/$PHONE}" ;;
esac
"""


@pytest.mark.parametrize(("output", "expected"), [(OLD, (2.5, None, None, None)), (NEW, (2.5, 2.4, 2.8, 11.5))])
def test_both_output_formats_are_read(output, expected):
    times = read_times(output)
    assert (
        tuple(times[field] for field in ("network_mean_ms", "network_p50_ms", "network_p95_ms", "memory_mb"))
        == expected
    )
    assert times["p50_ms"] is None


def test_other_output_is_an_error():
    with pytest.raises(LeafidError, match="no times"):
        read_times("not executable: 64-bit ELF file")


def test_a_phone_is_driven_and_left_clean(ladder, tmp_path):
    phone, binary = tmp_path / "phone", tmp_path / "benchmark model"
    phone.mkdir()
    binary.write_text(f'#!/bin/sh\ntest -s "${{1#--graph=}}" && echo "{OLD}" >&2\n')
    (tmp_path / "adb").write_text(FAKE_ADB)
    (tmp_path / "adb").chmod(0o755)

    def bench(target, **variables):
        environment = os.environ | {"PATH": f"{tmp_path}:{os.environ['PATH']}", "PHONE": str(phone)} | variables
        return call("leafid", "bench", ladder, "--on", target, "--out", tmp_path, env=environment)

    assert_one_line_error(bench("adb://OTHER"), "not found")
    assert_one_line_error(bench("adb://PHONE1"), "push TFLite's benchmark_model")
    table = bench("adb://PHONE1", LEAFID_BENCHMARK_MODEL=str(binary)).stdout
    assert (table.count("2.500"), "daemon" in table) == (3, False)
    assert all(fact in table for fact in ("Pixel 0", "network alone", "31 °C", "moderate throttling"))
    assert "network alone" in (tmp_path / "bench-adb-PHONE1.svg").read_text()
    assert not list(phone.iterdir())

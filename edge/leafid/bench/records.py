"""The JSON of `leafid bench`. docs/devices.md explains its fields."""

from typing import NotRequired, TypedDict


class Device(TypedDict):
    name: str
    system: str
    runtime: str
    cores: NotRequired[int | None]
    temperature_c: float | None
    throttling: list[str] | None


class Times(TypedDict):
    """What a device measures of one model. Over adb, only the network is timed."""

    mean_ms: NotRequired[float]
    p50_ms: float | None
    p95_ms: float | None
    network_mean_ms: NotRequired[float]
    network_p50_ms: float | None
    network_p95_ms: float | None
    memory_mb: float | None


class Measurement(TypedDict):
    """What a target of `--on` gives."""

    device: Device
    timed: str
    rungs: list[Times]


class RungFacts(TypedDict):
    branches: int
    file: str
    recommended: bool
    """Whether it is the last that `model.tflite` may go up to."""
    checksum: NotRequired[int]
    """Of its main graph."""
    size_kb: int
    multiply_adds: int
    top1: float
    top5: NotRequired[float]


class RungReport(RungFacts, Times):
    pass


class Exit(TypedDict):
    branches: int
    share: float
    mean_ms: float
    """Of a frame that leaves here, with the stages before."""


class EarlyExit(TypedDict):
    file: NotRequired[str]
    top1: float
    mean_ms: float
    exits: list[Exit]


class Report(TypedDict):
    device: Device
    timed: str
    threads: int
    accuracy_on: str
    rungs: list[RungReport]
    early_exit: NotRequired[EarlyExit | None]
    fast: NotRequired[list[EarlyExit]]


def mean_ms(times: Times) -> float:
    """The mean time of a frame, or the nearest thing that the device gave."""
    return times.get("mean_ms") or times["p50_ms"] or times["network_mean_ms"]

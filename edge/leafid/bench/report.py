"""A benchmark's report as a table, a plot and a file."""

import json
import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from leafid.bench.plot import Series, plot_svg
from leafid.bench.records import Report, RungFacts, mean_ms
from leafid.errors import LeafidError
from leafid.files import write_atomically
from leafid.messages import percent, printable, table
from leafid.model.ladder import RECOMMENDED_FILE

_WIDEST_LINEAR_RANGE = 8
_COLUMNS = {
    "mean ms": "mean_ms",
    "p50 ms": "p50_ms",
    "p95 ms": "p95_ms",
    "network p50": "network_p50_ms",
    "network p95": "network_p95_ms",
    "network mean": "network_mean_ms",
}


def read_report(path: Path) -> Report:
    """A report that `leafid bench` or the web page saved."""
    try:
        report: Report = json.loads(path.read_bytes())
        report_table(report)
        report_plot([report])
    except (ValueError, KeyError, TypeError, AttributeError, IndexError) as error:
        raise LeafidError(f"{path} is not a result of `leafid bench`: give its JSON file") from error
    return report


def check_same_models(path: Path, report: Report, ours: Sequence[RungFacts]) -> None:
    """Refuse another model's times, which would pass for another device's."""

    def same(theirs: RungFacts, rung: RungFacts) -> bool:
        mark = "checksum" if "checksum" in theirs else "size_kb"
        return (theirs["branches"], theirs.get(mark)) == (rung["branches"], rung.get(mark))

    if not any(same(theirs, rung) for theirs in report["rungs"] for rung in ours):
        raise LeafidError(f"{path} has the times of another model: time this one on that device, or leave the file out")


def report_table(*reports: Report) -> str:
    """One table for the rungs of all reports, and below it what was measured where."""

    def figure(record: Mapping[str, Any], field: str, digits: int) -> str:
        return "-" if record.get(field) is None else f"{record[field]:.{digits}f}"

    columns = {
        title: field
        for title, field in _COLUMNS.items()
        if any(rung.get(field) for report in reports for rung in report["rungs"])
    }
    rows = [
        [
            *([report["device"]["name"]] if len(reports) > 1 else []),
            f"{'*' if rung.get('recommended') else ''}{rung['branches']}",
            *(figure(rung, field, 3) for field in columns.values()),
            percent(rung["top1"]),
            rung["size_kb"],
            figure(rung, "memory_mb", 0),
        ]
        for report in reports
        for rung in report["rungs"]
    ]
    header = [*(["device"] if len(reports) > 1 else []), "branches", *columns, "top-1", "kB", "memory MB"]
    return "\n".join([table(header, rows), "", f"* as far as {RECOMMENDED_FILE} goes", *map(_caption, reports)])


def _caption(report: Report) -> str:
    device = report["device"]
    facts = [report["timed"], f"{report['threads']} thread(s)", f"accuracy on {report['accuracy_on']}"]
    if device.get("temperature_c") is not None:
        facts.append(f"{device['temperature_c']:.0f} °C")
    if (throttling := device.get("throttling")) is not None:
        facts.append(", ".join(throttling) or "no throttling")
    lines = [f"{device['name']}: {'; '.join(facts)}"]
    for early in filter(None, [report.get("early_exit"), *report.get("fast", [])]):
        shares = ", ".join(f"{each['share']:.0%} at rung {each['branches']}" for each in early["exits"])
        figures = f"{percent(early['top1'])} in {early['mean_ms']:.3f} ms on average"
        lines.append(f"  {early.get('file', RECOMMENDED_FILE)}: {figures}; frames leave {shares}")
    return "\n".join(map(printable, lines))


def report_plot(reports: Sequence[Report]) -> str:
    """The time-against-accuracy plot, as SVG."""
    series = []
    for report in reports:
        name = report["device"]["name"] + ("" if report["rungs"][0]["p50_ms"] else " (network alone)")
        points = [(mean_ms(rung), 100 * rung["top1"], str(rung["branches"])) for rung in report["rungs"]]
        if early := report.get("early_exit"):
            shares = ", ".join(f"{each['share']:.0%} at {each['branches']}" for each in early["exits"])
            point = (early["mean_ms"], 100 * early["top1"], "")
            series.append(Series(name, points))
            series.append(Series(f"Ringed: {RECOMMENDED_FILE} on {name}, with early exit: {shares}", [point], ""))
        else:
            default = next((str(rung["branches"]) for rung in report["rungs"] if rung.get("recommended")), None)
            series.append(Series(name + f" (ringed: {RECOMMENDED_FILE})" * bool(default), points, default))
        if fast := report.get("fast"):
            points = [(each["mean_ms"], 100 * each["top1"], Path(each["file"]).stem) for each in fast]
            series.append(Series(f"fast-N.tflite on {name}", points))
    times = [ms for line in series for ms, _, _ in line.points]
    scored_on = ", ".join(sorted({report["accuracy_on"] for report in reports}))
    return plot_svg(
        series,
        f"Time against accuracy on {scored_on}",
        "mean ms a frame (points: branches)",
        "top-1, %",
        log_x=max(times) > _WIDEST_LINEAR_RANGE * min(times),
    )


def save_report(report: Report, others: Sequence[Report], folder: Path, target: str | None) -> tuple[Path, Path]:
    """Write the JSON and the plot, named after the target so that one device's results do not replace another's."""
    name = "-".join(["bench", *re.findall(r"\w+", target or "")])
    record, plot = folder / f"{name}.json", folder / f"{name}.svg"
    folder.mkdir(parents=True, exist_ok=True)
    write_atomically(record, json.dumps(report, indent=2).encode())
    write_atomically(plot, report_plot([report, *others]).encode())
    return record, plot

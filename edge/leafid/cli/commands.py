"""The `leafid` command. Each command imports its own library, so that the others start quickly."""

import json
import sys
from contextlib import ExitStack, closing, suppress
from dataclasses import asdict
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING

import click

from leafid.cli.common import HELP, PATH, json_option, run
from leafid.errors import LeafidError, PictureError
from leafid.messages import percent, printable, say

if TYPE_CHECKING:
    from leafid.model.identifier import Result

model_option = click.option("--model", type=PATH, help="A .tflite file or a ladder.  [default: the starter model]")
threads_option = click.option("--threads", type=click.IntRange(1, 64), default=1, help="Threads for the network.")
host_option = click.option("--host", default="127.0.0.1", help="The address to listen on; 0.0.0.0 lets others in.")
port_option = click.option("--port", type=click.IntRange(0, 65535), default=8000, help="The port to listen on.")


@click.group(context_settings=HELP)
@click.version_option(package_name="leafid")
def leafid() -> None:
    """Name plant leaves in pictures and live video."""


def _print_result(field: str, where: str | int, result: "Result", as_json: bool) -> None:
    best = result.candidates[0]
    answer = f"{best.label} ({best.score:.0%})" if result.label else f"{result.verdict} (nearest: {best.label})"
    click.echo(json.dumps({field: where} | result.to_json()) if as_json else printable(f"{where}: {answer}"))


@leafid.command()
@click.argument("paths", nargs=-1, required=True, type=PATH)
@model_option
@json_option
def identify(paths: tuple[Path, ...], model: Path | None, as_json: bool) -> None:
    """Name the leaf in each picture. Folders are searched."""
    from leafid.bench.evaluation import identify_files
    from leafid.inputs.folders import find_pictures
    from leafid.model.ladder import model_path

    files = [file for path in paths for file in (find_pictures(path) if path.is_dir() else [path])]
    if not files:
        raise LeafidError(f"{paths[0]} holds no pictures: give picture files, or a folder of them")
    failed = False
    for file, outcome in zip(files, identify_files(model_path(model), files), strict=True):
        if isinstance(outcome, PictureError):
            say(f"Skipped {outcome}")
            failed = True
        else:
            _print_result("path", str(file), outcome, as_json)
    sys.exit(int(failed))


@leafid.command("eval")
@click.argument("data", type=PATH)
@model_option
@json_option
def evaluate(data: Path, model: Path | None, as_json: bool) -> None:
    """Score a model on the test rows of DATA, or on all rows where DATA names no split."""
    from leafid.bench import evaluation
    from leafid.inputs.collection import read_collection
    from leafid.model.ladder import model_path

    rows, copies = evaluation.independent_test_rows(read_collection(data))
    (figures,) = evaluation.evaluate([model_path(model)], rows)
    figures["copies_of_training"] = copies
    click.echo(json.dumps(figures) if as_json else evaluation.figures_table(figures))
    sys.exit(int(figures["unreadable"] > 0))


@leafid.command()
@click.option("--source", help="A video, a folder, a camera's number, `picamera` or a URL.  [default: any camera]")
@model_option
@json_option
@click.option("--budget-ms", type=click.FloatRange(0, min_open=True), help="Take the best rung that fits this time.")
@click.option("--preview", is_flag=True, help="Serve the live picture as a web page.")
@host_option
@port_option
@threads_option
@click.option("--frames", "most_frames", type=click.IntRange(1), help="Stop after this many frames.")
def camera(
    source: str | None,
    model: Path | None,
    as_json: bool,
    budget_ms: float | None,
    preview: bool,
    host: str,
    port: int,
    threads: int,
    most_frames: int | None,
) -> None:
    """Name leaves live. Prints each change of answer, or with --json every frame."""
    from leafid.bench.timing import best_within
    from leafid.cameras import is_recording, open_source
    from leafid.model.identifier import Identifier
    from leafid.model.ladder import ladder_of
    from leafid.model.steady import SteadyIdentifier

    # Ctrl-C and a reader that has gone are how a live camera ordinarily ends.
    with suppress(KeyboardInterrupt, BrokenPipeError), ExitStack() as stack:
        if budget_ms is None:
            identifier = Identifier(model, threads)
        else:
            identifier, ms = best_within(ladder_of(model), budget_ms, threads)
            say(f"Using {identifier.settings.branches} branch(es): {ms:.2f} ms a frame on this device")
        page = None
        if preview:
            from leafid.web.preview import Preview

            page = stack.enter_context(Preview(host, port))
            say(f"Preview at {page.url}")
        steady, last_answer = SteadyIdentifier(identifier, live=not is_recording(source) and not budget_ms), None
        for number, frame in enumerate(islice(stack.enter_context(closing(open_source(source))), most_frames)):
            result = steady.identify(frame)
            if page:
                page.show(frame, result)
            if as_json or (result.label, result.verdict) != last_answer:
                _print_result("frame", number, result, as_json)
            last_answer = result.label, result.verdict


@leafid.command()
@click.argument("ladder", type=PATH)
@click.option("--data", type=PATH, help="Score on these test rows.  [default: each rung's validation accuracy]")
@click.option("--on", "target", help="Measure on another device: ssh://[USER@]HOST[:PORT] or adb://SERIAL.")
@click.option("--with", "others", type=PATH, multiple=True, help="Add another device's JSON to the table and plot.")
@click.option("--out", type=PATH, help="The folder for the JSON and the plot.  [default: the ladder's]")
@threads_option
@json_option
def bench(
    ladder: Path,
    data: Path | None,
    target: str | None,
    others: tuple[Path, ...],
    out: Path | None,
    threads: int,
    as_json: bool,
) -> None:
    """Show time against accuracy for each rung of LADDER."""
    from leafid.bench import measure
    from leafid.bench import report as benchmark

    earlier = [benchmark.read_report(path) for path in others]
    report = measure.bench(ladder, data, threads, target)
    click.echo(json.dumps(report) if as_json else benchmark.report_table(report, *earlier))
    record, plot = benchmark.save_report(report, earlier, out or (ladder if ladder.is_dir() else ladder.parent), target)
    say(f"Results: {record}")
    say(f"Plot: {plot}")


@leafid.command()
@click.argument("model", type=PATH, required=False)
@json_option
def info(model: Path | None, as_json: bool) -> None:
    """Describe a model; without one, the starter model."""
    from leafid.model.file import read_model
    from leafid.model.ladder import model_path

    path = model_path(model)
    file = read_model(path)
    settings, size = file.settings, path.stat().st_size
    if as_json:
        extra = {"format_version": settings.format_version, "size_bytes": size, "locates": bool(file.locator)}
        click.echo(json.dumps(extra | asdict(settings)))
        return
    facts = {
        "Format version": settings.format_version,
        "Network": f"{settings.architecture}, {settings.branches} branch(es), {settings.precision}",
        "Input": f"{settings.input_side} x {settings.input_side} RGB, {'the leaf' if file.locator else 'uncropped'}",
        "Size": f"{size / 1000:.0f} kB, {settings.parameters:,} parameters, {settings.multiply_adds:,} multiply-adds",
        "Accuracy": f"{percent(settings.validation_top1)} on {settings.validation_pictures} validation pictures",
    }
    for number, stage in enumerate(settings.stages, 1):
        rung = f"rung {stage.branches}" + (f", the teacher {printable(stage.teacher)}" if stage.teacher else "")
        facts[f"Stage {number}"] = f"{rung}; answers {percent(stage.validation_share)} of those pictures"
    facts["Species"] = len(settings.species)
    click.echo("\n".join(f"{name + ':':16}{value}" for name, value in facts.items()))
    click.echo("\n".join(f"  {printable(name)}" for name in settings.species))


@leafid.command()
@model_option
@click.option("--out", type=PATH, help="Export the page to this folder instead of serving it.")
@host_option
@port_option
def web(model: Path | None, out: Path | None, host: str, port: int) -> None:
    """Serve or export an offline page that names leaves with a phone's camera."""
    from leafid.web.app import app_files, export_app
    from leafid.web.serving import Site

    files = app_files(model)
    if out:
        export_app(files, out)
        say(f"Exported to {out}: put the folder on any HTTPS host")
        return
    with suppress(KeyboardInterrupt), Site(host, port, files.get) as site:
        say(f"Serving at {site.url} (for a phone on USB: adb reverse tcp:{site.port} tcp:{site.port})")
        site.wait()


def main() -> None:
    run(leafid)

"""The `leafid` command. Each command imports its own library, so that the others start quickly."""

import json
import sys
from dataclasses import asdict
from pathlib import Path

import click

from leafid.cli.common import HELP, PATH, json_option, run
from leafid.cli.live import camera, web
from leafid.cli.options import model_option, print_result, threads_option
from leafid.errors import LeafidError, PictureError
from leafid.messages import percent, printable, say


@click.group(context_settings=HELP, commands=[camera, web])
@click.version_option(package_name="leafid")
def leafid() -> None:
    """Name plant leaves in pictures and live video."""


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
            print_result("path", str(file), outcome, as_json)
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


def main() -> None:
    run(leafid)

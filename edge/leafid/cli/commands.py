"""The `leafid` command. Each command imports its own library, so that the others start quickly."""

import json
import sys
from dataclasses import asdict
from pathlib import Path

import click

from leafid.cli.common import HELP, PATH, json_option, run
from leafid.cli.identify import identify
from leafid.cli.live import camera, web
from leafid.cli.options import min_score_option, model_option, threads_option
from leafid.cli.teaching import capture, teach
from leafid.messages import listed, percent, printable, say


@click.group(context_settings=HELP, commands=[camera, capture, identify, teach, web])
@click.version_option(package_name="leafid")
def leafid() -> None:
    """Name plant leaves in pictures and live video."""


@leafid.command("eval")
@click.argument("data", type=PATH)
@model_option
@min_score_option
@click.option("--page", type=PATH, metavar="FILE", help="Also write all figures, with a plot, as an HTML page.")
@json_option
def evaluate(data: Path, model: Path | None, min_score: float, page: Path | None, as_json: bool) -> None:
    """Score a model on the test rows of DATA, or on all rows where DATA names no split."""
    from leafid.bench import evaluation, scorecard
    from leafid.files import write_atomically
    from leafid.inputs.collection import read_collection
    from leafid.model.ladder import model_path

    if page and page.suffix.lower() not in (".html", ".htm"):
        raise click.UsageError("--page takes a file name that ends in .html.")
    rows, copies = evaluation.independent_test_rows(read_collection(data))
    (figures,) = evaluation.evaluate([model_path(model)], rows, min_score)
    figures["copies_of_training"] = copies
    click.echo(json.dumps(figures) if as_json else scorecard.figures_table(figures))
    if page:
        page.parent.mkdir(parents=True, exist_ok=True)
        title = f"{model_path(model).name} on {data.resolve().name}"
        write_atomically(page, scorecard.figures_page(figures, title).encode())
        say(f"Page: {page}")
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
    from leafid.model.ladder import ladder_paths

    earlier = [benchmark.read_report(path) for path in others]
    for path, other in zip(others, earlier, strict=True):
        benchmark.check_same_models(path, other, list(map(measure.describe_rung, ladder_paths(ladder))))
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
        extra = {"size_bytes": size, "locates": bool(file.locator), "teachable": bool(file.spaces)}
        click.echo(json.dumps(extra | asdict(settings)))
        return
    facts = {
        "Format version": settings.format_version,
        "Network": f"{settings.architecture}, {settings.branches} branch(es), {settings.precision}",
        "Input": f"{settings.input_side} x {settings.input_side} RGB, {'the leaf' if file.locator else 'uncropped'}",
        "Size": f"{size / 1000:.0f} kB, {settings.parameters:,} parameters, {settings.multiply_adds:,} multiply-adds",
    }
    validation = f"{percent(settings.validation_top1)} on {settings.validation_pictures} validation pictures"
    if settings.cross_validated_top1 is None:
        facts["Accuracy"] = validation
    else:
        facts["Accuracy"] = f"{percent(settings.cross_validated_top1)} by cross-validation"
        facts["Checked"] = f"{validation}, which are too few to judge by"
    for number, stage in enumerate(settings.stages, 1):
        rung = f"rung {stage.branches}" + (f", the teacher {printable(stage.teacher)}" if stage.teacher else "")
        facts[f"Stage {number}"] = f"{rung}; answers {percent(stage.validation_share)} of those pictures"
    if settings.refuses_others is not None:
        facts["Other species"] = f"about {settings.refuses_others:.0%} of their leaves should be refused"
    if settings.taught and set(settings.species) - set(settings.taught):
        facts["Taught since"] = f"{printable(listed(settings.taught))}; the figures above do not cover that"
    facts["Species"] = len(settings.species)
    click.echo("\n".join(f"{name + ':':16}{value}" for name, value in facts.items()))
    click.echo("\n".join(f"  {printable(name)}" for name in settings.species))


def main() -> None:
    run(leafid)

"""`leafid camera` and `leafid web`."""

from contextlib import ExitStack, closing, suppress
from functools import partial
from itertools import islice
from pathlib import Path

import click

from leafid.cli.common import PATH, json_option
from leafid.cli.options import (
    all_option,
    host_option,
    min_score_option,
    model_option,
    port_option,
    print_leaves,
    print_result,
    source_option,
    threads_option,
)
from leafid.messages import say


@click.command()
@source_option
@model_option
@min_score_option
@all_option
@click.option("--log", type=PATH, metavar="DIR", help="Keep a row and a photo for each leaf that comes to rest.")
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
    min_score: float,
    every_leaf: bool,
    log: Path | None,
    as_json: bool,
    budget_ms: float | None,
    preview: bool,
    host: str,
    port: int,
    threads: int,
    most_frames: int | None,
) -> None:
    """Name leaves live. Prints each change of answer; with --log each sighting; with --json every frame."""
    from leafid.bench.timing import best_within
    from leafid.cameras import is_recording, open_source
    from leafid.model.identifier import Identifier
    from leafid.model.ladder import ladder_of
    from leafid.model.steady import SteadyIdentifier
    from leafid.station.recorder import Recorder

    # Ctrl-C and a reader that has gone are how a live camera ordinarily ends.
    with suppress(KeyboardInterrupt, BrokenPipeError), ExitStack() as stack:
        if budget_ms is None:
            identifier = Identifier(model, threads, min_score=min_score)
        else:
            identifier, ms = best_within(ladder_of(model), budget_ms, threads, min_score)
            say(f"Using {identifier.settings.branches} branch(es): {ms:.2f} ms a frame on this device")
        page = None
        if preview:
            from leafid.web.preview import Preview

            page = stack.enter_context(Preview(host, port))
            say(f"Preview at {page.url}")
        recorded, last_answers, recorder = is_recording(source), None, None
        frames = islice(stack.enter_context(closing(open_source(source))), most_frames)
        if log:
            on_sighting = None if as_json else partial(print_result, "frame", as_json=False)
            recorder = stack.enter_context(closing(Recorder(log, identifier, on_sighting, live=not recorded)))
        steady = SteadyIdentifier(identifier, live=not recorded and not budget_ms)
        for number, frame in enumerate(page.paced(frames) if page and recorded else frames):
            results = steady.identify_all(frame) if every_leaf else [steady.identify(frame)]
            if page:
                page.show(frame, results)
            if recorder:
                recorder.watch(frame, results)
            answers = sorted(result.label or result.verdict for result in results)
            if as_json or (answers != last_answers and not log):
                if every_leaf:
                    print_leaves("frame", number, results, as_json)
                else:
                    print_result("frame", number, results[0], as_json)
            last_answers = answers
        if page and recorded and not most_frames:
            page.hold()


@click.command()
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

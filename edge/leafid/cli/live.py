"""`leafid camera` and `leafid web`."""

from contextlib import ExitStack, closing, suppress
from itertools import islice
from pathlib import Path

import click

from leafid.cli.common import PATH, json_option
from leafid.cli.options import host_option, model_option, port_option, print_result, threads_option
from leafid.messages import say


@click.command()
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
                print_result("frame", number, result, as_json)
            last_answer = result.label, result.verdict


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

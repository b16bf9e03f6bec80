"""The figures of `leafid eval` for people: as tables, and as a page."""

from collections.abc import Mapping, Sequence
from html import escape
from typing import Any, NamedTuple

from leafid.bench.figures import Evaluation
from leafid.bench.plot import Series, plot_svg
from leafid.messages import listed, percent, printable, table

_MOST_ROWS_PRINTED = 10
_COLUMNS = {
    "top-1": "top1",
    "95 % interval": "top1_interval",
    "top-5": "top5",
    "top-1 over groups": "top1_over_groups",
    "groups together": "top1_together",
    "rejected": "rejected",
    "right when named": "right_when_named",
}
_PAGE_START = """<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">
<style>
  body { max-width: 60rem; margin: 2rem auto; padding: 0 1rem; color: #1d261b; font: 16px/1.45 system-ui, sans-serif; }
  h1, h2 { color: #1b7837; overflow-wrap: anywhere; break-after: avoid; } svg { max-width: 100%; }
  div { overflow-x: auto; } table { border-collapse: collapse; } tr, svg { break-inside: avoid; }
  th, td { padding: 0.2rem 0.7rem; border-bottom: 1px solid #dfe4dc; text-align: right; }
  tr > :first-child { text-align: left; } td + td { white-space: nowrap; }
</style>
"""


class _Table(NamedTuple):
    title: str
    header: Sequence[str]
    rows: Sequence[Sequence[object]]


def _figure_table(title: str, parts: Sequence[tuple[str, Mapping[str, Any]]]) -> _Table:
    def cell(value: Any) -> str:
        return f"{100 * value[0]:.1f}-{percent(value[1])}" if isinstance(value, tuple) else percent(value)

    shown = {name: field for name, field in _COLUMNS.items() if any(part.get(field) is not None for _, part in parts)}
    rows = [[name, part["pictures"], *(cell(part.get(field)) for field in shown.values())] for name, part in parts]
    return _Table(title, ["", "pictures", *shown], [row for row in rows if row[1]])


def _tables(figures: Evaluation) -> list[_Table]:
    overall: list[tuple[str, Mapping[str, Any]]] = [
        ("all", figures),
        *figures["by_kind"].items(),
        ("species not learned", figures["other_species"]),
        ("missing or unreadable", {"pictures": figures["unreadable"]}),
        ("copies of training pictures", {"pictures": figures["copies_of_training"]}),
    ]
    strictness = [
        [each["min_score"], *map(percent, (each["answered"], each["right_when_named"], each["others_rejected"]))]
        for each in figures["strictness"]
    ]
    confusions = [[each["label"], each["taken_for"], each["pictures"]] for each in figures["confusions"]]
    tables = [
        _figure_table("Overall", overall),
        _figure_table("Species, worst first", sorted(figures["by_species"].items(), key=lambda x: x[1]["top1"] or 0)),
        _Table("Confusions", ["species", "taken for", "pictures"], confusions),
        _Table("Strictness", ["--min-score", "answered", "right when named", "other species refused"], strictness),
    ]
    return [each for each in tables if each.rows]


def figures_table(figures: Evaluation) -> str:
    overall, *details = _tables(figures)
    parts = [table(overall.header, overall.rows)]
    if others := figures["other_species"]["labels"]:
        parts.append(f"Not learned: {printable(listed(others))}")
    for title, header, rows in details:
        cut = f" ({_MOST_ROWS_PRINTED} of {len(rows)}; --page and --json have all)" * (len(rows) > _MOST_ROWS_PRINTED)
        parts.append(f"{title}{cut}\n{table(header, rows[:_MOST_ROWS_PRINTED])}")
    return "\n\n".join(parts)


def figures_page(figures: Evaluation, title: str) -> str:
    """One HTML page that needs no other file."""

    def tagged(tag: str, *texts: object) -> str:
        return "".join(f"<{tag}>{escape(printable(str(text)))}</{tag}>" for text in texts)

    parts = [_PAGE_START, tagged("title", title), tagged("h1", title)]
    for heading, header, rows in _tables(figures):
        body = "\n".join(f"<tr>{tagged('td', *row)}" for row in rows)
        parts.append(f"{tagged('h2', heading)}<div><table><tr>{tagged('th', *header)}\n{body}</table></div>")
    if points := [
        (100 * each["answered"], 100 * (each["right_when_named"] or 0), f"{each['min_score']:g}")
        for each in figures["strictness"]
        if each["answered"]
    ]:
        line = Series("points: --min-score", points)
        parts.append(plot_svg([line], "Accuracy against share answered", "answered, %", "right when named, %"))
    return "\n".join([*parts, "</html>\n"])

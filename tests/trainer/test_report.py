import csv
from contextlib import closing

import pytest

import leafid_trainer
from tests.helpers import MARKUP, call, json_lines, name_of


@pytest.fixture(scope="module")
def untidy_run(leaves, tmp_path_factory):
    """With labels that look like code, and one picture under the wrong one."""
    folder, names = tmp_path_factory.mktemp("untidy"), [MARKUP, "=1+1", "Érable, 楓"]
    rows = [
        (path, name)
        for species, name in enumerate(names)
        for path in sorted((leaves / "train" / name_of(species)).iterdir())
    ]
    with (folder / "list.csv").open("w", encoding="utf-8", newline="") as file:
        rows.append((leaves / "test" / name_of(0) / "100.jpg", names[1]))
        csv.writer(file).writerows([("path", "label", "split"), *((*row, "train") for row in rows)])
    return leafid_trainer.grow(folder / "list.csv", folder / "run", min_branches=2, max_branches=2)


def test_the_json_has_the_rungs_and_finds_the_wrong_label(untidy_run, leaves):
    (summary,) = json_lines(call("trainer", "report", untidy_run.folder, "--json"))
    assert [(rung["branches"], rung["parameters"] > 0, rung["validation_top1"] > 0.7) for rung in summary["rungs"]] == [
        (1, True, True),
        (2, True, True),
    ]
    assert [
        ((untidy_run.folder.parent / each["name"]).resolve(), each["collection"], each["guess"])
        for each in summary["likely_wrong_labels"]
    ] == [((leaves / "test" / name_of(0) / "100.jpg").resolve(), "list.csv", MARKUP)]


def test_the_page_stands_alone_and_labels_stay_text(untidy_run, browser, tmp_path):
    assert call("trainer", "report", untidy_run.folder, "--out", tmp_path).returncode == 0
    with (tmp_path / "report.csv").open(encoding="utf-8-sig", newline="") as file:
        assert {row["label"] for row in csv.DictReader(file)} == {MARKUP, "'=1+1", "Érable, 楓"}
    with closing(browser()) as chromium:
        page = chromium.new_page()
        page.goto((tmp_path / "report.html").as_uri())
        images = page.evaluate(
            "[...document.images].map(image => image.src.startsWith('data:') && image.naturalWidth > 0)"
        )
        assert len(images) > 20
        assert all(images)
        assert MARKUP in page.locator("#species").inner_text()

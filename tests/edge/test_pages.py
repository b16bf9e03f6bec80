import http.client
import json
import shutil
import signal
import subprocess
from contextlib import closing
from dataclasses import replace
from types import SimpleNamespace

import cv2
import numpy as np
import pytest

from leafid import Identifier, LeafidError
from leafid.bench.report import read_report
from leafid.inputs.frames import Box, RgbFrame, crop
from leafid.model.file import FORMAT_VERSION, read_model
from leafid.model.following import Follower
from leafid.model.identifier import Prediction
from leafid.web.app import app_files, export_app
from leafid.web.preview import Preview
from leafid.web.serving import Site
from tests.helpers import (
    MARKUP,
    ROOT,
    SPECIES,
    command_line,
    faded_leaf,
    jpeg,
    name_of,
    new_leaf,
    on_desk,
    plain_desk,
    with_exits,
    with_settings,
    with_turning,
    write_video,
)
from tests.pages import PHONE, agreement_with_python, fake_camera, needs_npm


@needs_npm
def test_the_page_agrees_with_python_on_synthetic_frames(browser, model, tmp_path):
    assert (
        agreement_with_python(browser, model, [new_leaf(n % len(SPECIES), n) for n in range(100, 130)], tmp_path) == 1
    )


@needs_npm
def test_the_page_works_offline_with_photos_and_its_benchmark(browser, ladder, tmp_path):
    shutil.copytree(ladder, tmp_path / "ladder")
    names = (MARKUP, *map(name_of, SPECIES[1:]))
    with_settings(ladder / "branches-03.tflite", tmp_path / "ladder" / "model.tflite", species=names)
    (tmp_path / "photo.jpg").write_bytes(jpeg(new_leaf(4)))
    with closing(browser(*fake_camera(tmp_path / "c.y4m", [new_leaf(0)]))) as chromium:
        page, requests = chromium.new_page(**PHONE), []
        page.context.on("request", lambda request: requests.append((request.method, request.url)))
        with Site("127.0.0.1", 0, app_files(tmp_path / "ladder").get) as site:
            page.goto(site.url)
            page.get_by_text("Works offline").wait_for()
            with page.expect_download(timeout=120_000) as download:
                page.click("#bench")
        page.context.set_offline(True)
        page.reload()
        page.get_by_role("heading", name=MARKUP).wait_for()
        assert (page.title(), page.locator("img").count(), page.locator("li").count()) == ("leafid", 0, 3)
        assert page.evaluate("document.documentElement.scrollWidth") == PHONE["viewport"]["width"]

        page.set_input_files("#photo", tmp_path / "photo.jpg")
        page.get_by_role("heading", name=name_of(4)).wait_for()
        assert [rung["branches"] for rung in read_report(download.value.path())["rungs"] if rung["p50_ms"] > 0] == [
            1,
            2,
            3,
        ]
    assert {(method, url.startswith(site.url)) for method, url in requests} == {("GET", True)}


@needs_npm
def test_the_pages_crop_code_meets_the_documented_vectors(browser, model):
    check = """async ({ mask, frame: [width, height], crop_rule }) => {
      const { crop } = await import("./crop.js"), { boxAround } = await import("./locate.js");
      const data = Uint8Array.from({ length: 4 * width * height }, (_, at) => {
        const x = (at >> 2) % width, y = Math.floor((at >> 2) / width);
        return [2 * x, 2 * y, x + y, 255][at % 4];
      });
      const box = boxAround(Uint8Array.from(mask.flat()), width, height, crop_rule);
      return [box && Object.values(box).flat(), [...crop({ data, width, height }, box, 3)]];
    }"""
    with Site("127.0.0.1", 0, app_files(model).get) as site, closing(browser()) as chromium:
        page = chromium.new_page()
        page.goto(site.url)
        for vector in json.loads((ROOT / "docs" / "crop-vectors.json").read_text()):
            box, pixels = page.evaluate(check, vector)
            assert box == (vector["box"] and pytest.approx(np.ravel(list(vector["box"].values())), abs=0.01))
            assert pixels == pytest.approx(np.ravel(vector["crop"]), abs=1)


@needs_npm
@pytest.mark.parametrize("exits", [[0.4], [None, 0.4], []])
def test_the_page_runs_every_stage_as_python_does(browser, staged_model, tmp_path, exits):
    staged, frames = with_exits(staged_model, tmp_path / "m.tflite", *exits), list(map(new_leaf, SPECIES))
    files = app_files(staged) | {str(n): cv2.cvtColor(f, cv2.COLOR_RGB2RGBA).tobytes() for n, f in enumerate(frames)}
    look = """async (count) => {
      const bytes = new Uint8Array(await (await fetch("model.tflite")).arrayBuffer());
      const model = await (await import("./identifier.js")).openModel(bytes), results = [];
      for (let n = 0; n < count; n++) {
        const data = new Uint8Array(await (await fetch(String(n))).arrayBuffer());
        results.push(...(await model.look({ data, width: 640, height: 480 })).map(model.interpret));
      }
      return results.map(({ candidates, branches }) => [candidates[0].label, branches]);
    }"""
    camera = fake_camera(tmp_path / "c.y4m", frames[:1])
    with Site("127.0.0.1", 0, files.get) as site, closing(browser(*camera)) as chromium:
        page = chromium.new_page()
        page.add_init_script(
            "window.rungs = []; addEventListener('leafid', ({ detail }) => rungs.push(detail.branches))"
        )
        page.goto(site.url)
        page.wait_for_function("() => rungs.length")
        results = map(Identifier(staged).identify, frames)
        assert page.evaluate(look, len(frames)) == [[each.candidates[0].label, each.branches] for each in results]
        if not exits:
            page.wait_for_function("() => rungs.includes(3)")
            assert page.evaluate("rungs[0]") == 2


@needs_npm
def test_the_page_shows_an_unsure_teacher_the_crop_upside_down_too(browser, staged_model, tmp_path):
    once, frame = with_exits(staged_model, tmp_path / "once.tflite"), new_leaf(30)
    twice = with_turning(once, tmp_path / "twice.tflite", 2)
    files = app_files(twice) | {"frame": cv2.cvtColor(frame, cv2.COLOR_RGB2RGBA).tobytes()}
    ask = """async () => {
      const bytes = async (url) => new Uint8Array(await (await fetch(url)).arrayBuffer());
      const model = await (await import("./identifier.js")).openModel(await bytes("model.tflite"));
      const frame = { data: await bytes("frame"), width: 640, height: 480 };
      const box = { centre: [250, 200], right: [112, 0], down: [0, 112] };
      const earlier = { box, output: new Float32Array(8).fill(1 / 8) };
      return [...(await model.askTeacher(frame, earlier)).output];
    }"""
    with Site("127.0.0.1", 0, files.get) as site, closing(browser()) as chromium:
        page = chromium.new_page()
        page.goto(site.url)
        page.get_by_text("Works offline").wait_for()
        theirs = np.log(page.evaluate(ask))
    given = crop(frame, Box.square((250, 200), 224), 448), Prediction(np.full(8, 1 / 8, np.float32), 2, False)
    gaps = [np.abs(np.log(Identifier(each).ask_teacher(*given).output) - theirs).mean() for each in (twice, once)]
    assert gaps[0] < gaps[1] / 2


@needs_npm
def test_from_the_second_visit_the_teacher_runs_on_threads_even_offline(browser, staged_model, tmp_path):
    staged, frame = with_exits(staged_model, tmp_path / "m.tflite"), new_leaf(1)
    with closing(browser(*fake_camera(tmp_path / "c.y4m", [frame]))) as chromium:
        page = chromium.new_page()
        page.add_init_script(
            """Object.defineProperty(navigator, "hardwareConcurrency", { value: 2 });
            const post = Worker.prototype.postMessage;
            Worker.prototype.postMessage = function (sent) { window.threads = sent.threads; post.call(this, sent); };
            addEventListener("leafid", ({ detail: { branches, candidates } }) => {
              if (branches === 3) window.taught = candidates[0].label;
            });"""
        )

        def visit(url):
            page.goto(url)
            page.get_by_text("Works offline").wait_for()
            page.wait_for_function("() => window.taught")
            return page.evaluate("[threads, taught]")

        with Site("127.0.0.1", 0, app_files(staged).get) as site:
            visits = [visit(site.url), visit(site.url)]
        label = Identifier(staged).identify(frame).candidates[0].label
        assert [*visits, visit(site.url)] == [[1, label], [2, label], [2, label]]


@needs_npm
def test_the_page_looks_twice_and_follows_a_leaf_as_python_does(browser, model, tmp_path):
    rule = replace(read_model(model).settings.crop_rule, second_look=True)
    model = with_settings(model, tmp_path / "m.tflite", crop_rule=rule)
    files = app_files(model) | {"faded": cv2.cvtColor(faded_leaf(), cv2.COLOR_RGB2RGBA).tobytes()}
    places = [20, 40, 45, 70, 620, 300, 320]
    look = """async (places) => {
      const bytes = async (url) => new Uint8Array(await (await fetch(url)).arrayBuffer());
      const model = await (await import("./identifier.js")).openModel(await bytes("model.tflite"));
      const frame = { data: await bytes("faded"), width: 640, height: 480 }, [box] = await model.boxes(frame);
      const skips = (await import("./following.js")).follower();
      const square = (x) => ({ centre: [x, 240], right: [100, 0], down: [0, 100] });
      const boxes = [...Array(20).fill(box), ...places.map(square)];
      return [box.centre, boxes.map((each, number) => Boolean(skips(frame, each, number < 20)))];
    }"""
    with Site("127.0.0.1", 0, files.get) as site, closing(browser()) as chromium:
        page = chromium.new_page()
        page.goto(site.url)
        page.get_by_text("Works offline").wait_for()
        centre, skipped = page.evaluate(look, places)
    frame, follower = RgbFrame(faded_leaf()), Follower()
    box = Identifier(model).cropper.locate(frame)
    assert centre == pytest.approx(box.centre, abs=4)
    boxes = [box] * 20 + [Box.square((x, 240), 200) for x in places]
    assert skipped == [follower.skips(frame, each, number < 20) for number, each in enumerate(boxes)]
    assert 0 < sum(skipped[:20]) < 20


@needs_npm
def test_the_page_refuses_a_newer_format(browser, model, monkeypatch):
    monkeypatch.setattr("leafid.model.file.FORMAT_VERSION", FORMAT_VERSION + 1)
    files = app_files(model)
    with Site("127.0.0.1", 0, files.get) as site, closing(browser()) as chromium:
        page = chromium.new_page()
        page.goto(site.url)
        page.get_by_text(f"format version {FORMAT_VERSION + 1}, and this page reads {FORMAT_VERSION}").wait_for()
        assert page.locator("#choose").is_disabled()


@needs_npm
def test_the_page_names_every_leaf_of_a_large_photo_as_the_command_does(browser, model, tmp_path):
    frame = on_desk(plain_desk(), (2, 500, 250, (160, 240)), (0, 500, 150, (480, 120)), (4, 500, 170, (480, 360)))
    (tmp_path / "photo.jpg").write_bytes(jpeg(cv2.resize(frame, (4000, 3000))))
    with Site("127.0.0.1", 0, app_files(model).get) as site, closing(browser()) as chromium:
        page = chromium.new_page(**PHONE)
        page.add_init_script("addEventListener('leafid', ({ detail }) => (window.leaves = detail.leaves))")
        page.goto(site.url)
        page.get_by_role("heading", name="No camera").wait_for()
        page.check("#every")
        page.set_input_files("#photo", tmp_path / "photo.jpg")
        page.get_by_role("heading", name="3 leaves").wait_for()
        labels = page.evaluate("leaves.map(({ label }) => label)")
    assert labels == [each.label for each in Identifier(model).identify_all(tmp_path / "photo.jpg")]
    assert sorted(labels) == list(map(name_of, (0, 2, 4)))


def test_an_export_replaces_only_an_earlier_export(tmp_path):
    site = {"index.html": b"new", "ladder.json": b"[]"}
    (tmp_path / "index.html").write_text("mine")
    with pytest.raises(LeafidError, match="would be replaced"):
        export_app(site, tmp_path)
    export_app(site | {"index.html": b"old"}, tmp_path / "site")
    export_app(site, tmp_path / "site")
    assert [(folder / "index.html").read_text() for folder in (tmp_path, tmp_path / "site")] == ["mine", "new"]


def test_an_export_leaves_none_of_the_replaced_models(tmp_path):
    export_app({"ladder.json": b"", "rungs/1.tflite": b"", "rungs/0a.tflite": b"", "rungs/0b.tflite": b""}, tmp_path)
    (tmp_path / "rungs" / "mine.tflite").touch()
    export_app({"ladder.json": b"", "rungs/0b.tflite": b""}, tmp_path)
    assert sorted(path.stem for path in (tmp_path / "rungs").iterdir()) == ["0b", "mine"]


def test_the_preview_paces_a_recording_and_holds_its_end(browser, model, tmp_path):
    video = write_video(tmp_path / "clip.avi", [new_leaf(0)] * 5 + [new_leaf(1)] * 5)
    line = command_line("leafid", "camera", "--model", model, "--source", video, "--preview", "--port", 0)
    with subprocess.Popen(line, stderr=subprocess.PIPE, text=True) as camera, closing(browser()) as chromium:
        try:
            url, page = camera.stderr.readline().split()[-1], chromium.new_page()
            assert "has ended" in camera.stderr.readline()
            page.goto(url)
            page.get_by_role("heading", name=name_of(1)).wait_for()
            camera.send_signal(signal.SIGSTOP)
            page.get_by_role("heading", name="Not connected").wait_for()
            assert (page.locator("li").count(), page.inner_text("#status")) == (0, "")
        finally:
            camera.kill()


def test_a_recording_is_shown_at_its_own_speed(monkeypatch):
    pauses, frames = [], [RgbFrame(new_leaf(0)) for _ in range(3)]
    frames[1].seconds = 0.25
    monkeypatch.setattr("leafid.web.preview.time", SimpleNamespace(monotonic=lambda: 0, sleep=pauses.append))
    with Preview("127.0.0.1", 0) as preview:
        assert (list(preview.paced(frames)), pauses) == (frames, [0, 0.25, 2])


def test_the_preview_shows_names_as_text(browser, model, tmp_path):
    frame = RgbFrame(new_leaf(0))
    result = Identifier(with_settings(model, tmp_path / "m.tflite", species=(MARKUP, *"abcde"))).identify(frame)
    with Preview("127.0.0.1", 0) as preview, closing(browser()) as chromium:
        page = chromium.new_page()
        page.goto(preview.url)
        preview.show(frame, [result])
        page.get_by_text("frames a second").wait_for()
        assert page.locator("li span").first.inner_text() == MARKUP
        assert (page.locator("img").count(), page.evaluate("document.querySelector('canvas').width")) == (0, 640)


@pytest.mark.parametrize(
    ("host", "path", "status"), [("localhost", "/", 200), ("other.example", "/", 403), ("localhost", "/../x", 404)]
)
def test_the_preview_answers_only_under_its_own_name(host, path, status):
    with (
        Preview("127.0.0.1", 0) as preview,
        closing(http.client.HTTPConnection("127.0.0.1", preview.port)) as connection,
    ):
        connection.request("GET", path, headers={"Host": host})
        assert connection.getresponse().status == status

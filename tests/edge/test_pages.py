import http.client
import json
import shutil
from contextlib import closing

import cv2
import numpy as np
import pytest

from leafid import Identifier, LeafidError, SteadyIdentifier
from leafid.bench.report import read_report
from leafid.inputs.frames import RgbFrame
from leafid.inputs.pictures import read_picture
from leafid.web.app import app_files, export_app
from leafid.web.preview import Preview
from leafid.web.serving import Site
from tests.helpers import MARKUP, ROOT, SPECIES, jpeg, name_of, new_leaf, with_settings

PHONE = {"viewport": {"width": 390, "height": 800}}
needs_npm = pytest.mark.skipif(not shutil.which("npm"), reason="npm, which fetches LiteRT.js, is not installed")
# Notes each result together with the number of the frame that the page saw.
RECORDER = """
window.seen = [];
const read = CanvasRenderingContext2D.prototype.getImageData;
CanvasRenderingContext2D.prototype.getImageData = function (...area) { return (window.last = read.apply(this, area)); };
addEventListener("leafid", ({ detail }) => {
  const bit = (index) => last.data[4 * (4 * last.width + 8 * index + 4)] > 127;
  seen.push([[...Array(10).keys()].reduce((sum, index) => sum + (bit(index) << index), 0), detail.candidates[0].label]);
});
""".lstrip()


def numbered(frame, number):
    """With its number in black and white squares in a corner, since a camera may skip frames."""
    frame = frame.copy()
    frame[:8, :80] = np.repeat([255 * (number >> bit & 1) for bit in range(10)], 8)[:, None]
    return frame


def as_filmed(rgb):
    return cv2.cvtColor(rgb, cv2.COLOR_RGB2YUV_I420)


def fake_camera(path, frames):
    body = b"".join(b"FRAME\n" + as_filmed(frame).tobytes() for frame in frames)
    path.write_bytes(b"YUV4MPEG2 W640 H480 F25:1 Ip A1:1 C420jpeg\n" + body)
    return (
        "--use-fake-ui-for-media-stream",
        "--use-fake-device-for-media-stream",
        f"--use-file-for-fake-video-capture={path}",
    )


def agreement_with_python(browser, model, frames, folder):
    frames = [numbered(frame, number) for number, frame in enumerate(frames)]
    with (
        Site("127.0.0.1", 0, app_files(model).get) as site,
        closing(browser(*fake_camera(folder / "c.y4m", frames))) as chromium,
    ):
        page = chromium.new_page(**PHONE)
        page.add_init_script(RECORDER)
        page.goto(site.url)
        # The clip loops, and a busy machine skips frames.
        enough = "count => new Set(seen.map(([number]) => number)).size >= 0.95 * count"
        page.wait_for_function(enough, arg=len(frames), timeout=300_000)
        answers = page.evaluate("seen")
    steady = SteadyIdentifier(Identifier(model))
    filmed = (cv2.cvtColor(as_filmed(frames[number]), cv2.COLOR_YUV2RGB_I420) for number, _ in answers)
    ours = [steady.identify(frame).candidates[0].label for frame in filmed]
    share = np.mean([label == theirs for label, (_, theirs) in zip(ours, answers, strict=True)])
    print(f"The page and Python agree on {share:.1%} of {len(answers)} frames")
    return share


@needs_npm
def test_the_page_agrees_with_python_on_synthetic_frames(browser, model, tmp_path):
    assert (
        agreement_with_python(browser, model, [new_leaf(n % len(SPECIES), n) for n in range(100, 130)], tmp_path) == 1
    )


@needs_npm
def test_the_page_agrees_with_python_on_real_frames(browser, paper40_ladder, data, tmp_path):
    frames = [read_picture(path).rgb for path in sorted((data / "frames").iterdir())]
    assert agreement_with_python(browser, paper40_ladder / "model.tflite", frames, tmp_path) >= 0.98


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
        page.context.set_offline(True)
        page.reload()
        page.get_by_role("heading", name=MARKUP).wait_for()
        assert (page.title(), page.locator("img").count(), page.locator("li").count()) == ("leafid", 0, 3)
        assert page.evaluate("document.documentElement.scrollWidth") == PHONE["viewport"]["width"]

        page.set_input_files("#photo", tmp_path / "photo.jpg")
        page.get_by_role("heading", name=name_of(4)).wait_for()
        with page.expect_download(timeout=120_000) as download:
            page.click("#bench")
        assert [rung["branches"] for rung in read_report(download.value.path())["rungs"] if rung["p50_ms"] > 0] == [
            1,
            2,
            3,
        ]
    assert {(method, url.startswith(site.url)) for method, url in requests} == {("GET", True)}


@needs_npm
def test_the_pages_crop_code_meets_the_documented_vectors(browser, model):
    check = """async ({ mask, frame: [width, height], crop_rule }) => {
      const { boxAround, crop } = await import("./crop.js");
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


def test_an_export_replaces_only_an_earlier_export(tmp_path):
    site = {"index.html": b"new", "ladder.json": b"[]"}
    (tmp_path / "index.html").write_text("mine")
    with pytest.raises(LeafidError, match="would be replaced"):
        export_app(site, tmp_path)
    export_app(site | {"index.html": b"old"}, tmp_path / "site")
    export_app(site, tmp_path / "site")
    assert [(folder / "index.html").read_text() for folder in (tmp_path, tmp_path / "site")] == ["mine", "new"]


def test_the_preview_shows_names_as_text(browser, model, tmp_path):
    frame = RgbFrame(new_leaf(0))
    result = Identifier(with_settings(model, tmp_path / "m.tflite", species=(MARKUP, *"abcde"))).identify(frame)
    with Preview("127.0.0.1", 0) as preview, closing(browser()) as chromium:
        page = chromium.new_page()
        page.goto(preview.url)
        preview.show(frame, result)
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

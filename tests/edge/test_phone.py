"""What can go wrong on a phone. The camera is a canvas, so that a test can take it away."""

import base64
from contextlib import closing

import pytest

from leafid import Identifier
from leafid.inputs.frames import RgbFrame
from leafid.web.app import app_files
from leafid.web.preview import Preview
from leafid.web.serving import Site
from tests.helpers import SPECIES, jpeg, name_of, new_leaf, with_settings
from tests.pages import PHONE, needs_npm

pytestmark = needs_npm
CAMERA = """
window.starts = 0;
window.permission ??= "granted";
navigator.mediaDevices.getUserMedia = async () => {
  if (permission === "unanswered") await new Promise(() => {});
  if (permission === "denied") throw new DOMException("Permission denied", "NotAllowedError");
  const picture = await createImageBitmap(new Blob([Uint8Array.from(atob("%s"), (c) => c.charCodeAt())]));
  const canvas = Object.assign(document.createElement("canvas"), { width: 640, height: 480 });
  window.painter = setInterval(() => canvas.getContext("2d").drawImage(picture, 0, 0), 50);
  starts++;
  return (window.stream = canvas.captureStream());
};
""" % base64.b64encode(jpeg(new_leaf(0))).decode()  # noqa: UP031


@pytest.fixture(scope="module")
def chromium(browser):
    with closing(browser()) as opened:
        yield opened


@pytest.fixture
def site(ladder):
    """Its `files` can be changed, and `asked` has the name of each request."""

    def content(name):
        server.asked.append(name)
        return server.files.get(name)

    server = Site("127.0.0.1", 0, content)
    server.files, server.asked = app_files(ladder), []
    with server:
        yield server


@pytest.fixture
def page(chromium):
    with closing(chromium.new_context(**PHONE)) as context:
        context.add_init_script(CAMERA)
        yield context.new_page()


def heading(page, text):
    page.get_by_role("heading", name=text).wait_for()


def choose(page, name, content):
    page.set_input_files("#photo", {"name": name, "mimeType": "image/jpeg", "buffer": content})


def test_only_what_runs_is_downloaded_and_a_picked_rung_is_kept(page, site):
    page.add_init_script(
        "window.shown = new Set();"
        "new MutationObserver(() => shown.add(document.querySelector('#loading span')?.textContent))"
        ".observe(document, { subtree: true, childList: true })"
    )
    page.goto(site.url)
    page.get_by_text("Works offline").wait_for()
    assert page.inner_text("#model") == "6 species, rung 3"
    assert [name for name in site.asked if name.endswith(".tflite")] == ["model.tflite"]
    assert len({name for name in site.asked if name.endswith(".wasm")}) == 1
    assert any(text and text.startswith("Downloading the model: ") for text in page.evaluate("[...shown]"))
    page.click("#bench")
    page.get_by_role("button", name="Use rung 2").click(timeout=120_000)
    heading(page, name_of(0))
    page.context.set_offline(True)
    page.reload()
    heading(page, name_of(0))
    assert page.inner_text("#model") == "6 species, rung 2 (your choice)"


def test_a_photo_that_cannot_be_read_leaves_a_lasting_remedy_and_no_old_answer(page, site):
    page.goto(site.url)
    heading(page, name_of(0))
    choose(page, "leaf.HEIC", b"not decodable")
    page.get_by_text("Save it as JPEG").wait_for()
    for _ in range(3):
        page.evaluate("new Promise((seen) => addEventListener('leafid', seen))")
    assert page.get_by_text("Save it as JPEG").is_visible()
    choose(page, "good.jpg", jpeg(new_leaf(1)))
    heading(page, name_of(1))
    assert not page.inner_text("#notice")
    choose(page, "cut.jpg", b"")
    heading(page, "Cannot read that photo")
    assert (page.locator("li").count(), "cut.jpg" in page.inner_text("#notice")) == (0, True)


def test_a_camera_that_ends_stalls_or_is_locked_away_is_restarted(page, site):
    hide = (
        "Object.defineProperty(document, 'hidden', { value: %s, configurable: true }); "
        "document.dispatchEvent(new Event('visibilitychange'))"
    )
    page.goto(site.url)
    for starts, mishap in enumerate(("stream.getTracks()[0].onended()", "clearInterval(painter)"), 2):
        heading(page, name_of(0))
        page.evaluate(f"() => {{ {mishap} }}")
        page.wait_for_function(f"() => starts === {starts}")
    page.evaluate(hide % "true")
    heading(page, "Paused")
    assert page.locator("li").count() == 0
    page.evaluate(hide % "false")
    heading(page, name_of(0))


def test_an_error_in_the_frame_loop_is_shown_in_place_of_the_answer(page, site):
    page.goto(site.url)
    heading(page, name_of(0))
    page.evaluate("() => { CanvasRenderingContext2D.prototype.getImageData = () => { throw new Error('no memory') } }")
    heading(page, "Camera stopped")
    assert ("no memory" in page.inner_text("#notice"), page.locator("li").count()) == (True, 0)


@pytest.mark.parametrize(("permission", "advice"), [("unanswered", "Answer the browser"), ("denied", "Allow it in")])
def test_without_permission_there_is_advice_and_photos_still_work(page, site, permission, advice):
    page.add_init_script(f"window.permission = '{permission}'")
    page.goto(site.url)
    page.get_by_text(advice).wait_for()
    with page.expect_file_chooser() as chooser:
        page.click("#choose")
    chooser.value.set_files({"name": "a.jpg", "mimeType": "image/jpeg", "buffer": jpeg(new_leaf(2))})
    heading(page, name_of(2))


def test_a_newer_export_is_taken_up_at_the_next_visit_and_the_preview_is_not_hidden(page, model, tmp_path):
    files = app_files(model)
    with Site("127.0.0.1", 0, files.get) as site:
        page.goto(site.url)
        page.get_by_text("Works offline").wait_for()
        files |= app_files(with_settings(model, tmp_path / "m.tflite", species=("Oak", *"bcdef")))
        page.reload()
        heading(page, "Oak")
        page.get_by_text("Works offline").wait_for()
    with Preview("127.0.0.1", site.port) as preview:
        preview.show(frame := RgbFrame(new_leaf(1)), [Identifier(model).identify(frame)])
        page.reload()
        assert page.title() == "leafid camera"
    page.reload()
    heading(page, "Oak")
    assert page.evaluate("caches.keys().then((names) => names.length)") == 1


@pytest.mark.parametrize("spoil", [dict.pop, lambda files, name: files.update({name: b"<html>Log in</html>"})])
def test_a_failed_first_load_can_be_tried_again(page, site, spoil):
    whole = dict(site.files)
    spoil(site.files, "model.tflite")
    page.goto(site.url)
    heading(page, "Could not start")
    assert "may just have been replaced" in page.inner_text("#notice")
    site.files = whole
    page.get_by_text("Load the page again").click()
    heading(page, name_of(0))


@pytest.mark.parametrize("size", [(360, 640), (640, 320)])
def test_long_names_can_be_read_whole(page, site, model, tmp_path, size):
    names = tuple(f"Quercus_{'ilex_' * 8}subsp. rotundifolia (Lam.) Tab. Morais {n}" for n in SPECIES)
    site.files = app_files(with_settings(model, tmp_path / "m.tflite", species=names))
    page.set_viewport_size({"width": size[0], "height": size[1]})
    page.goto(site.url)
    heading(page, names[0])
    choose(page, f"{'long' * 40}.jpg", jpeg(new_leaf(1)))
    heading(page, names[1])
    clipped = "[...document.querySelectorAll('html, main, main *')].filter((e) => e.scrollWidth > e.clientWidth + 1)"
    assert page.evaluate(f"{clipped}.map((each) => each.tagName)") == []
    box = page.locator("#answer").bounding_box()
    assert 0 <= box["y"] <= size[1] - box["height"]

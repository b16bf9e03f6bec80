"""Runs the phone page behind a fake camera."""

import shutil
from contextlib import closing

import cv2
import numpy as np
import pytest

from leafid import Identifier, SteadyIdentifier
from leafid.web.app import app_files
from leafid.web.serving import Site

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

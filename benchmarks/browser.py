"""The web page in Chromium: its speed against MobileNetV2 there, and its answers against the command's."""

import shutil
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path

import cv2
import numpy as np
from playwright.sync_api import Page, sync_playwright

from benchmarks.common import COLUMNS, int8_model, run_parts, trained
from benchmarks.peers import MOBILENET_V2, trained_peer
from benchmarks.scenes import with_noise
from benchmarks.trust import results, share
from leafid.bench.measure import as_camera_frame
from leafid.bench.timing import FRAME_SIZE
from leafid.messages import table
from leafid.web.app import app_files
from leafid.web.serving import Site

# A browser's clock is coarse, so each sample is a pass over all the frames.
_RACE = """async ([precisions, count, width, height]) => {
  const { crop } = await import("./crop.js"), { openModel, openNetwork } = await import("./identifier.js");
  const bytes = async (url) => new Uint8Array(await (await fetch(url)).arrayBuffer());
  const frames = [], contestants = {}, times = {};
  for (let n = 0; n < count; n++) frames.push({ data: await bytes(`frames/${n}`), width, height });
  for (const precision of precisions) {
    const peer = await openNetwork(await bytes(`peer/${precision}`));
    contestants[`MobileNetV2, ${precision}`] = (frame) => peer.run(crop(frame, null, peer.side));
  }
  for (const { url, rung } of [...(await (await fetch("ladder.json")).json()).rungs, { url: "model.tflite" }]) {
    const model = await openModel(await bytes(url));
    contestants[rung ? `rung ${rung.branches}` : url] = async (frame) => (await model.look(frame)).map(model.interpret);
  }
  for (let turn = 0; turn < 5; turn++) {
    for (const [name, identify] of Object.entries(contestants)) {
      const start = performance.now();
      for (const frame of frames) await identify(frame);
      (times[name] ??= []).push((performance.now() - start) / count);
    }
  }
  return times;
}"""


@contextmanager
def opened(files: Mapping[str, bytes]) -> Iterator[Page]:
    with Site("127.0.0.1", 0, files.get) as site, sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=shutil.which("chromium")).new_page()
        page.goto(site.url)
        page.get_by_text("Works offline").wait_for()
        yield page


def speed(data: Path, work: Path) -> None:
    """It needs an idle machine."""
    trained_peer(MOBILENET_V2, data, work)
    frames = [as_camera_frame(row.path) for row in COLUMNS["paper40"].rows(data)[::8]]
    files = app_files(int8_model(trained(data / "paper40.csv", work)))
    files |= {f"frames/{n}": cv2.cvtColor(frame, cv2.COLOR_RGB2RGBA).tobytes() for n, frame in enumerate(frames)}
    files |= {f"peer/{precision}": MOBILENET_V2.graph(work, precision) for precision in MOBILENET_V2.precisions}
    with opened(files) as page:
        times = page.evaluate(_RACE, [MOBILENET_V2.precisions, len(frames), *FRAME_SIZE])
    ms = {name: float(np.median(samples)) for name, samples in times.items()}
    theirs = min(list(ms.values())[: len(MOBILENET_V2.precisions)])
    print(table(["", "ms", "times as fast"], [[name, f"{t:.2f}", f"{theirs / t:.1f}"] for name, t in ms.items()]))


def agreement(model: Path, photos: Sequence[Path]) -> str:
    """Each photo is picked in the page as a user would."""
    theirs = []
    with opened(app_files(model / "model.tflite")) as page:
        page.evaluate("window.labels = []; addEventListener('leafid', ({ detail }) => labels.push(detail.label))")
        for count, photo in enumerate(photos, 1):
            page.set_input_files("#photo", photo)
            page.wait_for_function("count => labels.length >= count", arg=count)
            theirs.append(page.evaluate("labels.at(-1)"))
    pairs = list(zip(theirs, (each.label for each in results(model, photos)), strict=True))
    named = [one == other for one, other in pairs if one and other]
    same = share(one == other for one, other in pairs)
    return f"the same name in {share(named)} of {len(named)} named by both; the same answer in {same} of {len(pairs)}"


def large_photos(data: Path, work: Path) -> None:
    """Test pictures, enlarged to 3000 pixels and given a sensor's grain."""
    random = np.random.default_rng(0)
    for name in ("floors", "weeds", "beans"):
        (folder := work / f"large-{name}").mkdir(exist_ok=True)
        photos = {folder / f"{number}.jpg": row.path for number, row in enumerate(COLUMNS[name].rows(data)[::5])}
        for path in (path for path in photos if not path.exists()):
            picture = cv2.imread(str(photos[path]))
            scale = 3000 / max(picture.shape)
            cv2.imwrite(str(path), with_noise(cv2.resize(picture, None, None, scale, scale), random, 8))
        print(f"{name}: {agreement(int8_model(trained(data / f'{name}.csv', work)).parent, list(photos))}", flush=True)


if __name__ == "__main__":
    run_parts(__doc__, speed, large_photos)

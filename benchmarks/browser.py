"""The web page's code in Chromium, against MobileNetV2 in the same page. Run it on an idle machine."""

import shutil

import cv2
import numpy as np
from playwright.sync_api import sync_playwright

from benchmarks.common import COLUMNS, folders, int8_model, trained
from benchmarks.peers import MOBILENET_V2, trained_peer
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


def main() -> None:
    data, work = folders(__doc__)
    trained_peer(MOBILENET_V2, data, work)
    frames = [as_camera_frame(row.path) for row in COLUMNS["paper40"].rows(data)[::8]]
    files = app_files(int8_model(trained(data / "paper40.csv", work)))
    files |= {f"frames/{n}": cv2.cvtColor(frame, cv2.COLOR_RGB2RGBA).tobytes() for n, frame in enumerate(frames)}
    files |= {f"peer/{precision}": MOBILENET_V2.graph(work, precision) for precision in MOBILENET_V2.precisions}
    with Site("127.0.0.1", 0, files.get) as site, sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=shutil.which("chromium")).new_page()
        page.goto(site.url)
        page.get_by_text("Works offline").wait_for()
        times = page.evaluate(_RACE, [MOBILENET_V2.precisions, len(frames), *FRAME_SIZE])
    ms = {name: float(np.median(samples)) for name, samples in times.items()}
    theirs = min(list(ms.values())[: len(MOBILENET_V2.precisions)])
    print(table(["", "ms", "times as fast"], [[name, f"{t:.2f}", f"{theirs / t:.1f}"] for name, t in ms.items()]))


if __name__ == "__main__":
    main()

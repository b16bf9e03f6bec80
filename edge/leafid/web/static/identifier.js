// Opens a leafid model and runs it on LiteRT.js.
import { boxAround, corners, crop } from "./crop.js";
import { loadAndCompile, Tensor } from "./litert/core.js";

function appendedFiles(bytes) {
  const view = new DataView(bytes.buffer), files = {};
  const short = (at) => view.getUint16(at, true), long = (at) => view.getUint32(at, true);
  const end = bytes.length - 22;
  // The zip is uncompressed and has no comment or extra fields, so its directory gives each file's place.
  for (let entry = long(end + 16); entry < end; entry += 46 + short(entry + 28)) {
    const name = new TextDecoder().decode(bytes.subarray(entry + 46, entry + 46 + short(entry + 28)));
    const start = long(entry + 42) + 30 + short(entry + 28);
    files[name] = bytes.slice(start, start + long(entry + 24));
  }
  return files;
}

export async function openNetwork(bytes) {
  const model = await loadAndCompile(bytes, { accelerator: "wasm" });
  const side = model.getInputDetails()[0].shape[1];
  async function run(rgb) {
    const input = new Tensor(rgb, [1, side, side, 3]);
    const [output] = await model.run(input);
    const values = output.toTypedArray().slice();
    input.delete();
    output.delete();
    return values;
  }
  return { side, run, close: () => model.delete() };
}

export async function openModel(url) {
  const bytes = new Uint8Array(await (await fetch(url)).arrayBuffer()), files = appendedFiles(bytes);
  const { species, crop_rule: rule, no_leaf_below: probe } = JSON.parse(new TextDecoder().decode(files["leafid.json"]));
  const network = await openNetwork(bytes);
  const locator = files["locator.tflite"] && (await openNetwork(files["locator.tflite"]));

  async function look(frame) {
    const mask = await locator?.run(crop(frame, null, locator.side));
    const box = mask ? boxAround(mask, frame.width, frame.height, rule) : null;
    return { box, output: await network.run(crop(frame, box, network.side)) };
  }

  function interpret({ box, output }) {
    const total = species.reduce((sum, _, index) => sum + output[index], 0) || 1;
    const candidates = species.map((label, index) => ({ label, score: output[index] / total })).sort((a, b) => b.score - a.score);
    const [unknown, noLeaf] = output.slice(-2);
    const named = species.some((_, index) => output[index] >= Math.max(unknown, noLeaf));
    const verdict = named ? "named" : noLeaf > unknown || (locator && probe === null && !box) ? "no leaf" : "unknown";
    return { label: named ? candidates[0].label : null, verdict, candidates, box: box && verdict !== "no leaf" ? corners(box) : null };
  }

  return { network, look, interpret, close: () => [network, locator].forEach((each) => each?.close()) };
}

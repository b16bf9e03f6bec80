// Opens a leafid model and runs it on LiteRT.js.
import { corners, crop } from "./crop.js";
import { loadAndCompile, Tensor } from "./litert/core.js";
import { locate } from "./locate.js";

const FORMAT_VERSION = 2, MIN_SCORE = 0.5;
const sum = (values) => values.reduce((total, value) => total + value, 0);
const sureness = (output) => Math.max(...output.slice(0, -2), output.at(-1)) / (1 - output.at(-2) + 1e-7);
const upsideDown = (rgb) => rgb.map((_, at) => rgb[rgb.length - 3 - at + 2 * (at % 3)]);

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

export async function openNetwork(bytes, numThreads = 1) {
  const model = await loadAndCompile(bytes, { accelerator: "wasm", cpuOptions: { numThreads } });
  const side = model.getInputDetails()[0].shape[1];
  async function run(rgb, scores) {
    const inputs = [new Tensor(rgb, [1, side, side, 3]), ...(scores ? [new Tensor(scores, [1, scores.length])] : [])];
    const [output] = await model.run(inputs);
    const values = output.toTypedArray().slice();
    [...inputs, output].forEach((tensor) => tensor.delete());
    return values;
  }
  return { side, run, close: () => model.delete() };
}

// The teacher is slow, so it runs in a worker, which starts when it is first needed.
function openTeacher(bytes, threads) {
  let worker, queue = Promise.resolve();
  const send = (message) =>
    new Promise((resolve, reject) => {
      worker ??= new Worker("teacher.js");
      worker.onmessage = ({ data }) => (data.error ? reject(new Error(data.error)) : resolve(data.output));
      worker.onerror = () => reject(new Error("its worker did not start"));
      worker.postMessage({ ...message, bytes, threads });
      bytes = null;
    });
  return { run: (rgb, scores) => (queue = queue.then(() => send({ rgb, scores }))), close: () => worker?.terminate() };
}

function readModel(bytes) {
  let files, settings;
  try {
    files = appendedFiles(bytes);
    settings = JSON.parse(new TextDecoder().decode(files["leafid.json"]));
  } catch {
    throw new Error("The model is cut short or damaged: export the page again.");
  }
  if (!(settings.format_version <= FORMAT_VERSION)) {
    throw new Error(`The model has format version ${settings.format_version}, and this page reads ${FORMAT_VERSION}: upgrade leafid, and export the page again.`);
  }
  return { files, settings };
}

// `teacherThreads` is asked only where there is a teacher.
export async function openModel(bytes, warn = console.warn, teacherThreads = () => 1) {
  const { files, settings } = readModel(bytes);
  const { species, crop_rule: rule, no_leaf_below: probe } = settings;
  const stages = settings.stages?.length ? settings.stages : [{ branches: settings.branches, graph: null, exit_from: null }], networks = [];
  for (const stage of stages.filter(({ teacher }) => !teacher)) {
    networks.push({ stage, network: await openNetwork(stage.graph ? files[stage.graph] : bytes.slice(0, settings.graph_bytes)) });
  }
  const teacherStage = stages.find(({ teacher }) => teacher);
  let teacher = teacherStage && openTeacher(files[teacherStage.graph], await teacherThreads());
  const locator = files["locator.tflite"] && (await openNetwork(files["locator.tflite"]));

  // Where no leaf stands out, the one box is null, which is the whole frame.
  async function boxes(frame, every) {
    const found = await locate(locator, rule, frame, every);
    return found.length ? found : [null];
  }

  // Runs the stages before the teacher, until one is sure.
  async function predict(frame, box) {
    let prediction;
    for (const { stage, network } of networks) {
      const output = await network.run(crop(frame, box, network.side));
      const sure = sureness(output) >= (stage.exit_from ?? Infinity) && output.at(-2) < stage.exit_unknown_below;
      prediction = { box, output, branches: stage.branches, wantsTeacher: !sure && Boolean(teacher) };
      if (sure) break;
    }
    return prediction;
  }

  async function askTeacher(frame, earlier) {
    try {
      const rgb = crop(frame, earlier.box, teacherStage.input_side);
      let output = await teacher.run(rgb, earlier.output);
      const scores = output.slice(0, -2);
      if (Math.max(...scores) < teacherStage.turn_below * sum(scores)) {
        const again = await teacher.run(upsideDown(rgb), earlier.output), both = output.map((value, index) => Math.sqrt(value * again[index]));
        const total = sum(both);
        output = both.map((value) => value / total);
      }
      return { box: earlier.box, output, branches: teacherStage.branches };
    } catch (error) {
      if (teacher) warn(`The teacher cannot run here (${error.message}), so answers are less accurate.`);
      teacher = null;
      return earlier;
    }
  }

  async function look(frame, every = false) {
    const seen = [];
    for (const box of await boxes(frame, every)) {
      const prediction = await predict(frame, box);
      seen.push(prediction.wantsTeacher ? await askTeacher(frame, prediction) : prediction);
    }
    return seen;
  }

  function interpret({ box, output, branches }) {
    const total = sum(output.slice(0, -2)) || 1;
    const candidates = species.map((label, index) => ({ label, score: output[index] / total })).sort((a, b) => b.score - a.score);
    const [unknown, noLeaf] = output.slice(-2), top = candidates[0].score * total, familiarity = top / (top + Math.max(unknown, noLeaf));
    const empty = noLeaf > Math.max(top, unknown) || (locator && probe === null && unknown > top && !box);
    const verdict = empty ? "no leaf" : Math.min(candidates[0].score, familiarity) >= MIN_SCORE ? "named" : "unknown";
    return { label: verdict === "named" ? candidates[0].label : null, verdict, familiarity, candidates, box: box && !empty ? corners(box) : null, branches };
  }

  const close = () => [...networks.map(({ network }) => network), locator, teacher].forEach((each) => each?.close());
  return { settings, network: teacherStage ? null : networks.at(-1).network, boxes, predict, askTeacher, look, interpret, close };
}

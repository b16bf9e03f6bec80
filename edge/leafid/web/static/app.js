// The page: live camera, a chosen photo, and the choice of a rung.
import { liveCamera } from "./camera.js";
import { photoOf } from "./crop.js";
import { openModel } from "./identifier.js";
import { loadLiteRt, supportsFeature } from "./litert/core.js";
import { steadier } from "./steady.js";
import { choice, openStore } from "./store.js";
import { timeRungs } from "./timing.js";
import { blank, byId, element, notice, show } from "./view.js";

const PHOTO_SIDE = 1000, MOST_THREADS = 4, DEFAULT_MODEL = "model.tflite";
const sheet = element("canvas"), context = sheet.getContext("2d", { willReadFrequently: true });
let store, model, steady, shownPhoto;

function grab(picture, width, height) {
  if (sheet.width !== width || sheet.height !== height) Object.assign(sheet, { width, height });
  Object.assign(context, { fillStyle: "white", imageSmoothingQuality: "high" }).fillRect(0, 0, width, height);
  context.drawImage(picture, 0, 0, width, height);
  return context.getImageData(0, 0, width, height);
}

function present(seen) {
  const leaves = seen.map(model.interpret);
  show(sheet, sheet.width, sheet.height, leaves);
  dispatchEvent(new CustomEvent("leafid", { detail: { ...leaves[0], leaves } }));
}

const camera = liveCamera(async (video, isCurrent) => {
  const start = performance.now(), seen = await steady(grab(video, video.videoWidth, video.videoHeight), byId("every").checked);
  if (!isCurrent()) return;
  present(seen);
  byId("status").textContent = `${(performance.now() - start).toFixed(0)} ms a frame`;
});

// It does not wait, since the user may never answer the browser's question.
function startCamera() {
  shownPhoto = null;
  camera.start();
}

async function identifyShownPhoto() {
  if (shownPhoto) present(await model.look(shownPhoto, byId("every").checked));
}

async function identifyPhoto() {
  const [file] = byId("photo").files;
  byId("photo").value = "";
  if (!file) return;
  const photo = await createImageBitmap(file).catch(() => null);
  if (!photo) {
    shownPhoto = null;
    if (!camera.isOn()) blank("Cannot read that photo");
    const remedy = /\.hei[cf]$/i.test(file.name) ? "Save it as JPEG, or turn HEIC off in the camera app." : "It may be damaged. Choose a JPEG or PNG.";
    throw new Error(`This browser cannot read ${file.name}. ${remedy}`);
  }
  camera.stop();
  // By a power of two, as the command reduces it.
  const scale = 0.5 ** Math.max(0, Math.floor(Math.log2(Math.max(photo.width, photo.height) / PHOTO_SIDE)));
  shownPhoto = photoOf(grab(photo, Math.ceil(photo.width * scale), Math.ceil(photo.height * scale)));
  await identifyShownPhoto();
  byId("status").textContent = file.name;
}

// Threads need another build of the engine. Without it the teacher only takes longer.
async function teacherThreads() {
  const threads = Math.min(navigator.hardwareConcurrency, MOST_THREADS);
  if (!self.crossOriginIsolated || threads < 2 || !(await supportsFeature("relaxedSimd"))) return 1;
  try {
    for (const suffix of ["js", "wasm"]) await store.download(`litert/litert_wasm_threaded_internal.${suffix}`, "Downloading a faster engine");
    return threads;
  } catch {
    return 1;
  }
}

async function opened(url, title) {
  const bytes = new Uint8Array(await (await store.download(url, title)).arrayBuffer());
  return openModel(bytes, (message) => notice("teacher", message), teacherThreads);
}

async function use(url) {
  const next = await opened(url, "Downloading the model"), picked = url !== DEFAULT_MODEL;
  camera.stop();
  model?.close();
  [model, steady] = [next, steadier(next)];
  choice.set(url);
  const { species, branches, stages = [] } = model.settings, early = stages.some((stage) => stage.exit_from);
  byId("model").textContent = `${species.length} species, ${early ? "up to " : ""}rung ${branches}${picked ? " (your choice)" : ""}`;
  byId("times").hidden = true;
}

async function timeLadder() {
  camera.stop();
  shownPhoto = null;
  blank("Timing…");
  const models = [];
  try {
    for (const { url, rung } of store.site.rungs) models.push({ rung, timed: await opened(url, `Downloading rung ${rung.branches}`) });
    const report = await timeRungs(models, grab(await createImageBitmap(await (await fetch("icon-512.png")).blob()), 640, 480));
    const href = URL.createObjectURL(new Blob([JSON.stringify(report, null, 2)], { type: "application/json" }));
    element("a", { href, download: "bench-browser.json" }).click();
    showTimes(report.rungs);
  } catch (error) {
    blank("Not timed");
    throw error;
  } finally {
    models.forEach(({ timed }) => timed.close());
  }
}

function showTimes(rungs) {
  const row = (tag, cells) => element("tr", {}, ...cells.map((cell) => element(tag, {}, cell)));
  const button = (url, name) => element("button", { onclick: action(() => use(url).then(startCamera)), ariaLabel: `Use ${name}` }, "Use");
  const rows = rungs.map(({ branches, p50_ms, p95_ms, top1 }, index) =>
    row("td", [branches, p50_ms.toFixed(2), p95_ms.toFixed(2), `${(100 * top1).toFixed(1)} %`, button(store.site.rungs[index].url, `rung ${branches}`)]),
  );
  const usual = row("td", ["default", "", "", "", button(DEFAULT_MODEL, "the default model")]);
  byId("times").replaceChildren(row("th", ["rung", "p50 ms", "p95 ms", "validation", ""]), ...rows, usual);
  byId("times").hidden = false;
  blank("Times saved");
}

// One action at a time. Its failure stays in view until the next.
const action = (work) => async () => {
  const enable = (on) => document.querySelectorAll("nav button, #times button, #every").forEach((each) => (each.disabled = !on));
  enable(false);
  notice("action", "");
  await (async () => work())().catch((error) => notice("action", error.message));
  enable(Boolean(model));
};

async function start() {
  const build = `litert/litert_wasm_${(await supportsFeature("relaxedSimd")) ? "" : "compat_"}internal`;
  try {
    store = await openStore();
    await store.download(`${build}.wasm`, "Downloading the engine");
    await loadLiteRt("litert/");
    await use(store.site.rungs.find(({ url }) => url === choice.get())?.url ?? DEFAULT_MODEL);
  } catch (error) {
    blank("Could not start");
    throw error;
  }
  byId("retry").hidden = true;
  startCamera();
  const offline = store.keepPage(build).catch(() => false);
  offline.then((works) => (byId("offline").textContent = works ? "Works offline" : "Needs a connection"));
}

byId("camera").onclick = action(startCamera);
byId("choose").onclick = () => byId("photo").click();
byId("photo").onchange = action(identifyPhoto);
byId("every").onchange = action(identifyShownPhoto);
byId("bench").onclick = action(timeLadder);
await action(start)();

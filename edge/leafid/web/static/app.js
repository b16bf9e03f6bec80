// The page: live camera, a chosen photo, and the ladder's benchmark.
import { crop, photoOf } from "./crop.js";
import { openModel } from "./identifier.js";
import { loadLiteRt, supportsFeature } from "./litert/core.js";
import { steadier } from "./steady.js";
import { byId, element, headline, show } from "./view.js";

const PHOTO_SIDE = 1000, TURNS = 5, CALLS_PER_TURN = 10, BURST = 4, SLOW_MS = 100;
const video = element("video", { muted: true, playsInline: true });
const sheet = element("canvas"), context = sheet.getContext("2d", { willReadFrequently: true });
let model, shownPhoto;

function grab(picture, width, height) {
  if (sheet.width !== width || sheet.height !== height) Object.assign(sheet, { width, height });
  Object.assign(context, { fillStyle: "white", imageSmoothingQuality: "high" }).fillRect(0, 0, width, height);
  context.drawImage(picture, 0, 0, width, height);
  return context.getImageData(0, 0, width, height);
}

function present(seen) {
  const leaves = seen.map(model.interpret);
  show(sheet, sheet.width, sheet.height, leaves);
  byId("times").hidden = true;
  dispatchEvent(new CustomEvent("leafid", { detail: { ...leaves[0], leaves } }));
}

function stopCamera() {
  video.srcObject?.getTracks().forEach((track) => track.stop());
  video.srcObject = shownPhoto = null;
}

async function startCamera() {
  if (!navigator.mediaDevices) throw new Error("The camera needs HTTPS or localhost. You can still choose a photo.");
  stopCamera();
  const stream = await navigator.mediaDevices.getUserMedia({ video: { facingMode: "environment", width: 640, height: 480 } });
  video.srcObject = stream;
  await video.play();
  const steady = steadier(model);
  async function onFrame() {
    if (video.srcObject !== stream) return;
    const start = performance.now(), frame = grab(video, video.videoWidth, video.videoHeight);
    present(await steady(frame, byId("every").checked));
    byId("status").textContent = `${(performance.now() - start).toFixed(0)} ms a frame`;
    video.requestVideoFrameCallback(onFrame);
  }
  video.requestVideoFrameCallback(onFrame);
}

async function identifyShownPhoto() {
  if (shownPhoto) present(await model.look(shownPhoto, byId("every").checked));
}

async function identifyPhoto() {
  const [file] = byId("photo").files;
  byId("photo").value = "";
  if (!file) return;
  const photo = await createImageBitmap(file).catch(() => Promise.reject(new Error("This browser cannot read that picture.")));
  stopCamera();
  // By a power of two, as the command reduces it.
  const scale = 0.5 ** Math.max(0, Math.floor(Math.log2(Math.max(photo.width, photo.height) / PHOTO_SIDE)));
  shownPhoto = photoOf(grab(photo, Math.ceil(photo.width * scale), Math.ceil(photo.height * scale)));
  await identifyShownPhoto();
  byId("status").textContent = file.name;
}

// Browsers round their clock to a tenth of a millisecond or worse, so each sample is the mean of a short burst.
async function sample(call, times) {
  const began = performance.now();
  await call();
  const [samples, burst] = performance.now() - began > SLOW_MS ? [1, 1] : [CALLS_PER_TURN, BURST];
  for (let count = 0; count < samples; count++) {
    const start = performance.now();
    for (let repeat = 0; repeat < burst; repeat++) await call();
    times.push((performance.now() - start) / burst);
  }
}

async function timeLadder() {
  stopCamera();
  headline("Timing…");
  const frame = grab(await createImageBitmap(await (await fetch("icon-512.png")).blob()), 640, 480), entries = [];
  for (const { url, rung } of await (await fetch("ladder.json")).json()) entries.push({ rung, timed: await openModel(url), whole: [], alone: [] });
  for (let turn = 0; turn < TURNS; turn++) {
    for (const { timed, whole, alone } of entries) {
      const input = timed.network && crop(frame, null, timed.network.side);
      await sample(async () => (await timed.look(frame)).map(timed.interpret), whole);
      if (input) await sample(() => timed.network.run(input), alone);
      await new Promise((resume) => setTimeout(resume));
    }
  }
  const at = (times, share) => (times.length ? +times.sort((a, b) => a - b)[Math.floor(share * times.length)].toFixed(3) : null);
  const rungs = entries.map(({ rung, timed, whole, alone }) => {
    timed.close();
    const mean_ms = +(whole.reduce((sum, ms) => sum + ms) / whole.length).toFixed(3);
    return { ...rung, mean_ms, p50_ms: at(whole, 0.5), p95_ms: at(whole, 0.95), network_p50_ms: at(alone, 0.5), network_p95_ms: at(alone, 0.95), memory_mb: null };
  });
  const phone = (await navigator.userAgentData?.getHighEntropyValues(["model"]))?.model;
  const device = { name: `${phone || navigator.platform} (browser)`, system: navigator.userAgent, cores: navigator.hardwareConcurrency, runtime: "LiteRT.js" };
  const report = { device, timed: "a 640x480 frame of a drawn leaf, in the browser", threads: 1, accuracy_on: "validation pictures", rungs };
  const href = URL.createObjectURL(new Blob([JSON.stringify(report, null, 2)], { type: "application/json" }));
  element("a", { href, download: "bench-browser.json" }).click();

  const row = (tag, cells) => element("tr", {}, ...cells.map((cell) => element(tag, {}, cell)));
  const rows = rungs.map((rung) => row("td", [rung.branches, rung.p50_ms.toFixed(2), rung.p95_ms.toFixed(2), `${(100 * rung.top1).toFixed(1)} %`]));
  byId("times").replaceChildren(row("th", ["branches", "p50 ms", "p95 ms", "validation"]), ...rows);
  byId("times").hidden = false;
  byId("candidates").replaceChildren();
  headline("Times saved");
}

// One action at a time; its failure is shown, and the others stay within reach.
const action = (work) => async () => {
  const buttons = document.querySelectorAll("button");
  buttons.forEach((button) => (button.disabled = true));
  try {
    await work();
  } catch (error) {
    headline(work === startCamera ? "No camera" : "That did not work");
    byId("status").textContent = error.message;
  }
  buttons.forEach((button) => (button.disabled = !model));
};

async function start() {
  await loadLiteRt("litert/");
  model = await openModel("model.tflite", (message) => (byId("notice").textContent = message));
  const build = (await supportsFeature("relaxedSimd")) ? "wasm_internal" : "wasm_compat";
  navigator.serviceWorker?.register(`offline.js?build=${build}`);
  navigator.serviceWorker?.ready.then(() => (byId("offline").textContent = "Works offline"));
}

byId("camera").onclick = action(startCamera);
byId("choose").onclick = () => byId("photo").click();
byId("photo").onchange = action(identifyPhoto);
byId("every").onchange = action(identifyShownPhoto);
byId("bench").onclick = action(timeLadder);
await action(start)();
if (model) await action(startCamera)();

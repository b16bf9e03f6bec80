// Times a ladder's rungs on this phone, and gives a report that `leafid bench --with` reads.
import { crop } from "./crop.js";

const TURNS = 5, CALLS_PER_TURN = 10, BURST = 4, SLOW_MS = 100;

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

// `models` has each rung's facts as `rung`, and its opened model as `timed`.
export async function timeRungs(models, frame) {
  const entries = models.map((each) => ({ ...each, whole: [], alone: [] }));
  for (let turn = 0; turn < TURNS; turn++) {
    for (const { timed, whole, alone } of entries) {
      const input = timed.network && crop(frame, null, timed.network.side);
      await sample(async () => (await timed.look(frame)).map(timed.interpret), whole);
      if (input) await sample(() => timed.network.run(input), alone);
      await new Promise((resume) => setTimeout(resume));
    }
  }
  const at = (times, share) => (times.length ? +times.sort((a, b) => a - b)[Math.floor(share * times.length)].toFixed(3) : null);
  const rungs = entries.map(({ rung, whole, alone }) => {
    const mean_ms = +(whole.reduce((sum, ms) => sum + ms) / whole.length).toFixed(3);
    return { ...rung, mean_ms, p50_ms: at(whole, 0.5), p95_ms: at(whole, 0.95), network_p50_ms: at(alone, 0.5), network_p95_ms: at(alone, 0.95), memory_mb: null };
  });
  const phone = (await navigator.userAgentData?.getHighEntropyValues(["model"]))?.model;
  const device = { name: `${phone || navigator.platform} (browser)`, system: navigator.userAgent, cores: navigator.hardwareConcurrency, runtime: "LiteRT.js" };
  return { device, timed: "a 640x480 frame of a drawn leaf, in the browser", threads: 1, accuracy_on: "validation pictures", rungs };
}

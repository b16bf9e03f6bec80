// Asks `leafid camera` for its newest frame, again and again.
import { blank, byId, element, show } from "./view.js";

const SILENT_MS = 3000, STALE_SECONDS = 2;

for (;;) {
  let pause = 50;
  try {
    const state = await (await fetch("state.json", { signal: AbortSignal.timeout(SILENT_MS) })).json();
    if (state && (state.ended || state.age_seconds < STALE_SECONDS)) {
      const picture = element("img", { src: state.picture });
      await picture.decode();
      show(picture, ...state.size, state.leaves);
      byId("status").textContent = state.ended ? "The recording has ended" : `${state.frames_per_second.toFixed(1)} frames a second`;
      if (state.ended) pause = 1000;
    } else {
      blank("Waiting for the camera…");
    }
  } catch {
    blank("Not connected");
    pause = 1000;
  }
  await new Promise((resume) => setTimeout(resume, pause));
  await new Promise(requestAnimationFrame);
}

// Asks `leafid camera` for its newest frame, again and again.
import { byId, element, headline, show } from "./view.js";

for (;;) {
  let pause = 50;
  try {
    const state = await (await fetch("state.json")).json();
    if (state) {
      const picture = element("img", { src: state.picture });
      await picture.decode();
      show(picture, ...state.size, state);
      byId("status").textContent = `${state.frames_per_second.toFixed(1)} frames a second`;
      if (state.age_seconds > 2) headline("Waiting for the camera…");
    }
  } catch {
    headline("Not connected");
    pause = 1000;
  }
  await new Promise((resume) => setTimeout(resume, pause));
  await new Promise(requestAnimationFrame);
}

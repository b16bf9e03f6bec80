// The live camera. It restarts when it is lost, and says so when it cannot.
import { blank, element, notice } from "./view.js";

const SILENT_MS = 4000, ASKING_MS = 3000;
const ADVICE = {
  NotAllowedError: "The camera is blocked. Allow it in the browser's settings for this site, then tap Camera.",
  NotFoundError: "This device has no camera.",
  NotReadableError: "Another app is using the camera. Close it, then tap Camera.",
};

// `onFrame` gets the video element for each frame, and the next comes when it has finished.
export function liveCamera(onFrame) {
  const video = element("video", { muted: true, playsInline: true });
  // `turn` changes at each start and stop, so that what was waiting for an earlier one gives up.
  let turn = 0, wanted = false, watchdog;

  function release() {
    turn++;
    clearTimeout(watchdog);
    video.srcObject?.getTracks().forEach((track) => track.stop());
    video.srcObject = null;
  }

  function fail(title, advice) {
    release();
    blank(title);
    notice("camera", `${advice} You can still choose a photo.`);
  }

  async function start() {
    release();
    wanted = true;
    if (!navigator.mediaDevices) return fail("No camera", "The camera needs HTTPS or localhost.");
    const mine = turn;
    let frames = 0;
    const lost = () => mine === turn && (frames ? start() : fail("Camera stopped", "It gives no picture. Tap Camera to try again."));
    const watch = () => (clearTimeout(watchdog), (watchdog = setTimeout(lost, SILENT_MS)));
    async function next() {
      if (mine !== turn) return;
      clearTimeout(watchdog);
      try {
        await onFrame(video, () => mine === turn);
      } catch (error) {
        if (mine === turn) fail("Camera stopped", `A frame could not be named (${error.message}). Tap Camera to try again.`);
      }
      if (mine !== turn) return;
      frames++;
      watch();
      video.requestVideoFrameCallback(next);
    }
    blank("Starting the camera…");
    watchdog = setTimeout(() => notice("camera", "Answer the browser's question about the camera, or choose a photo."), ASKING_MS);
    try {
      const stream = await navigator.mediaDevices.getUserMedia({ video: { facingMode: "environment", width: 640, height: 480 } });
      if (mine !== turn) return stream.getTracks().forEach((track) => track.stop());
      notice("camera", "");
      // A muted track, as under the lock screen or a call, may deliver black frames.
      for (const track of stream.getTracks()) track.onended = track.onmute = lost;
      video.srcObject = stream;
      watch();
      await video.play();
      video.requestVideoFrameCallback(next);
    } catch (error) {
      if (mine === turn) fail("No camera", ADVICE[error.name] ?? `The camera did not start (${error.message}). Tap Camera to try again.`);
    }
  }

  function stop() {
    release();
    wanted = false;
    notice("camera", "");
  }

  document.addEventListener("visibilitychange", () => {
    if (!wanted) return;
    if (!document.hidden) return start();
    release();
    blank("Paused");
  });
  return { start, stop, isOn: () => Boolean(video.srcObject) };
}

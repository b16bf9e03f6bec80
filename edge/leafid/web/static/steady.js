// Keeps the answer steady on video, by the rule of leafid.SteadyIdentifier.
import { crop } from "./crop.js";

const NEWEST_WEIGHT = 0.3, HOLDER_BONUS = 1.6, FRAMES_TO_FOLLOW = 4, GLIMPSE_SIDE = 32, CUT = 14;
const best = (scores) => scores.reduce((top, score, index) => (score > scores[top] ? index : top), 0);

export function steadier() {
  let glimpse, average, held, challenger, streak;
  return (frame, output) => {
    const before = glimpse, newest = best(output);
    glimpse = crop(frame, null, GLIMPSE_SIDE);
    const cut = !before || glimpse.reduce((sum, value, index) => sum + Math.abs(value - before[index]), 0) > CUT * glimpse.length;
    [streak, challenger] = [newest === challenger ? streak + 1 : 1, newest];
    if (cut || (newest !== held && streak >= FRAMES_TO_FOLLOW)) [average, held] = [output, newest];
    average = average.map((score, index) => score + NEWEST_WEIGHT * (output[index] - score));
    const shown = average.slice();
    if (best(shown) !== held) shown[held] *= HOLDER_BONUS;
    held = best(shown);
    return shown;
  };
}

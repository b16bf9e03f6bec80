// Keeps the answer steady on video, by the rule of leafid.SteadyIdentifier.
import { crop } from "./crop.js";

const NEWEST_WEIGHT = 0.3, HOLDER_BONUS = 1.6, FRAMES_TO_FOLLOW = 4, GLIMPSE_SIDE = 32, CUT = 14;
const best = (scores) => scores.reduce((top, score, index) => (score > scores[top] ? index : top), 0);
const isCut = (before, after) => after.reduce((sum, value, index) => sum + Math.abs(value - before[index]), 0) > CUT * after.length;

// Asks the teacher about one unsure frame after another. An answer stands while the scene does.
function backgroundTeacher(model) {
  let running, askedAbout, answer;
  return (prediction, frame, glimpse) => {
    if (!prediction.wantsTeacher) {
      askedAbout = answer = null;
    } else if (!running) {
      [running, askedAbout] = [true, glimpse];
      model.askTeacher(frame, prediction).then((taught) => ([running, answer] = [false, askedAbout && { glimpse, taught }]));
    }
    return answer && !isCut(answer.glimpse, glimpse) ? { ...answer.taught, box: prediction.box } : prediction;
  };
}

export function steadier(model) {
  const improved = backgroundTeacher(model);
  let glimpse, average, held, challenger, streak;
  return async (frame) => {
    const before = glimpse;
    glimpse = crop(frame, null, GLIMPSE_SIDE);
    const prediction = improved(await model.predict(frame), frame, glimpse), { output } = prediction, newest = best(output);
    [streak, challenger] = [newest === challenger ? streak + 1 : 1, newest];
    if (!before || isCut(before, glimpse) || (newest !== held && streak >= FRAMES_TO_FOLLOW)) [average, held] = [output, newest];
    average = average.map((score, index) => score + NEWEST_WEIGHT * (output[index] - score));
    const shown = average.slice();
    if (best(shown) !== held) shown[held] *= HOLDER_BONUS;
    held = best(shown);
    return { ...prediction, output: shown };
  };
}

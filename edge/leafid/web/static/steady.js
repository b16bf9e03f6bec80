// Keeps the answer steady on video, by the rule of leafid.SteadyIdentifier.
import { crop, lengthOf, square } from "./crop.js";
import { follower, meanChange } from "./following.js";
import { distance } from "./locate.js";

const STEP_MS = 1000 / 30, NEWEST_WEIGHT = 0.3, HOLDER_BONUS = 1.6, STEPS_TO_FOLLOW = 4, GLIMPSE_SIDE = 32, CUT = 14;
const best = (scores) => scores.reduce((top, score, index) => (score > scores[top] ? index : top), 0);
const isCut = (before, after) => meanChange(before, after) > CUT;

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

// The recent scores of one leaf. A cut is looked for in the `watched` part of the frame.
function smoother(model) {
  const improved = backgroundTeacher(model), skips = follower();
  let glimpse, average, held, challenger, streak, last, final = false, time = -Infinity;
  return async (frame, box, watched, now) => {
    if (skips(frame, box, final) && last) return { ...last, box };
    const before = glimpse, steps = Math.min(1, (now - time) / STEP_MS + 0.01);
    [glimpse, time] = [crop(frame, watched, GLIMPSE_SIDE), now];
    const prediction = improved(await model.predict(frame, box), frame, glimpse), { output } = prediction, newest = best(output);
    [streak, challenger] = [newest === challenger ? streak + steps : steps, newest];
    if (!before || isCut(before, glimpse) || (newest !== held && streak >= STEPS_TO_FOLLOW)) [average, held] = [output, newest];
    average = average.map((score, index) => score + (1 - (1 - NEWEST_WEIGHT) ** steps) * (output[index] - score));
    const shown = average.slice();
    if (best(shown) !== held) shown[held] *= HOLDER_BONUS;
    held = best(shown);
    [last, final] = [{ ...prediction, output: shown }, held === newest && !prediction.wantsTeacher];
    return last;
  };
}

export function steadier(model) {
  const largest = smoother(model);
  let followed = [];
  return async (frame, every) => {
    const now = performance.now(), boxes = await model.boxes(frame, every), free = followed, seen = [];
    followed = [];
    if (!every || !boxes[0]) return [await largest(frame, boxes[0], null, now)];
    for (const box of boxes) {
      const away = (other) => distance(box.centre, other.box.centre), [nearest] = free.sort((a, b) => away(a) - away(b));
      const next = nearest && away(nearest) < lengthOf(box) / 2 ? free.shift().next : smoother(model);
      followed.push({ box, next });
      seen.push(await next(frame, box, square(box.centre, lengthOf(box)), now));
    }
    return seen;
  };
}

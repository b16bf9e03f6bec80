// Follows a leaf that moves, by the rule of leafid.model.following. A still leaf is only a special case here.
import { corners, crop, lengthOf } from "./crop.js";
import { distance } from "./locate.js";

const SAMPLED_SIDE = 32, GLIMPSE_SIDE = 8, SAME_LOOK = 5, MOST_SKIPPED = 7, LEAST_STEP = 0.03, STEADY_STEP = 0.6;
const RIM = 0.2, SHORT_STEP = 0.5;

export const meanChange = (before, after) => after.reduce((sum, value, index) => sum + Math.abs(value - before[index]), 0) / after.length;

// The same whichever way the box points along its leaf.
function glimpseOf(frame, box) {
  const rgb = crop(frame, box, SAMPLED_SIDE), cells = GLIMPSE_SIDE ** 2, span = SAMPLED_SIDE / GLIMPSE_SIDE, means = new Float32Array(3 * cells);
  for (let pixel = 0; pixel < SAMPLED_SIDE ** 2; pixel++) {
    const cell = Math.floor(pixel / SAMPLED_SIDE / span) * GLIMPSE_SIDE + Math.floor((pixel % SAMPLED_SIDE) / span);
    for (let channel = 0; channel < 3; channel++) {
      const share = rgb[3 * pixel + channel] / (2 * span * span);
      means[3 * cell + channel] += share;
      means[3 * (cells - 1 - cell) + channel] += share;
    }
  }
  return means;
}

function crossesEdge(box, { width, height }, step, before) {
  const moved = Math.hypot(...step);
  if (moved <= LEAST_STEP * lengthOf(box) || corners(box).every(([x, y]) => x >= 0 && y >= 0 && x <= width && y <= height)) return false;
  const atRim = [width, height].some((side, axis) => Math.abs(box.centre[axis] / side - 0.5) > 0.5 - RIM);
  return distance(step, before) < STEADY_STEP * moved || (atRim && moved < SHORT_STEP * lengthOf(box));
}

// Gives a function that says whether the last answer can stand for a frame. `final` says whether it has stopped changing.
export function follower() {
  let centre = null, step = [0, 0], glimpse = null, confirmed = false, skipped = 0;
  return (frame, box, final) => {
    const before = step;
    step = box && centre ? box.centre.map((at, axis) => at - centre[axis]) : [0, 0];
    confirmed &&= !box === !centre;
    centre = box?.centre;
    const crossing = box && crossesEdge(box, frame, step, before);
    const now = crossing ? null : glimpseOf(frame, box), same = final && now && glimpse && meanChange(glimpse, now) < SAME_LOOK;
    const skips = skipped < MOST_SKIPPED && (crossing || (same && confirmed));
    if (skips) skipped++;
    else [glimpse, confirmed, skipped] = [now, same, 0];
    return skips;
  };
}

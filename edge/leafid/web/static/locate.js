// The locating rule of docs/model-file.md.
import { crop, lengthOf, square } from "./crop.js";

const MOST_LEAVES = 24, MOST_TRIES = 3, GLIMPSED = 128, GLIMPSED_CELLS = 1, CLOSE_UP_LENGTHS = 1.6, LEAST_CLOSE_UP = 0.25;
export const distance = ([x, y], [otherX, otherY]) => Math.hypot(x - otherX, y - otherY);

function blobs(mask, side, faint) {
  const seen = mask.map((value) => value <= faint), found = [];
  for (let start = 0; start < mask.length; start++) {
    if (seen[start]) continue;
    seen[start] = 1;
    const cells = [start];
    for (const cell of cells) {
      const column = cell % side, row = (cell - column) / side;
      for (let y = Math.max(row - 1, 0); y <= Math.min(row + 1, side - 1); y++) {
        for (let x = Math.max(column - 1, 0); x <= Math.min(column + 1, side - 1); x++) {
          if (!seen[y * side + x]) cells.push(y * side + x);
          seen[y * side + x] = 1;
        }
      }
    }
    found.push({ cells, mass: cells.reduce((sum, cell) => sum + mask[cell], 0) });
  }
  return found.sort((a, b) => b.mass - a.mass);
}

function boxOf({ cells, mass }, mask, width, height, rule) {
  const side = Math.sqrt(mask.length);
  const cellWidth = width / side, cellHeight = height / side;
  const mean = (of) => cells.reduce((sum, cell) => sum + mask[cell] * of(((cell % side) + 0.5) * cellWidth, (Math.floor(cell / side) + 0.5) * cellHeight), 0) / mass;
  const centre = [mean((x) => x), mean((_, y) => y)];
  const xx = mean((x) => (x - centre[0]) ** 2) + cellWidth ** 2 / 12;
  const yy = mean((_, y) => (y - centre[1]) ** 2) + cellHeight ** 2 / 12;
  const xy = mean((x, y) => (x - centre[0]) * (y - centre[1]));
  const spread = Math.hypot((xx - yy) / 2, xy);
  let along = (xx + yy) / 2 + spread, across = (xx + yy) / 2 - spread, angle = Math.atan2(2 * xy, yy - xx) / 2;
  if (along < rule.turned_from ** 2 * across) [along, across, angle] = [yy, xx, 0];
  const long = rule.reach * Math.sqrt(along), short = Math.sqrt(long * rule.reach * Math.sqrt(across));
  return { centre, right: [short * Math.cos(angle), -short * Math.sin(angle)], down: [long * Math.sin(angle), long * Math.cos(angle)] };
}

function boxesAround(mask, width, height, rule) {
  const found = blobs(mask, Math.sqrt(mask.length), rule.faint);
  if (found[0]?.mass < rule.least_share * found.reduce((sum, blob) => sum + blob.mass, 0)) return [];
  const reaches = ({ cells, mass }, leastCells, peak) => mass >= leastCells * 255 && cells.some((cell) => mask[cell] >= peak);
  return found
    .map((blob) => ({ blob, sure: reaches(blob, rule.least_cells, rule.sure) }))
    .filter(({ blob, sure }) => sure || (rule.close_up_below && reaches(blob, GLIMPSED_CELLS, GLIMPSED)))
    .map(({ blob, sure }) => ({ box: boxOf(blob, mask, width, height, rule), sure }));
}

export const boxAround = (...given) => boxesAround(...given).find(({ sure }) => sure)?.box ?? null;

function vivid(rgb) {
  const mean = [0, 0, 0], result = new Uint8ClampedArray(rgb.length);
  rgb.forEach((value, at) => (mean[at % 3] += (3 * value) / rgb.length));
  for (let at = 0; at < rgb.length; at += 3) {
    const light = (rgb[at] + rgb[at + 1] + rgb[at + 2] - mean[0] - mean[1] - mean[2]) / 3;
    for (let channel = 0; channel < 3; channel++) result[at + channel] = 128 + 2 * (rgb[at + channel] - mean[channel]) - 1.4 * light;
  }
  return new Uint8Array(result.buffer);
}

// The box of the largest leaf, or with `every` of each leaf, largest first.
export async function locate(locator, rule, frame, every) {
  if (!locator || rule.sure > 255) return [];
  const short = Math.min(frame.width, frame.height);

  async function maskOf(part) {
    const thumbnail = crop(frame, part, locator.side), mask = await locator.run(thumbnail);
    if (!rule.second_look || mask.some((value) => value >= rule.sure)) return mask;
    return (await locator.run(vivid(thumbnail))).map((value, cell) => Math.max(value, mask[cell]));
  }

  async function inCloseUp(rough) {
    const side = Math.max(CLOSE_UP_LENGTHS * lengthOf(rough), LEAST_CLOSE_UP * short), offCentre = ({ box }) => distance(box.centre, [side / 2, side / 2]);
    const found = boxesAround(await maskOf(square(rough.centre, side)), side, side, rule).filter(({ sure }) => sure);
    const box = found.sort((a, b) => offCentre(a) - offCentre(b))[0]?.box;
    return box && { ...box, centre: box.centre.map((at, axis) => at + rough.centre[axis] - side / 2) };
  }

  const boxes = [], rough = boxesAround(await maskOf(null), frame.width, frame.height, every ? { ...rule, least_share: 0 } : rule);
  for (const { box: first, sure } of rough.slice(0, every ? MOST_LEAVES : MOST_TRIES)) {
    const box = lengthOf(first) < (rule.close_up_below ?? 0) * short ? await inCloseUp(first) : sure && first;
    if (box && boxes.every((other) => distance(box.centre, other.centre) > Math.hypot(...box.right) / 2)) boxes.push(box);
    if (boxes.length && !every) break;
  }
  return boxes;
}

// The locate-and-crop rule of docs/model-file.md. A frame is an ImageData; a box is {centre, right, down}.

export function crop({ data, width, height }, box, side) {
  const { centre, right, down } = box ?? { centre: [width / 2, height / 2], right: [width / 2, 0], down: [0, height / 2] };
  const rgb = new Uint8Array(side * side * 3);
  const [stepX, stepY] = right.map((part) => (2 * part) / side);
  // A pixel is one word, in which red and blue are far enough apart to be blended by one multiplication.
  const pixels = new Uint32Array(data.buffer, data.byteOffset, width * height);
  const blend = (a, b, share) => ((Math.imul(a & 0xff00ff, 256 - share) + Math.imul(b & 0xff00ff, share) + 0x800080) >>> 8) & 0xff00ff;
  for (let row = 0, out = 0; row < side; row++) {
    const along = (2 * row + 1) / side - 1;
    let x = centre[0] + down[0] * along - right[0] + stepX / 2 - 0.5;
    let y = centre[1] + down[1] * along - right[1] + stepY / 2 - 0.5;
    for (let column = 0; column < side; column++, x += stepX, y += stepY) {
      const fixedX = (256 * (x < 0 ? 0 : x > width - 1 ? width - 1 : x) + 0.5) | 0;
      const fixedY = (256 * (y < 0 ? 0 : y > height - 1 ? height - 1 : y) + 0.5) | 0;
      const shareX = fixedX & 255, shareY = fixedY & 255;
      const at = (fixedY >> 8) * width + (fixedX >> 8), next = shareX ? 1 : 0, below = shareY ? width : 0;
      const a = pixels[at], b = pixels[at + next], c = pixels[at + below], d = pixels[at + below + next];
      const redBlue = blend(blend(a, b, shareX), blend(c, d, shareX), shareY);
      rgb[out++] = redBlue;
      rgb[out++] = blend(blend(a >> 8, b >> 8, shareX), blend(c >> 8, d >> 8, shareX), shareY);
      rgb[out++] = redBlue >> 16;
    }
  }
  return rgb;
}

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

export function boxAround(mask, width, height, rule) {
  const side = Math.sqrt(mask.length), found = blobs(mask, side, rule.faint);
  const { cells, mass } = found[0] ?? { cells: [], mass: 0 };
  const total = found.reduce((sum, blob) => sum + blob.mass, 0);
  if (mass < rule.least_share * total || mass < rule.least_cells * 255 || !cells.some((cell) => mask[cell] >= rule.sure)) return null;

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

export const corners = ({ centre, right, down }) =>
  [[-1, -1], [1, -1], [1, 1], [-1, 1]].map(([across, along]) => centre.map((at, axis) => at + across * right[axis] + along * down[axis]));

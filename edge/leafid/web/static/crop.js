// The crop of docs/model-file.md. A frame is an ImageData, or a photo made of one; a box is {centre, right, down}.
const LONGEST_SAMPLED = 640;

export const lengthOf = ({ right, down }) => 2 * Math.max(Math.hypot(...right), Math.hypot(...down));
export const square = (centre, side) => ({ centre, right: [side / 2, 0], down: [0, side / 2] });

function halved({ data, width, height }) {
  const half = { width: width >> 1, height: height >> 1, data: new Uint8ClampedArray(4 * (width >> 1) * (height >> 1)) };
  for (let row = 0, out = 0; row < half.height; row++) {
    for (let byte = 0; byte < 4 * half.width; byte++) {
      const at = 8 * row * width + 2 * byte - (byte & 3), below = at + 4 * width;
      half.data[out++] = (data[at] + data[at + 4] + data[below] + data[below + 4] + 2) >> 2;
    }
  }
  return half;
}

// A still picture: its pixels are averaged before they are sampled.
export function photoOf(frame) {
  const halvings = [frame];
  for (let last = frame; Math.max(last.width, last.height) > LONGEST_SAMPLED && Math.min(last.width, last.height) > 1; ) halvings.push((last = halved(last)));
  return { width: frame.width, height: frame.height, halvings };
}

export function crop(frame, box, side) {
  const { halvings } = frame;
  if (!halvings || !box) return sampled(halvings?.at(-1) ?? frame, box, side);
  const level = Math.min(Math.max(0, Math.ceil(Math.log2(lengthOf(box) / LONGEST_SAMPLED))), halvings.length - 1);
  const [centre, right, down] = [box.centre, box.right, box.down].map((vector) => vector.map((part) => part / 2 ** level));
  return sampled(halvings[level], { centre, right, down }, side);
}

function sampled({ data, width, height }, box, side) {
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

export const corners = ({ centre, right, down }) =>
  [[-1, -1], [1, -1], [1, 1], [-1, 1]].map(([across, along]) => centre.map((at, axis) => at + across * right[axis] + along * down[axis]));

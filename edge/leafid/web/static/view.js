// Shows a result. Species names only ever go into textContent.
export const byId = (id) => document.getElementById(id);

export function element(tag, properties, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

export function headline(text, named = false) {
  // A screen reader announces every write, even of the same words.
  if (byId("answer").textContent !== text) byId("answer").textContent = text;
  byId("answer").className = named ? "named" : "";
}

const NAMED = "#4cc13a", DOUBTED = "#f2c14e";
const percent = (score) => `${Math.round(100 * score)} %`;

function outline(context, { label, box }, number) {
  const unit = Math.max(context.canvas.width, context.canvas.height) / 140;
  Object.assign(context, { strokeStyle: label ? NAMED : DOUBTED, lineWidth: unit, lineJoin: "round" }).beginPath();
  for (const [x, y] of box) context.lineTo(x, y);
  context.closePath();
  context.stroke();
  if (!number) return;
  const [x, y] = [0, 1].map((axis) => (box[0][axis] + box[2][axis]) / 2);
  Object.assign(context, { font: `bold ${8 * unit}px sans-serif`, textAlign: "center", textBaseline: "middle", strokeStyle: "black", fillStyle: "white" });
  context.strokeText(number, x, y);
  context.fillText(number, x, y);
}

// A score is only shown beside a name: beside "unknown" it would mislead.
const row = (text, score) =>
  element("li", {}, element("span", {}, text), ...(score === undefined ? [] : [element("span", {}, percent(score)), element("progress", { value: score })]));

export function show(picture, width, height, results) {
  const context = Object.assign(byId("picture"), { width, height }).getContext("2d");
  context.drawImage(picture, 0, 0, width, height);
  const leaves = results.filter(({ verdict }) => verdict !== "no leaf"), several = leaves.length > 1;
  leaves.forEach((leaf, index) => leaf.box && outline(context, leaf, several && index + 1));
  const { label, candidates = [] } = leaves[0] ?? {};
  headline(several ? `${leaves.length} leaves` : (label ?? (leaves.length ? "Unknown species" : "No leaf")), several || Boolean(label));
  const rows = several
    ? leaves.map((leaf, index) => row(`${index + 1}. ${leaf.label ?? "Unknown species"}`, leaf.label ? leaf.candidates[0].score : undefined))
    : candidates.slice(0, 3).map((each) => (label ? row(each.label, each.score) : row(`Nearest: ${each.label}`)));
  byId("candidates").replaceChildren(...rows);
}

// Takes away an answer that no longer holds.
export function blank(text) {
  byId("picture").width += 0;
  byId("candidates").replaceChildren();
  byId("status").textContent = "";
  headline(text);
}

// Each topic's message lasts until that topic has another, or none.
const notices = new Map();
export function notice(topic, text) {
  notices.set(topic, text);
  byId("notice").replaceChildren(...[...notices.values()].filter(Boolean).map((each) => element("p", {}, each)));
}

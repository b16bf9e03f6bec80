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

export function show(picture, width, height, { label, verdict, candidates, box }) {
  const context = Object.assign(byId("picture"), { width, height }).getContext("2d");
  context.drawImage(picture, 0, 0, width, height);
  if (box) {
    Object.assign(context, { strokeStyle: label ? "#4cc13a" : "#f2c14e", lineWidth: width / 140, lineJoin: "round" });
    for (const [x, y] of box) context.lineTo(x, y);
    context.closePath();
    context.stroke();
  }
  headline(label ?? (verdict === "unknown" ? "Unknown species" : "No leaf"), label !== null);
  const row = ({ label, score }) =>
    element("li", {}, element("span", {}, label), element("span", {}, `${Math.round(100 * score)} %`), element("progress", { value: score }));
  byId("candidates").replaceChildren(...(verdict === "no leaf" ? [] : candidates.slice(0, 3).map(row)));
}

// Boxes in layers, each above those that it requires, with arrows between them.

import { svg } from "./dom.js";

/** @typedef {{ id: string, href: string, label: string, tone?: string, content: SVGElement[] }} Box */

export const [WIDTH, HEIGHT] = [190, 70];
const [GAP, LAYER_GAP, ROW_GAP] = [18, 56, 14];

/** How many arrows lead from each box to the ground. A cycle is cut where it is met.
 * @param {Box[]} boxes @param {[string, string][]} arrows @returns {Map<string, number>} */
function heights(boxes, arrows) {
  /** @type {Map<string, number>} */
  const known = new Map();
  /** @type {(id: string) => number} */
  const height = (id) => {
    if (!known.has(id)) {
      known.set(id, 0);
      known.set(id, Math.max(0, ...arrows.filter(([from]) => from === id).map(([, to]) => height(to) + 1)));
    }
    return known.get(id) ?? 0;
  };
  boxes.forEach((box) => height(box.id));
  return known;
}

/** @param {Box[]} boxes @param {[string, string][]} arrows @param {number} room The width that there is. @returns {SVGElement} */
export function diagram(boxes, arrows, room) {
  const levels = heights(boxes, arrows);
  const layers = [...new Set(levels.values())].sort((a, b) => b - a).map((level) => boxes.filter((box) => levels.get(box.id) === level));
  const columns = Math.max(1, Math.min(Math.floor(room / (WIDTH + GAP)), Math.max(...layers.map((it) => it.length))));
  /** @type {Map<string, [number, number]>} */
  const places = new Map();
  let y = 4;
  for (const layer of layers) {
    for (let first = 0; first < layer.length; first += columns) {
      const row = layer.slice(first, first + columns);
      row.forEach((box, index) => places.set(box.id, [GAP / 2 + (index + (columns - row.length) / 2) * (WIDTH + GAP), y]));
      y += HEIGHT + ROW_GAP;
    }
    y += LAYER_GAP - ROW_GAP;
  }
  const lines = arrows.map(([from, to]) => {
    const [[x1, y1], [x2, y2]] = [places.get(from) ?? [0, 0], places.get(to) ?? [0, 0]];
    const [start, end] = y2 > y1 ? [y1 + HEIGHT, y2 - 2] : [y1, y2 + HEIGHT + 2];
    const middle = (start + end) / 2;
    return svg("path", { class: "arrow", "marker-end": "url(#tip)", d: `M${x1 + WIDTH / 2},${start} C${x1 + WIDTH / 2},${middle} ${x2 + WIDTH / 2},${middle} ${x2 + WIDTH / 2},${end}` });
  });
  const shapes = boxes.map(({ id, href, label, tone, content }) => {
    const frame = svg("rect", { class: "box", width: WIDTH, height: HEIGHT, rx: 8 });
    return svg("a", { href, class: tone, "aria-label": label, transform: `translate(${places.get(id)})` }, svg("title", {}, label), frame, ...content);
  });
  const tip = svg("marker", { id: "tip", viewBox: "0 0 8 8", refX: 7, refY: 4, markerWidth: 8, markerHeight: 8, orient: "auto" }, svg("path", { d: "M0,0 L8,4 L0,8 z" }));
  return svg("svg", { class: "map", width: columns * (WIDTH + GAP), height: y - LAYER_GAP + 4, role: "group", "aria-label": "Topology" }, tip, ...lines, ...shapes);
}

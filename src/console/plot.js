// One attribute over time, against the thresholds of triggers, with their firings.

import { clock, svg } from "./dom.js";

/** @typedef {{ points: [number, number, string][], thresholds: { trigger: string, text: string, amount: number }[] }} Series */
/** @typedef {{ since: string, until: string, series: Record<string, Series>, firings: { trigger: string, time: string, seq: number }[] }} Chart */

const [WIDTH, HEIGHT, LEFT, RIGHT, TOP, BOTTOM] = [760, 190, 76, 14, 20, 24];

/** @param {string} name @param {Chart} chart @param {(question: Record<string, number>) => void} explain @returns {SVGElement} */
export function plot(name, chart, explain) {
  const { points, thresholds } = chart.series[name];
  const [start, end] = [Math.max(Date.parse(chart.since), points[0][0]), Date.parse(chart.until)];
  const byAmount = [...points].sort((a, b) => a[1] - b[1]);
  const [least, greatest] = [byAmount[0], byAmount[byAmount.length - 1]];
  const amounts = [least[1], greatest[1], ...thresholds.map((it) => it.amount)];
  const margin = (Math.max(...amounts) - Math.min(...amounts)) / 10 || 1;
  const [low, high] = [Math.min(...amounts) - margin, Math.max(...amounts) + margin];
  /** @type {(time: number) => number} */
  const x = (time) => LEFT + ((WIDTH - LEFT - RIGHT) * Math.max(0, time - start)) / Math.max(1, end - start);
  /** @type {(amount: number) => number} */
  const y = (amount) => TOP + ((HEIGHT - TOP - BOTTOM) * (high - amount)) / (high - low);
  /** @type {(amount: number, kind: string) => SVGElement} */
  const level = (amount, kind) => svg("line", { class: kind, x1: LEFT, x2: WIDTH - RIGHT, y1: y(amount), y2: y(amount) });

  const labelled = y(least[1]) - y(greatest[1]) < 14 ? [greatest] : [least, greatest];
  const scale = labelled.flatMap(([, amount, text]) => [level(amount, "grid"), svg("text", { class: "small", x: LEFT - 6, y: y(amount) + 4, "text-anchor": "end" }, text.slice(0, 11))]);
  const times = ["start", "middle", "end"].map((anchor, index) => {
    const time = start + ((end - start) * index) / 2;
    return svg("text", { class: "small", x: x(time), y: HEIGHT - 6, "text-anchor": anchor }, clock(time));
  });
  const limits = thresholds.flatMap((it) => [level(it.amount, "threshold warn"), svg("text", { class: "toned warn", x: LEFT + 4, y: y(it.amount) - 5 }, `${it.trigger} ${it.text}`)]);
  const own = chart.firings.filter((firing) => thresholds.length === 0 || thresholds.some((it) => it.trigger === firing.trigger));
  const firings = own.map(({ trigger, time, seq }) => {
    const at = x(Date.parse(time));
    const mark = svg("path", { class: "mark", d: `M${at - 6},4 h12 l-6,11 z` });
    const line = svg("line", { class: "firing", x1: at, x2: at, y1: 12, y2: HEIGHT - BOTTOM });
    return svg("g", { class: "good", click: () => explain({ record: seq }) }, svg("title", {}, `${trigger} fired at ${clock(time)}`), line, mark);
  });
  // A value is in force until the next one.
  const steps = `M${x(points[0][0])},${y(points[0][1])}${points.map(([time, amount]) => `H${x(time)}V${y(amount)}`).join("")}H${WIDTH - RIGHT}`;
  const label = `${name} from ${least[2]} to ${greatest[2]}, with ${own.length} firings`;
  return svg("svg", { class: "plot", viewBox: `0 0 ${WIDTH} ${HEIGHT}`, role: "img", "aria-label": label }, ...scale, ...times, ...firings, svg("path", { class: "values", d: steps }), ...limits);
}

// One run: what caused it, what it asks, and its steps as a timeline.

import { attempt, get, post, repeat } from "./api.js";
import { address, badge, clock, html, nodeLink, show, svg, tone } from "./dom.js";

/** @typedef {import("./api.js").Run} Run */

/** @type {(run: Run) => string} */
export const origin = (run) => (run.trigger ? `${run.policy}/${run.trigger}` : (run.workflow ?? run.lifecycle ?? "target_changed"));

/** @param {import("./api.js").Step} step @param {number} first @param {number} last @returns {HTMLElement} */
function stepView(step, first, last) {
  const from = step.started ? Date.parse(step.started) : null;
  const until = step.ended ? Date.parse(step.ended) : last;
  const seconds = from !== null && step.ended ? ` for ${((until - from) / 1000).toFixed(1)} s` : "";
  const time = from !== null && html("span", { class: "faint" }, ` from ${clock(from)}${seconds}`);
  /** @type {(milliseconds: number) => number} */
  const share = (milliseconds) => Math.round((99 * milliseconds) / Math.max(1, last - first));
  const bar = from !== null && svg("svg", { class: "span", "aria-hidden": "true" }, svg("rect", { class: tone(step.status), x: `${share(from - first)}%`, width: `${1 + share(until - from)}%`, height: 6 }));
  const line = html("p", {}, badge(step.status), ` ${step.operation}${step.host ? ` on ${step.host}` : ""}`, time);
  const output = step.output && html("pre", { tabindex: 0, "data-key": step.operation }, step.output);
  return html("li", { class: `level-${Math.min(step.level ?? 0, 3)}` }, line, bar, step.reason && html("p", { class: "faint" }, step.reason), output);
}

/** What a person needs to know before answering for the run.
 * @param {Run} run @returns {HTMLElement[]} */
export function background(run) {
  const sections = run.alert ? [run.cause?.labels, run.cause?.annotations] : [];
  const alert = sections.map((it) => Object.entries(it ?? {}).map(([key, value]) => `${key}: ${value}`).join(", "));
  const holds = (run.holds ?? []).map((it) => `${clock(it.time)} held by ${it.reason}`);
  return [run.waiting_for && `Waiting for ${run.waiting_for}`, ...alert, ...holds].filter(Boolean).map((it) => html("p", { class: "faint" }, it));
}

/** @param {Run} run @param {import("./dom.js").Child} [answers] @returns {import("./dom.js").Child[]} */
export function details(run, answers) {
  const times = run.steps.flatMap((it) => [it.started, it.ended]).flatMap((it) => (it ? [Date.parse(it)] : []));
  const last = Math.max(...times, run.status === "running" ? Date.now() : 0);
  const timeline = html("ol", { class: "timeline" }, ...run.steps.map((it) => stepView(it, Math.min(...times), last)));
  const attempts = (run.attempts ?? []).map((it, index) => `Attempt ${index + 1} ${it.status}: ${it.reason ?? ""}`);
  const people = (run.interventions ?? []).map((it) => `${it.action} by ${it.by}${it.reason ? `: ${it.reason}` : ""}`);
  const notes = [...attempts, ...people].map((it) => html("p", { class: "faint" }, it));
  const link = html("p", { class: "faint" }, "Run ", html("a", { href: address("runs", { id: run.id }) }, run.id));
  const title = run.policy ? html("a", { href: address("policies", { name: run.policy }) }, origin(run)) : origin(run);
  return [html("h2", {}, title, " on ", nodeLink(run.node)), html("p", {}, badge(run.approval ? "awaiting_approval" : run.status), ` ${run.reason ?? ""}`), ...background(run), answers, timeline, ...notes, link];
}

/** @param {import("./api.js").Page} page @param {string} id @returns {void} */
export function runPage({ root, signal, may }, id) {
  const card = html("section", { class: "card run", id: "run" });
  const path = `v1/runs/${encodeURIComponent(id)}`;
  /** @type {(verb: string, style?: string) => HTMLElement} */
  const button = (verb, style) => html("button", { class: style, "data-key": verb, click: () => attempt("order", () => post(`${path}/${verb.toLowerCase()}`).then(refresh)) }, verb);
  /** @returns {Promise<void>} */
  async function refresh() {
    /** @type {Run} */
    const run = await get(path);
    const buttons = may("approve") ? [button("Approve", "primary"), button("Reject")] : ["Answering needs the role approve."];
    const expiry = run.approval && !run.approval.restored && html("p", { class: "faint" }, `The question expires at ${clock(run.approval.expires)}.`);
    show(card, ...details(run, run.approval && html("div", {}, expiry, html("div", { class: "answers" }, ...buttons))));
  }
  show(root, html("h1", {}, html("a", { href: "#runs" }, "Runs")), card);
  // A button must not be replaced between a press and its release.
  repeat(signal, 1000, async () => card.querySelector("button:active") || refresh());
}

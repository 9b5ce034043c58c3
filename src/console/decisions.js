// The live feed of decisions and notices.

import { attempt, get, repeat } from "./api.js";
import { badge, choice, clock, form, html, labelled, nodeLink, show, table } from "./dom.js";
import { explanationPanel } from "./explanation.js";

/** @typedef {import("./api.js").Decision | import("./api.js").Notice} Shown */

const MOST_SHOWN = 100;
const OUTCOMES = ["fired", "awaiting_approval", "guarded", "shadow", "condition_false", "condition_unknown", "pending", "out_of_schedule", "not_applicable"];

/** @param {Shown} it @param {(question: Record<string, number>) => void} explain @returns {HTMLElement} */
function row(it, explain) {
  const time = html("td", { class: "tight faint" }, clock(it.time));
  const reason = html("td", {}, it.reason, it.count > 1 && html("span", { class: "faint" }, ` (${it.count.toLocaleString()} times)`));
  if (it.kind === "notice") return html("tr", {}, time, html("td", { colspan: 2, class: "faint" }, "notice"), html("td", {}, badge(it.cause)), reason, html("td"));
  const why = html("button", { "data-key": `why ${it.seq}`, "aria-label": `Why ${it.trigger} on ${it.node}`, click: () => explain({ record: it.seq }) }, "Why");
  const trigger = html("td", { class: "name" }, `${it.policy}/${it.trigger}`, html("div", { class: "faint" }, it.event));
  return html("tr", {}, time, trigger, html("td", { class: "name" }, nodeLink(it.node, `node ${it.seq}`)), html("td", {}, badge(it.outcome)), reason, html("td", { class: "tight" }, why));
}

/** Keeps `list` current. Call what it returns when the filter has changed.
 * @param {HTMLElement} list @param {AbortSignal} signal @param {() => Record<string, string>} filter
 * @param {(question: Record<string, number>) => void} explain @returns {() => void} */
export function follow(list, signal, filter, explain) {
  /** @type {Map<number, Shown>} */
  let records = new Map();
  /** @type {number | null} */
  let cursor = null;
  let [isStale, turn] = [true, 0];
  /** @type {(it: import("./api.js").Entry) => boolean} */
  const fits = (it) => Object.entries(filter()).every(([key, wanted]) => !wanted || (it.kind === "decision" && Reflect.get(it, key) === wanted));
  const refresh = async () => {
    const own = ++turn;
    const news = await get("v1/feed", { after: cursor });
    // The history is in the order in which records began, so it may lack an old one that has just been repeated.
    const earlier = isStale || news.has_gap ? await get("v1/history", { ...filter(), limit: 2 * MOST_SHOWN }) : [];
    if (own !== turn) return;
    [cursor, isStale] = [news.cursor, false];
    for (const it of [...news.entries, ...earlier]) if (it.kind !== "run") records.set(it.seq, it);
    const newest = [...records.values()].filter(fits).sort((a, b) => Date.parse(b.time) - Date.parse(a.time) || b.seq - a.seq).slice(0, MOST_SHOWN);
    records = new Map(newest.map((it) => [it.seq, it]));
    show(list, table(["Time", "Trigger", "Node", "Outcome", "Reason", ""], newest.map((it) => row(it, explain)), "Nothing yet. Decisions appear here as they are made."));
  };
  // Rows must not move from under a pointer that is about to click.
  repeat(signal, 1000, async () => list.querySelector("button:hover, a:hover") || refresh());
  return () => {
    isStale = true;
    attempt("refresh", refresh);
  };
}

/** @param {import("./api.js").Page} page @returns {void} */
export function decisionsPage({ root, signal }) {
  const [node, trigger, event] = [0, 1, 2].map(() => html("input", { type: "search", size: 14 }));
  const outcome = choice([["", "any"], ...OUTCOMES.map((it) => /** @type {[string, string]} */ ([it, it.replaceAll("_", " ")]))]);
  const [list, { panel, explain }] = [html("div", { class: "card", id: "feed" }), explanationPanel()];
  const subject = () => ({ node: node.value.trim(), trigger: trigger.value.trim().replace(/^.*\//, ""), event: event.value.trim() });
  const refresh = follow(list, signal, () => ({ ...subject(), outcome: outcome.value }), explain);
  const filters = form(
    { class: "row", change: refresh },
    refresh,
    labelled("Node", node),
    labelled("Trigger", trigger),
    labelled("Event", event),
    labelled("Outcome", outcome),
    html("button", {}, "Filter"),
    html("button", { type: "button", click: () => explain(subject()) }, "Explain the latest"),
  );
  show(root, html("h1", {}, "Decisions"), filters, html("div", { class: "split" }, list, panel));
}

// Why a decision was what it was: its condition as a tree.

import { attempt, get } from "./api.js";
import { badge, clock, html, nodeLink, show } from "./dom.js";

const MOST_SHOWN = 50;

/** @param {import("./api.js").Clause} clause @returns {HTMLElement} */
function branch(clause) {
  const text = clause.parts ? clause.text : html("code", {}, clause.text);
  const value = clause.value !== undefined && html("span", { class: "faint" }, ` saw: ${clause.value}`);
  return html("li", {}, badge(clause.verdict), " ", text, value, clause.parts && html("ul", {}, ...clause.parts.map(branch)));
}

/** @param {import("./api.js").Explanation} it @returns {HTMLElement} */
function explanation(it) {
  return html(
    "section",
    { class: "explanation" },
    html("h2", {}, `${it.policy}/${it.trigger} on `, nodeLink(it.node)),
    html("p", { class: "faint" }, `${it.event} at ${clock(it.time)}, by template ${it.template}`),
    html("p", {}, badge(it.outcome), ` ${it.reason}`),
    it.condition && html("ul", { class: "tree" }, branch(it.condition)),
    it.guards.length > 0 && html("p", { class: "faint" }, `Guards: ${it.guards.join(", ")}`),
    it.run && html("p", {}, "Run ", html("a", { href: `#runs?id=${it.run.id}` }, it.run.id), " ", badge(it.run.status)),
  );
}

/** @param {HTMLElement} panel @param {import("./api.js").Answer} answer @returns {void} */
export function showAnswer(panel, { explanations = [], notices, remarks = [] }) {
  const rest = explanations.length > MOST_SHOWN ? [`This is ${MOST_SHOWN} of ${explanations.length.toLocaleString()} decisions, firings first.`] : [];
  const ordered = [...explanations].sort((a, b) => Number(b.outcome === "fired") - Number(a.outcome === "fired"));
  const isEmpty = explanations.length + notices.length + remarks.length === 0;
  show(
    panel,
    ...[...remarks, ...rest].map((it) => html("p", { class: "faint" }, it)),
    ...notices.map((it) => html("p", {}, badge(it.cause), ` ${it.reason}`)),
    ...ordered.slice(0, MOST_SHOWN).map(explanation),
    isEmpty && html("p", { class: "faint" }, "It reaches no node that its triggers watch."),
  );
}

/** @returns {{ panel: HTMLElement, explain: (question: Record<string, string | number>) => void }} */
export function explanationPanel() {
  const hint = html("p", { class: "faint" }, "Choose “Why” to see each clause with the value that it saw.");
  const panel = html("aside", { class: "card", id: "explanation", "aria-label": "Explanation", "aria-live": "polite" }, hint);
  let latest = 0;
  /** @type {(question: Record<string, string | number>) => void} */
  const explain = (question) => {
    const own = ++latest;
    attempt("why", async () => {
      const answer = await get("v1/why", question);
      if (own !== latest) return;
      showAnswer(panel, answer);
      panel.scrollIntoView({ block: "nearest" });
    });
  };
  return { panel, explain };
}

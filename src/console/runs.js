// Approvals, pauses, and runs with their output.

import { attempt, get, post, repeat } from "./api.js";
import { badge, choice, clock, counted, form, html, labelled, nodeLink, show, table } from "./dom.js";
import { explanationPanel } from "./explanation.js";
import { background, details, origin, runPage } from "./run.js";

/** @typedef {import("./api.js").Run} Run */

const MOST_SHOWN = 50;
const STATUSES = ["queued", "running", "succeeded", "failed", "timed_out", "interrupted", "cancelled"];



/** @param {Run} run @returns {string[]} */
function verbs(run) {
  if (run.approval) return ["Approve", "Reject"];
  if (["queued", "running"].includes(run.status)) return ["Cancel"];
  return run.trigger && run.started && run.status !== "succeeded" ? ["Retry"] : [];
}

/** @param {import("./api.js").Restraint} restraint @returns {[string, object]} The words for it, and the scope that resumes it. */
export function describe({ pause, failures, guarded }) {
  if (failures) return [`${failures.guard}: ${counted(failures.count, "failed run")} in a row`, { policy: failures.guard }];
  if (guarded) return [`${guarded.guard}: ${guarded.node} is unavailable`, { node: guarded.node, policy: guarded.guard }];
  const what = [pause?.policy, pause?.node].filter(Boolean).join(" on ") || "everything";
  const rest = (pause?.until ? ` until ${clock(pause.until)}` : "") + (pause?.reason ? `: ${pause.reason}` : "");
  return [`${pause?.by} paused ${what}${rest}`, { node: pause?.node, policy: pause?.policy }];
}

/** @param {(path: string, body: object) => void} order @returns {HTMLElement} */
function pauseForm(order) {
  const [node, policy, reason] = ["every node", "every policy", ""].map((placeholder) => html("input", { size: 12, placeholder }));
  const length = choice([["1", "1 hour"], ["4", "4 hours"], ["24", "1 day"], ["", "until resumed"]]);
  const submit = () => {
    const until = length.value ? new Date(Date.now() + Number(length.value) * 3_600_000).toISOString() : null;
    order("v1/pause", { node: node.value.trim() || null, policy: policy.value.trim() || null, reason: reason.value || null, until });
  };
  return form({ class: "row" }, submit, labelled("Node", node), labelled("Policy", policy), labelled("For", length), labelled("Reason", reason), html("button", {}, "Pause"));
}

/** @param {import("./api.js").Page} page @returns {void} */
export function runsPage(page) {
  const { root, query, signal, may } = page;
  const id = query.get("id");
  if (id) return runPage(page, id);
  const [approvals, restraints, list] = [html("div", { id: "approvals" }), html("div", { id: "restraints" }), html("div", { id: "runs" })];
  const output = html("div", { class: "card", id: "output" }, html("p", { class: "faint" }, "Choose “Output” to see a run's steps."));
  const { panel, explain } = explanationPanel();
  const wanted = choice([["", "any"], ...STATUSES.map((it) => /** @type {[string, string]} */ ([it, it.replace("_", " ")]))]);
  let chosen = "";

  /** @type {(path: string, body?: object) => void} */
  const order = (path, body) => void attempt("order", () => post(path, body).then(refresh));
  /** @type {(place: string, run: Run) => HTMLElement} */
  const row = (place, run) => {
    /** @type {(text: string, click: () => void) => HTMLElement} */
    const button = (text, click) => html("button", { click, class: text === "Approve" ? "primary" : undefined, "data-key": `${place} ${text} ${run.id}`, "aria-label": `${text} ${origin(run)} on ${run.node}` }, text);
    const allowed = verbs(run).filter((verb) => may(["Approve", "Reject"].includes(verb) ? "approve" : "admin"));
    const orders = allowed.map((verb) => button(verb, () => order(`v1/runs/${run.id}/${verb.toLowerCase()}`)));
    const open = () => ((chosen = run.id), attempt("refresh", refresh));
    const state = run.approval ? (run.approval.restored ? "held since a restore" : `expires ${clock(run.approval.expires)}`) : badge(run.status);
    const buttons = [place === "runs" && button("Output", open), run.trigger && button("Why", () => explain({ record: run.seq })), ...(place === "runs" && run.approval ? [] : orders)];
    const cells = [html("td", { class: "tight faint" }, clock(run.time)), html("td", { class: "name" }, origin(run), ...(place === "approvals" ? background(run) : [])), html("td", { class: "name" }, nodeLink(run.node, `${place} ${run.id}`))];
    return html("tr", {}, ...cells, html("td", { class: "tight" }, run.approval && place === "runs" ? badge("awaiting_approval") : state), html("td", { class: "tight" }, ...buttons));
  };
  /** @type {(count: number) => HTMLElement | false} */
  const more = (count) => count > MOST_SHOWN && html("p", { class: "faint" }, `These are the first ${MOST_SHOWN}.`);

  /** @returns {Promise<void>} */
  async function refresh() {
    /** @type {[import("./api.js").Status, Run[], Run | null]} */
    const [status, runs, run] = await Promise.all([get("v1/status"), get("v1/runs", { status: wanted.value, limit: MOST_SHOWN }), chosen && get(`v1/runs/${encodeURIComponent(chosen)}`)]);
    const [headings, awaiting] = [["Time", "Trigger", "Node", "Status", ""], status.runs.filter((it) => it.approval)];
    show(approvals, table(headings, awaiting.slice(0, MOST_SHOWN).map((it) => row("approvals", it)), "No run awaits approval."), more(awaiting.length));
    show(list, table(headings, runs.reverse().map((it) => row("runs", it)), "No runs."));
    const ordered = status.restraints.sort((a, b) => Number(!a.pause) - Number(!b.pause));
    const held = ordered.slice(0, MOST_SHOWN).map(describe).map(([words, scope]) => {
      const resume = may("admin") && html("button", { "data-key": words, click: () => order("v1/resume", scope) }, "Resume");
      return html("tr", {}, html("td", {}, words), html("td", { class: "tight" }, resume));
    });
    show(restraints, table(["In force", ""], held, "Nothing is paused."), more(ordered.length));
    if (run) show(output, ...details(run));
  }

  wanted.addEventListener("change", () => attempt("refresh", refresh));
  /** @type {(title: string, ...content: import("./dom.js").Child[]) => HTMLElement} */
  const card = (title, ...content) => html("section", { class: "card" }, html("h2", {}, title), ...content);
  const cards = [card("Approvals", approvals), card("Pauses", may("admin") && pauseForm(order), restraints), card("Latest runs", html("div", { class: "row" }, labelled("Status", wanted)), list)];
  show(root, html("h1", {}, "Runs"), html("div", { class: "split" }, html("div", {}, ...cards), html("aside", {}, output, panel)));
  // Rows must not move from under a pointer that is about to click.
  repeat(signal, 1000, async () => root.querySelector("td button:hover:not(:focus)") || refresh());
}

// The policies: what each would do, what holds it back, and what it has done.

import { get, repeat } from "./api.js";
import { follow } from "./decisions.js";
import { address, badge, clock, counted, html, show, svg, table } from "./dom.js";
import { explanationPanel } from "./explanation.js";
import { describe } from "./runs.js";

/** @typedef {import("./api.js").Policy} Policy */
/** @typedef {import("./api.js").Decision} Decision */

const HOURS = 24;
const HOUR = 3_600_000;
const MOST_READ = 1000;
const MOST_LISTED = 200;

/** @type {(name: string) => HTMLElement} */
const link = (name) => html("a", { href: address("policies", { name }) }, name);
/** @type {(title: string, ...content: import("./dom.js").Child[]) => HTMLElement} */
const card = (title, ...content) => html("section", { class: "card" }, html("h2", {}, title), ...content);
/** @type {(policy: Policy) => boolean} */
const isShadow = (policy) => /shadow/.test(policy.limits.mode ?? "");

/** @param {import("./api.js").Trigger} trigger @returns {HTMLElement} */
function inWords({ name, event, condition, action, targets, target_count }) {
  const more = target_count > targets.length ? ` and ${(target_count - targets.length).toLocaleString()} more` : "";
  const steps = action.map(({ label, level }) => html("li", { class: `level-${Math.min(level, 3)}` }, label));
  const when = ["When ", html("code", {}, event), ` comes for ${targets.join(", ") || "no node"}${more}`, condition && ", and ", condition && html("code", {}, condition), condition && " holds"];
  return card(name, html("p", {}, ...when, steps.length > 0 ? ", it does this:" : ", it only records that."), html("ol", { class: "timeline" }, ...steps));
}

/** A bar for each hour. A record that repeats counts in the hour of its last time.
 * @param {Decision[]} decisions @param {string} outcome @returns {import("./dom.js").Child[]} */
function histogram(decisions, outcome) {
  if (decisions.length === 0) return [html("p", { class: "faint" }, `None in the last ${HOURS} hours.`)];
  const first = (Math.floor(Date.now() / HOUR) - HOURS + 1) * HOUR;
  const counts = Array.from({ length: HOURS }, () => 0);
  for (const it of decisions) counts[Math.min(HOURS - 1, Math.max(0, Math.floor((Date.parse(it.time) - first) / HOUR)))] += it.count;
  const most = Math.max(...counts);
  const bars = counts.map((count, hour) => svg("rect", { class: outcome === "fired" ? "good" : "warn", x: `${(100 * hour) / HOURS}%`, width: "3.5%", y: 60 - (60 * count) / most, height: (60 * count) / most }, svg("title", {}, `${count} from ${clock(first + hour * HOUR)}`)));
  const total = `${decisions.length === MOST_READ ? "At least " : ""}${counted(counts.reduce((sum, it) => sum + it), "time")}`;
  const words = `${total} on ${counted(new Set(decisions.map((it) => it.node)).size, "node")} in the last ${HOURS} hours, and at most ${most} in one hour.`;
  return [html("p", {}, words), svg("svg", { class: "hours", role: "img", "aria-label": words }, ...bars), html("p", { class: "faint ends" }, html("span", {}, clock(first)), html("span", {}, "now"))];
}

/** @param {Policy[]} guards @param {string} name @param {import("./api.js").Status} status @returns {import("./dom.js").Child[]} */
function guardStates(guards, name, status) {
  const names = [name, ...guards.map((it) => it.name)];
  const own = status.restraints.filter(({ pause, failures, guarded }) => (pause ? !pause.policy || names.includes(pause.policy) : names.includes((failures ?? guarded)?.guard ?? "")));
  const waiting = status.runs.filter((it) => it.policy === name);
  const limits = guards.map((guard) => html("p", {}, link(guard.name), ...Object.entries(guard.limits).flatMap(([key, value]) => [" ", html("code", { class: "limit" }, `${key}: ${value.replace(/^'(.*)'$/, "$1")}`)])));
  const states = own.slice(0, MOST_LISTED).map((it) => html("p", {}, badge("guarded", it.pause ? "paused" : "in force"), ` ${describe(it)[0]}`));
  const runs = waiting.slice(0, MOST_LISTED).map((it) => html("p", {}, badge(it.approval ? "awaiting_approval" : it.status), " ", html("a", { href: address("runs", { id: it.id }) }, it.node), ` ${it.waiting_for ?? it.reason ?? ""}`));
  return [...limits, limits.length === 0 && html("p", {}, "No guard governs it."), ...states, states.length === 0 && html("p", { class: "faint" }, "No pause or failure holds it back."), ...runs];
}

/** @param {import("./api.js").Page} page @param {string} name @returns {void} */
function policyPage({ root, signal, status }, name) {
  const [words, guarding, firings] = ["words", "guards", "firings"].map((id) => html("div", { id }));
  const feed = html("div", { id: "feed" });
  const { panel, explain } = explanationPanel();
  const left = html("div", {}, words, card("Guards", guarding), firings, card("Latest decisions", feed));
  show(root, html("h1", {}, html("a", { href: "#policies" }, "Policies"), ` / ${name}`), html("div", { class: "split" }, left, panel));
  follow(feed, signal, () => ({ policy: name }), explain);
  repeat(signal, 2000, async () => {
    const since = new Date(Date.now() - HOURS * HOUR).toISOString();
    /** @type {(outcome: string) => Promise<Decision[]>} */
    const decided = (outcome) => get("v1/decisions", { policy: name, outcome, since, limit: MOST_READ });
    /** @type {[Policy[], Decision[], Decision[]]} */
    const [policies, fired, shadowed] = await Promise.all([get("v1/policies"), decided("fired"), decided("shadow")]);
    const policy = policies.find((it) => it.name === name);
    if (!policy) return show(words, html("p", { class: "card" }, "The template has no such policy."));
    const guards = policies.filter((it) => (it === policy && Object.keys(it.limits).length > 0) || policy.triggers.some((trigger) => trigger.guards.includes(it.name)));
    const trouble = status().connections.find((it) => it.policy === name)?.trouble;
    show(words, trouble && html("p", { class: "card" }, badge("failed"), ` ${trouble}`), ...policy.triggers.slice(0, MOST_LISTED).map(inWords));
    show(guarding, ...guardStates(guards, name, status()));
    show(firings, card("Firings", ...histogram(fired, "fired")), (guards.some(isShadow) || shadowed.length > 0) && card("What shadow mode would have done", ...histogram(shadowed, "shadow")));
  });
}

/** @param {import("./api.js").Page} page @returns {void} */
export function policiesPage(page) {
  const name = page.query.get("name");
  if (name) return policyPage(page, name);
  const list = html("div", { class: "card", id: "policies" });
  show(page.root, html("h1", {}, "Policies"), list);
  repeat(page.signal, 2000, async () => {
    /** @type {Policy[]} */
    const policies = await get("v1/policies");
    const failing = page.status().connections.filter((it) => it.trouble).map((it) => it.policy);
    const rows = policies.map((it) => {
      const events = [...new Set(it.triggers.map((trigger) => trigger.event))].slice(0, 10).join(", ");
      return html("tr", {}, html("td", {}, link(it.name)), html("td", {}, it.type.replace(/^.*\./, "")), html("td", {}, events), html("td", {}, isShadow(it) && badge("shadow"), failing.includes(it.name) && badge("failed", "failing")));
    });
    show(list, table(["Policy", "Type", "Listens for", ""], rows, "The template has no policy."));
  });
}

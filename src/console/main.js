// Signs in, keeps the header current, and shows the page that the address names.

import { Refusal, attempt, get, repeat } from "./api.js";
import { decisionsPage } from "./decisions.js";
import { badge, counted, form, html, labelled, show } from "./dom.js";
import { nodePage } from "./node.js";
import { policiesPage } from "./policies.js";
import { runsPage } from "./runs.js";
import { topologyPage } from "./topology.js";
import { tryPage } from "./try.js";

/** @type {Map<string, (page: import("./api.js").Page) => void>} */
const PAGES = new Map([["topology", topologyPage], ["policies", policiesPage], ["decisions", decisionsPage], ["node", nodePage], ["runs", runsPage], ["try", tryPage]]);

/** @type {(selector: string) => HTMLElement} */
const part = (selector) => /** @type {HTMLElement} */ (document.querySelector(selector));

/** @param {string | null} token @returns {void} */
function restart(token) {
  if (token) sessionStorage.setItem("token", token);
  else sessionStorage.removeItem("token");
  location.reload();
}

/** @param {Refusal} refusal @returns {void} */
function askForToken(refusal) {
  const token = html("input", { type: "password", autocomplete: "current-password", required: "", pattern: "\\s*[!-~]+\\s*" });
  const hint = sessionStorage.getItem("token") ? `Refused: ${refusal.message}.` : "The console needs a token with the role read or admin.";
  const button = html("button", { class: "primary" }, "Sign in");
  show(part("main"), form({ class: "card narrow" }, () => restart(token.value.trim()), html("h1", {}, "Sign in"), html("p", {}, hint), labelled("Token", token), button));
  token.focus();
}

/** @param {import("./api.js").Status} status @returns {void} */
function showStatus(status) {
  const awaiting = status.runs.filter((run) => run.approval).length;
  const pauses = status.restraints.filter((it) => it.pause).length;
  show(
    part("#status"),
    awaiting > 0 && html("a", { href: "#runs" }, badge("awaiting_approval", counted(awaiting, "approval"))),
    pauses > 0 && html("a", { href: "#runs", "data-key": "pauses" }, badge("paused", counted(pauses, "pause"))),
    badge(status.ready ? "ready" : "not ready"),
    html("span", { class: "faint" }, `template ${status.template}`),
  );
}

/** @returns {Promise<void>} */
async function start() {
  /** @type {{ name: string | null, roles: string[] }} */
  let session;
  try {
    session = await get("v1/session");
  } catch (error) {
    if (error instanceof Refusal && [401, 403].includes(error.status)) return askForToken(error);
    throw error;
  }
  if (session.name) show(part("#account"), `${session.name} `, html("button", { click: () => restart(null) }, "Sign out"));
  /** @type {import("./api.js").Status} */
  let status = await get("v1/status");
  let current = new AbortController();
  repeat(new AbortController().signal, 1500, async () => showStatus((status = await get("v1/status"))));

  const route = () => {
    const [name, query] = location.hash.slice(1).split("?");
    const known = PAGES.has(name) ? name : "topology";
    for (const link of document.querySelectorAll("nav a")) {
      link.ariaCurrent = link.getAttribute("href") === `#${known}` ? "page" : null;
    }
    current.abort();
    current = new AbortController();
    const root = html("div");
    part("main").replaceChildren(root);
    part("#trouble").hidden = true;
    PAGES.get(known)?.({ root, query: new URLSearchParams(query), signal: current.signal, may: (role) => session.roles.includes(role), status: () => status });
  };
  addEventListener("hashchange", () => (route(), part("main").focus()));
  route();
}

attempt("start", start);

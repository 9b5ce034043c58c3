// The engine's API, and the shapes that it answers with.

/** @typedef {{ id: string, status: string }} RunSummary */
/** @typedef {{ kind: "decision", seq: number, time: string, count: number, event: string, policy: string, trigger: string, node: string, outcome: string, reason: string, template: number, run: RunSummary | null }} Decision */
/** @typedef {{ kind: "notice", seq: number, time: string, count: number, cause: string, reason: string }} Notice */
/** @typedef {{ operation: string, status: string, host?: string, output: string, reason?: string, level?: number, started?: string, ended?: string }} Step */
/** @typedef {{ kind: "run", seq: number, id: string, time: string, status: string, node: string, policy: string | null, trigger: string | null, lifecycle: string | null, workflow?: string, reason: string | null, started: string | null, steps: Step[], waiting_for?: string, holds?: { time: string, reason: string }[], alert?: string, cause?: { labels?: Record<string, string>, annotations?: Record<string, string> }, approval?: { expires: string, restored?: boolean }, attempts?: { status: string, reason: string | null }[], interventions?: { action: string, by: string, reason: string | null }[] }} Run */
/** @typedef {Decision | Notice | Run} Entry */
/** @typedef {{ text: string, verdict: string, value?: string, parts?: Clause[] }} Clause */
/** @typedef {Decision & { guards: string[], condition: Clause | null }} Explanation */
/** @typedef {{ explanations?: Explanation[], notices: Notice[], remarks?: string[] }} Answer */
/** @typedef {{ name: string, type: string, attributes: Record<string, unknown> }} NodeView */
/** @typedef {{ node: string | null, policy: string | null, by: string, reason: string | null, until: string | null }} Pause */
/** @typedef {{ pause?: Pause, failures?: { guard: string, count: number }, guarded?: { guard: string, node: string } }} Restraint */
/** @typedef {{ ready: boolean, template: number, open_runs: number, runs: Run[], restraints: Restraint[], node_counts: { type: string, state: string, count: number }[], connections: { policy: string, trouble?: string | null }[] }} Status */
/** @typedef {{ name: string, event: string, condition: string | null, action: { label: string, level: number }[], targets: string[], target_count: number, guards: string[] }} Trigger */
/** @typedef {{ name: string, type: string, limits: Record<string, string>, triggers: Trigger[] }} Policy */
/** @typedef {{ nodes: { name: string, type: string }[], relationships: { source: string, target: string }[], triggers: { policy: string, name: string, event: string }[] }} Topology */

/** What a page is given. It ends when `signal` is aborted.
 * @typedef {{ root: HTMLElement, query: URLSearchParams, signal: AbortSignal, may: (role: string) => boolean, status: () => Status }} Page */

export class Refusal extends Error {
  /** @param {number} status @param {string} message */
  constructor(status, message) {
    super(message);
    this.status = status;
  }
}

/** @param {string} path @param {RequestInit} options @returns {Promise<any>} */
async function ask(path, options) {
  const token = sessionStorage.getItem("token");
  const response = await fetch(path, { ...options, headers: token ? { authorization: `Bearer ${token}` } : {} });
  const body = await response.json();
  if (!response.ok) throw new Refusal(response.status, body.error ?? response.statusText);
  return body;
}

/** Empty parameters are left out.
 * @param {string} path @param {Record<string, string | number | null>} [parameters] @returns {Promise<any>} */
export function get(path, parameters = {}) {
  const given = Object.entries(parameters).filter(([, value]) => value !== "" && value !== null);
  return ask(`${path}?${new URLSearchParams(given.map(([name, value]) => [name, String(value)]))}`, {});
}

/** @param {string} path @param {object} [body] @returns {Promise<any>} */
export function post(path, body = {}) {
  return ask(path, { method: "POST", body: JSON.stringify(body) });
}

/** Shows what went wrong, until something of the same `kind` goes well.
 * @param {string} kind @param {() => Promise<unknown>} work @returns {Promise<void>} */
export async function attempt(kind, work) {
  const banner = /** @type {HTMLElement} */ (document.getElementById("trouble"));
  try {
    await work();
    if (banner.dataset.kind === kind) banner.hidden = true;
  } catch (error) {
    banner.textContent = error instanceof TypeError ? "The engine does not answer. Trying again." : String(/** @type {Error} */ (error).message);
    banner.dataset.kind = kind;
    banner.hidden = false;
  }
}

/** @param {AbortSignal} signal @param {number} milliseconds @param {() => Promise<unknown>} work @returns {Promise<void>} */
export async function repeat(signal, milliseconds, work) {
  while (!signal.aborted) {
    if (!document.hidden) await attempt("refresh", work);
    await new Promise((resolve) => setTimeout(resolve, milliseconds));
  }
}

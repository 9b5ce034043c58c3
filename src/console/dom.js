// Elements are only ever built here, and a string is always a text node. So no data can become markup.

/** @typedef {Node | string | null | undefined | false} Child */
/** @typedef {Record<string, string | number | undefined | ((event: Event) => void)>} Attributes */

/** @template {Element} E @param {E} element @param {Attributes} attributes @param {Child[]} children @returns {E} */
function fill(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (typeof value === "function") element.addEventListener(name, value);
    else if (value !== undefined) element.setAttribute(name, String(value));
  }
  for (const child of children) if (child) element.append(child);
  return element;
}

/** @template {keyof HTMLElementTagNameMap} T @param {T} tag @param {Attributes} [attributes] @param {Child[]} children @returns {HTMLElementTagNameMap[T]} */
export function html(tag, attributes = {}, ...children) {
  return fill(document.createElement(tag), attributes, children);
}

/** @param {string} tag @param {Attributes} [attributes] @param {Child[]} children @returns {SVGElement} */
export function svg(tag, attributes = {}, ...children) {
  return fill(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);
}

/** Replaces the content if it differs. The focus stays with the element of the same `data-key` or `href`.
 * @param {Element} parent @param {Child[]} children @returns {void} */
export function show(parent, ...children) {
  const fresh = fill(/** @type {Element} */ (parent.cloneNode(false)), {}, children);
  if (fresh.isEqualNode(parent)) return;
  /** @type {(element: Element | null) => string | null | undefined} */
  const key = (element) => element?.getAttribute("data-key") ?? element?.getAttribute("href");
  const focused = parent.contains(document.activeElement) ? key(document.activeElement) : null;
  parent.replaceChildren(...fresh.childNodes);
  if (!focused) return;
  const twin = [...parent.querySelectorAll("[data-key], [href]")].find((it) => key(it) === focused);
  /** @type {HTMLElement | undefined} */ (twin)?.focus({ preventScroll: true });
}

const TONES = {
  good: ["fired", "succeeded", "true", "started", "ready"],
  bad: ["failed", "timed_out", "interrupted", "false", "error", "unavailable", "not ready", "halted", "malformed", "unknown_node", "invalid_value"],
  warn: ["guarded", "awaiting_approval", "paused", "pending", "unknown", "condition_unknown", "shadow"],
  busy: ["running", "queued"],
};

/** @param {string} word @returns {string} */
export function tone(word) {
  return Object.entries(TONES).find(([, words]) => words.includes(word))?.[0] ?? "quiet";
}

/** @param {string} word @param {string} [text] @returns {HTMLElement} */
export function badge(word, text = word.replaceAll("_", " ")) {
  return html("span", { class: `badge ${tone(word)}` }, text);
}

/** @param {string} page @param {Record<string, string>} query @returns {string} */
export function address(page, query) {
  return `#${page}?${new URLSearchParams(query)}`;
}

/** @param {string} name @param {string} [key] @returns {HTMLElement} */
export function nodeLink(name, key) {
  return html("a", { href: address("node", { name }), "data-key": key }, name);
}

/** The time of day, with the date unless that is today.
 * @param {string | number} instant @returns {string} */
export function clock(instant) {
  const date = new Date(instant);
  const day = date.toDateString() === new Date().toDateString() ? "" : `${date.toLocaleDateString([], { month: "short", day: "numeric" })} `;
  return day + date.toLocaleTimeString([], { hour12: false });
}

/** @param {number} count @param {string} noun @returns {string} */
export function counted(count, noun) {
  return `${count.toLocaleString()} ${noun}${count === 1 ? "" : "s"}`;
}

/** @param {string[]} headings @param {HTMLElement[]} rows @param {string} otherwise @returns {HTMLElement} */
export function table(headings, rows, otherwise) {
  if (rows.length === 0) return html("p", { class: "faint" }, otherwise);
  return html("table", {}, html("thead", {}, html("tr", {}, ...headings.map((it) => html("th", { scope: "col" }, it)))), html("tbody", {}, ...rows));
}

/** @param {[string, string][]} options Each value with its text. @returns {HTMLSelectElement} */
export function choice(options) {
  return html("select", {}, ...options.map(([value, text]) => html("option", { value }, text)));
}

/** @param {string} text @param {HTMLElement} control @returns {HTMLElement} */
export function labelled(text, control) {
  return html("label", {}, text, control);
}

/** @param {Attributes} attributes @param {() => void} submit @param {Child[]} children @returns {HTMLElement} */
export function form(attributes, submit, ...children) {
  return html("form", { ...attributes, submit: (event) => (event.preventDefault(), submit()) }, ...children);
}

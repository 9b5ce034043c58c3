// The nodes as a picture with their live states. Many nodes are grouped by type.

import { attempt, get, repeat } from "./api.js";
import { address, badge, counted, html, labelled, show, svg, table, tone } from "./dom.js";
import { WIDTH, diagram } from "./layout.js";

/** @typedef {{ name: string, type: string, state: string }} Shown */

const MOST_DRAWN = 48;
const MOST_LISTED = 150;
/** A larger fleet is counted and searched by the engine. */
const MOST_FETCHED = 5000;

/** @type {(text: string, length: number) => string} */
const cut = (text, length) => (text.length > length ? `${text.slice(0, length - 1)}…` : text);

/** What needs a look comes before the lifecycle's state.
 * @param {import("./api.js").Status} status @returns {Map<string, string>} */
export function conditions(status) {
  /** @type {Map<string, string>} */
  const found = new Map();
  for (const run of [...status.runs].reverse()) found.set(run.node, run.approval ? "awaiting_approval" : run.status);
  for (const { guarded } of status.restraints) if (guarded && found.get(guarded.node) !== "running") found.set(guarded.node, "unavailable");
  for (const { pause } of status.restraints) if (pause?.node) found.set(pause.node, "paused");
  return found;
}

/** @param {Shown} node @returns {import("./layout.js").Box} */
function nodeBox({ name, type, state }) {
  const content = [
    svg("text", { x: 12, y: 22, "font-weight": 600 }, cut(name, 20)),
    svg("text", { x: 12, y: 39, class: "small" }, cut(type, 27)),
    svg("text", { x: 12, y: 58, class: "toned" }, `● ${cut(state.replaceAll("_", " "), 22)}`),
  ];
  return { id: name, href: address("node", { name }), label: `${name}, ${type}, ${state}`, tone: tone(state), content };
}

/** @param {Shown[]} nodes @param {"type" | "state"} key @returns {[string, Shown[]][]} */
function groups(nodes, key) {
  return [...Map.groupBy(nodes, (node) => node[key])];
}

/** @param {[string, Shown[]]} group @returns {import("./layout.js").Box} */
function groupBox([type, nodes]) {
  const states = groups(nodes, "state");
  // Even one node in thousands gets a sliver that can be seen.
  const widths = states.map(([, own]) => 5 + ((WIDTH - 24 - 5 * states.length) * own.length) / nodes.length);
  const bar = states.map(([state], index) => {
    const x = 12 + widths.slice(0, index).reduce((sum, it) => sum + it, 0);
    return svg("rect", { class: `share ${tone(state)}`, x, y: 50, width: Math.max(1, widths[index]), height: 8 });
  });
  const odd = nodes.filter((node) => node.state !== "started").length;
  const summary = counted(nodes.length, "node") + (odd ? `, ${odd.toLocaleString()} to look at` : "");
  const content = [svg("text", { x: 12, y: 22, "font-weight": 600 }, cut(type.replace(/^tosca\.nodes\./, ""), 20)), svg("text", { x: 12, y: 39, class: "small" }, summary), ...bar];
  return { id: type, href: address("topology", { type }), label: `${type}: ${states.map(([state, own]) => `${own.length} ${state}`).join(", ")}`, content };
}

/** @param {Shown[]} nodes @param {import("./api.js").Topology} topology @param {number} room @returns {HTMLElement[]} */
function picture(nodes, topology, room) {
  if (nodes.length === 0) return [html("p", { class: "card faint" }, "No node matches.")];
  const isGrouped = nodes.length > MOST_DRAWN;
  const boxOf = new Map(nodes.map((node) => [node.name, isGrouped ? node.type : node.name]));
  const ends = topology.relationships.map((it) => [boxOf.get(it.source), boxOf.get(it.target)]).filter(([from, to]) => from && to && from !== to);
  const arrows = [...new Set(ends.map((it) => JSON.stringify(it)))].map((it) => JSON.parse(it));
  const map = html("div", { class: "card" }, diagram(isGrouped ? groups(nodes, "type").map(groupBox) : nodes.map(nodeBox), arrows, room));
  if (!isGrouped) return [map];
  const listed = [...nodes].sort((a, b) => Number(a.state === "started") - Number(b.state === "started")).slice(0, MOST_LISTED);
  const chips = listed.map(({ name, state }) => html("a", { href: address("node", { name }) }, badge(state, state === "started" ? name : `${name}: ${state.replaceAll("_", " ")}`)));
  const note = nodes.length > MOST_LISTED && html("p", { class: "faint" }, `The first ${MOST_LISTED}, with those to look at in front. Search to find others.`);
  return [map, html("div", { class: "card" }, html("div", { class: "chips" }, ...chips), note)];
}

/** @param {import("./api.js").Page} page @returns {void} */
export function topologyPage({ root, query, signal, status }) {
  const [type, summary, canvas] = [query.get("type"), html("span", { class: "chips" }), html("div")];
  /** @type {import("./api.js").NodeView[]} */
  let live = [];
  /** @type {import("./api.js").Topology} */
  let topology = { nodes: [], relationships: [], triggers: [] };
  let version = "";
  const draw = () => {
    const [special, words] = [conditions(status()), search.value.toLowerCase().split(/\s+/)];
    const all = live.map(({ name, type, attributes }) => ({ name, type, labels: JSON.stringify(attributes.labels ?? ""), state: special.get(name) ?? String(attributes.state ?? "unknown") }));
    const nodes = all.filter((it) => (!type || it.type === type) && words.every((word) => `${it.name} ${it.type} ${it.state} ${it.labels}`.toLowerCase().includes(word)));
    show(summary, ...groups(nodes, "state").map(([state, own]) => badge(state, `${own.length.toLocaleString()} ${state.replaceAll("_", " ")}`)));
    show(canvas, ...picture(nodes, topology, canvas.clientWidth - 32));
  };
  const isLarge = () => status().node_counts.reduce((sum, it) => sum + it.count, 0) > MOST_FETCHED;
  const counts = html("div", { id: "counts" });
  const refresh = async () => {
    const [asked, current] = [search.value, `${status().template} ${JSON.stringify(status().node_counts)}`];
    if (isLarge()) topology = { nodes: [], relationships: [], triggers: [] };
    else if (version !== current) [version, topology] = [current, await get("v1/topology")];
    const found = await get("v1/nodes", isLarge() ? { search: `${type ?? ""} ${asked}`, limit: MOST_LISTED } : {});
    if (asked !== search.value) return;
    live = found;
    const rows = status().node_counts.map((it) => html("tr", {}, html("td", {}, html("a", { href: address("topology", { type: it.type }) }, it.type)), html("td", {}, badge(it.state)), html("td", {}, it.count.toLocaleString())));
    show(counts, isLarge() && html("div", { class: "card" }, table(["Type", "State", "Nodes"], rows, ""), html("p", { class: "faint" }, `Below are the first ${MOST_LISTED} that match.`)));
    draw();
  };
  const search = html("input", { type: "search", size: 32, input: () => (isLarge() ? attempt("refresh", refresh) : draw()) });
  const title = type ? html("h1", {}, html("a", { href: "#topology" }, "Topology"), ` / ${type}`) : html("h1", {}, "Topology");
  show(root, title, html("div", { class: "row" }, labelled("Search by name, type, state or label", search), summary), counts, canvas);
  repeat(signal, 2000, refresh);
}

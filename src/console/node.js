// One node: its recent values, its decisions and its attributes.

import { attempt, get, post, repeat } from "./api.js";
import { follow } from "./decisions.js";
import { badge, choice, html, labelled, show, table } from "./dom.js";
import { explanationPanel } from "./explanation.js";
import { plot } from "./plot.js";
import { conditions } from "./topology.js";

const MOST_PLOTS = 6;

/** @param {import("./api.js").Page} page @returns {void} */
export function nodePage({ root, query, signal, may, status }) {
  const name = query.get("name") ?? "";
  const path = `v1/nodes/${encodeURIComponent(name)}`;
  const [head, plots, list, values] = [html("span", { class: "chips" }), html("div", { class: "card" }), html("div", { class: "card" }), html("div", { class: "card" })];
  const { panel, explain } = explanationPanel();
  const length = choice([["60", "1 hour"], ["10", "10 minutes"], ["360", "6 hours"], ["1440", "1 day"]]);
  const pausing = html("span");
  const drawPlots = async () => {
    /** @type {import("./plot.js").Chart} */
    const chart = await get(`${path}/chart`, { minutes: length.value });
    const names = Object.keys(chart.series).sort((a, b) => chart.series[b].thresholds.length - chart.series[a].thresholds.length).slice(0, MOST_PLOTS);
    const none = names.length === 0 && html("p", { class: "faint" }, "No numbers were written in this time.");
    show(plots, ...names.flatMap((it) => [html("h2", {}, it), plot(it, chart, explain)]), none);
  };
  length.addEventListener("change", () => attempt("refresh", drawPlots));
  const columns = html("div", { class: "split" }, html("div", {}, plots, list), html("div", {}, panel, values));
  show(root, html("h1", {}, name, " ", head), html("div", { class: "row" }, labelled("Values of the last", length), pausing), columns);
  follow(list, signal, () => ({ node: name }), explain);
  repeat(signal, 10_000, drawPlots);
  repeat(signal, 1500, async () => {
    /** @type {import("./api.js").NodeView} */
    const { type, attributes } = await get(path);
    const isPaused = status().restraints.some(({ pause }) => pause?.node === name && !pause.policy);
    const toggle = () => attempt("order", () => post(isPaused ? "v1/resume" : "v1/pause", { node: name }));
    show(head, badge(conditions(status()).get(name) ?? String(attributes.state ?? "unknown")), badge("", type));
    show(pausing, may("admin") && html("button", { "data-key": "pause", click: toggle }, isPaused ? "Resume this node" : "Pause this node"));
    const set = Object.entries(attributes).filter(([, value]) => value !== null);
    const rows = set.map(([key, value]) => html("tr", {}, html("td", { class: "name" }, key), html("td", {}, html("code", {}, typeof value === "string" ? value : JSON.stringify(value)))));
    show(values, table(["Attribute", "Value"], rows, "No attribute is set."));
  });
}

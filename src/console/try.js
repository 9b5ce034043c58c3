// Tries an event as a dry run.

import { attempt, get, post } from "./api.js";
import { form, html, labelled, show } from "./dom.js";
import { showAnswer } from "./explanation.js";

/** Data that is no JSON is text.
 * @param {string} text @returns {unknown} */
function dataIn(text) {
  try {
    return JSON.parse(text);
  } catch {
    return text || undefined;
  }
}

/** @param {string} text @returns {Record<string, Record<string, string>>} */
function attributesIn(text) {
  const attributes = Object.create(null);
  for (const line of text.split("\n").filter((it) => it.trim())) {
    const [, node, name, value] = line.trim().match(/^([^=]+)\.([^.=]+?)\s*=\s*(.*)$/) ?? [];
    if (!node) throw new Error(`Write “${line}” as NODE.ATTRIBUTE=VALUE.`);
    attributes[node] = { ...attributes[node], [name]: value };
  }
  return attributes;
}

/** @param {import("./api.js").Page} page @returns {void} */
export function tryPage({ root, may }) {
  const title = html("h1", {}, "Try an event");
  if (!may("ingest")) return show(root, title, html("p", { class: "card" }, "A dry run needs a token with the role ingest or admin."));
  const [event, known] = [html("input", { required: "", list: "events" }), html("datalist", { id: "events" })];
  const nodes = html("input", { placeholder: "all targets" });
  const [attributes, data] = ["web-1.cpu=97", '{"zone": "eu"}'].map((placeholder) => html("textarea", { rows: 3, placeholder, spellcheck: "false" }));
  const result = html("div", { class: "card", id: "result", "aria-live": "polite" }, html("p", { class: "faint" }, "The event is decided on the live values and guards. Nothing is stored or run."));
  const submit = () => attempt("try", async () => {
    const named = nodes.value.split(",").map((it) => it.trim()).filter(Boolean);
    const envelope = { event: event.value.trim(), nodes: named.length ? named : undefined, attributes: attributesIn(attributes.value), data: dataIn(data.value), or_trigger: true };
    showAnswer(result, await post("v1/events?dry_run=true", envelope));
  });
  const fields = [labelled("Event", event), known, labelled("Nodes, with commas between them", nodes), labelled("Attributes to write first, one to a line", attributes), labelled("Data, as JSON or text", data)];
  show(root, title, html("div", { class: "split" }, form({ class: "card" }, submit, ...fields, html("button", { class: "primary" }, "Dry run")), result));
  attempt("events", async () => {
    /** @type {{ triggers: { event: string }[] }[]} */
    const policies = await get("v1/policies");
    const triggers = policies.flatMap((it) => it.triggers);
    show(known, ...[...new Set(triggers.map((it) => it.event))].slice(0, 500).map((value) => html("option", { value })));
  });
}

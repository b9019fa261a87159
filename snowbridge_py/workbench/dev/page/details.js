// The side panel: one event, why it failed, and what a config makes of it.

import { badge, counted, make } from "./dom.js";

const shortName = (schema) => schema.replace("iglu:", "").replace("/jsonschema/", " ");
const block = (text) => make("pre", { tabIndex: 0 }, text);
const folded = (title, content, open = false) => make("details", { open }, make("summary", {}, title), content);
const section = (title, ...content) => make("section", {}, make("h3", {}, title), content);
const pairs = (rows) => make("table", { className: "pairs" }, make("tbody", {}, rows));
const pair = (name, ...value) => make("tr", {}, make("th", { scope: "row" }, name), make("td", {}, value));

export function describe(event, { close, filterBy }) {
  const copy = make("button", { "data-key": "copy" }, "Copy JSON");
  copy.onclick = () => navigator.clipboard.writeText(event.badRow ?? event.json).then(() => (copy.textContent = "Copied"));
  const filtering = (name, value) =>
    make("button", { className: "link", title: "Show only such events", onclick: () => filterBy(name, value) }, value);
  const columns = Object.entries(event.columns).map(([name, value]) => pair(name, filtering(name, value)));
  const entities = event.entities.filter((one) => !one.schema.includes(".snowplow/failure/"));
  return [
    make(
      "div",
      { className: "title" },
      make("h2", {}, badge(event.status), event.title),
      navigator.clipboard && copy,
      make("button", { onclick: close, "data-key": "close" }, "Close"),
    ),
    event.reasons.length > 0 &&
      section("Why it failed", make("ul", { className: "reasons" }, event.reasons.map((text) => make("li", {}, text)))),
    event.status === "dropped" && make("p", {}, "A JavaScript enrichment dropped this event."),
    event.trace && describeTrace(event.trace),
    entities.length > 0 &&
      section(
        "Entities",
        entities.map((one) =>
          folded([shortName(one.schema), make("small", {}, one.column)], block(one.json), one.column !== "derived_contexts"),
        ),
      ),
    columns.length > 0 && section("Columns", pairs(columns)),
    event.badRow && folded("The bad row", block(event.badRow)),
  ];
}

function describeTrace(trace) {
  if (trace.error) return section("Through your config", make("p", { className: "error" }, trace.error));
  return [
    trace.steps.length > 0 && section("Shared steps", trace.steps.map(describeStep)),
    ...trace.routes.map((route) =>
      section(
        `Route ${route.name}`,
        route.steps.map(describeStep),
        route.messages.map(describeMessage),
        route.messages.length === 0 && make("p", { className: "quiet" }, "Its destination gets nothing."),
      ),
    ),
  ].filter(Boolean);
}

function describeStep(step) {
  const effects = [
    step.errors.length > 0 && "failed",
    step.filtered > 0 && "filtered it out",
    step.kept > 1 && `made ${step.kept} messages`,
    step.changes.length > 0 && `changed ${counted(step.changes.length, "field")}`,
    step.removed.length > 0 && `removed ${counted(step.removed.length, "field")}`,
  ].filter(Boolean);
  const said = effects.join(", ") || (step.rewritten ? "changed only the format" : "changed nothing");
  const title = [`Step ${step.number}: ${step.name}`, make("small", {}, said)];
  const changes = step.changes.map(({ field, before, after }) =>
    pair(field, before.length > 0 && make("del", {}, before.join(", ")), make("ins", {}, after.join(", "))),
  );
  const content = [
    ...step.errors.map((text) => make("p", { className: "error" }, text)),
    changes.length > 0 && pairs(changes),
    step.removed.length > 0 && folded("Removed fields", make("p", { className: "quiet" }, step.removed.join(", "))),
  ].filter(Boolean);
  return content.length ? folded(title, content, changes.length <= 6) : make("p", { className: "step" }, title);
}

function describeMessage(message) {
  const row = ({ field, values, personal }) =>
    pair(field, values.join(", "), personal.map((kind) => make("mark", {}, kind)));
  const [personal, notJudged, masked, safe] = ["personal", "not_judged", "masked", "safe"].map((sort) =>
    message.fields.filter((one) => one.sort === sort),
  );
  const group = (fields, words) =>
    fields.length > 0 && folded(`${counted(fields.length, "field")} ${words}`, pairs(fields.map(row)));
  const said = [
    personal.length > 0 && `personal data remains in ${counted(personal.length, "field")}`,
    notJudged.length > 0 && `${counted(notJudged.length, "field")} not judged`,
  ].filter(Boolean);
  return make(
    "div",
    { className: "destination" },
    make("p", { className: "step" }, "The destination gets", make("small", {}, said.join(", ") || "only masked and safe fields")),
    message.refusal && make("p", { className: "error" }, `It could not send this: ${message.refusal}`),
    personal.length > 0 && pairs(personal.map(row)),
    group(notJudged, "not judged"),
    group(masked, "masked"),
    group(safe, "known to be safe"),
    message.unfollowed > 0 &&
      make("p", { className: "quiet" }, `The copies of ${counted(message.unfollowed, "masked value")} were not searched for.`),
    folded("As it is sent", block(message.text), message.text.length < 400),
  );
}

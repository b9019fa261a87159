// The side panel: one event, why it failed, and what a config makes of it.

import { badge, counted, make } from "./dom.js";

const shortName = (schema) => schema.replace("iglu:", "").replace("/jsonschema/", " ");
// Each value runs in the direction of its own script, and does not disturb its neighbours.
const isolated = (values) => make("span", {}, values.map((value, at) => [at > 0 && ", ", make("bdi", {}, value)]));
const RIGHT_TO_LEFT = /[\u0590-\u08ff\ufb1d-\ufdff\ufe70-\ufefc\u200f\u202a-\u202e\u2066-\u2069]/;
const jsonText = (text) =>
  RIGHT_TO_LEFT.test(text)
    ? text.split(/("[^"\\]*(?:\\.[^"\\]*)*")/).map((part) => (RIGHT_TO_LEFT.test(part) ? make("bdi", {}, part) : part))
    : text;
const block = (text) => make("pre", { tabIndex: 0 }, jsonText(text));
const quiet = (text) => make("p", { className: "quiet" }, text);
const folded = (title, content, open = false) => make("details", { open }, make("summary", {}, title), content);
const section = (title, ...content) => make("section", {}, make("h3", {}, title), content);
const pairs = (rows) => make("table", { className: "pairs" }, make("tbody", {}, rows));
const pair = (name, ...value) => make("tr", {}, make("th", { scope: "row" }, name), make("td", {}, value));

export const describeReason = ({ sentence, value }) => [sentence, value !== null && " The value is ", value !== null && make("code", {}, jsonText(value))];

const describeFault = ({ reasons, json }) => [
  make("ul", { className: "reasons" }, reasons.map((reason) => make("li", {}, describeReason(reason)))),
  json && folded("The data that failed", block(json), json.length < 1000),
];

function describeEntity({ schema, place, isInvalid, column, json }) {
  const title = [shortName(schema), " ", isInvalid && badge("failed"), " ", make("small", {}, [place, column].filter(Boolean).join(" in "))];
  return folded(title, block(json), column !== "derived_contexts" && !isInvalid);
}

export function describe(event, { close, filterBy }) {
  const copy = make("button", { "data-key": "copy" }, "Copy JSON");
  copy.onclick = () => navigator.clipboard.writeText(event.badRow ?? event.json).then(() => (copy.textContent = "Copied"));
  const filtering = (name, value) =>
    make("button", { className: "link filters", dir: "auto", title: "Show only such events", onclick: () => filterBy(name, value) }, value);
  const columns = Object.entries(event.columns).map(([name, value]) => pair(name, filtering(name, value)));
  return [
    make(
      "div",
      { className: "title" },
      make("h2", {}, badge(event.status), event.title),
      navigator.clipboard && copy,
      make("button", { onclick: close, "data-key": "close" }, "Close"),
    ),
    event.faults.length > 0 && section("Why it failed", ...event.faults.map(describeFault)),
    event.request && section("The request", block(event.request)),
    event.status === "dropped" && make("p", {}, "A JavaScript enrichment dropped this event."),
    event.trace && describeTrace(event.trace),
    event.entities.length > 0 && section("Entities", event.entities.map(describeEntity)),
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
        route.messages.length === 0 && quiet("Its destination gets nothing."),
      ),
    ),
    trace.isSuppressed && quiet("This person is suppressed, so the filter target does not get the event."),
    trace.filterTarget && describeFilterTarget(trace.filterTarget),
    trace.failureTarget && section(`Failure target: ${trace.failureTarget.name}`, trace.failureTarget.messages.map(describeRecord)),
    trace.mayBeSuppressed && quiet("If a suppress step lists this person, neither the filter target nor the failure target gets the event."),
  ].filter(Boolean);
}

const describeFilterTarget = ({ name, messages }) =>
  name
    ? section(`Filter target: ${name}`, messages.map(describeMessage))
    : section("Filter target", quiet("The config keeps no filtered events, so this one is discarded."));

const describeRecord = ({ refusal, text }) =>
  make(
    "div",
    { className: "destination" },
    make("p", { className: "step" }, "The destination gets", make("small", {}, "a failure record, which may hold unmasked data")),
    refusal && make("p", { className: "error" }, `It could not send this whole: ${refusal}`),
    folded("As it is sent", block(text), text.length < 400),
  );

function describeDecision({ values, needs }) {
  const row = (one) => pair(one.field, one.values.length ? isolated(one.values) : make("i", {}, "no value"));
  return [
    values.length ? [quiet("It decided by:"), pairs(values.map(row))] : quiet("Its program decided, and may have read any field."),
    needs.length > 0 && quiet(`It needs ${needs.join(" and ")}.`),
  ].flat();
}

function describeStep(step) {
  const effects = [
    step.errors.length > 0 && "failed",
    step.filtered > 0 && "filtered it out",
    step.kept > 1 && `made ${step.kept} messages`,
    step.changes.length > 0 && `changed ${counted(step.changes.length, "field")}`,
    step.removed.length > 0 && `removed ${counted(step.removed.length, "field")}`,
  ].filter(Boolean);
  const said = effects.join(", ") || (step.rewritten ? "changed only the format" : step.decision ? "kept it" : "changed nothing");
  const title = [`Step ${step.number}: ${step.name}`, make("small", {}, said)];
  const changes = step.changes.map(({ field, before, after }) =>
    pair(field, before.length > 0 && make("del", {}, isolated(before)), make("ins", {}, isolated(after))),
  );
  const content = [
    ...step.errors.map((text) => make("p", { className: "error" }, text)),
    ...(step.decision ? describeDecision(step.decision) : []),
    changes.length > 0 && pairs(changes),
    step.removed.length > 0 && folded("Removed fields", quiet(step.removed.join(", "))),
  ].filter(Boolean);
  return content.length ? folded(title, content, changes.length <= 6) : make("p", { className: "step" }, title);
}

function describeMessage(message) {
  const row = ({ field, values, personal }) =>
    pair(field, isolated(values), personal.map((kind) => make("mark", {}, kind)));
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
    message.refusal && make("p", { className: "error" }, `It could not send this, so the failure target would get it: ${message.refusal}`),
    personal.length > 0 && pairs(personal.map(row)),
    group(notJudged, "not judged"),
    group(masked, "masked"),
    group(safe, "known to be safe"),
    message.unfollowed > 0 && quiet(`The copies of ${counted(message.unfollowed, "masked value")} were not searched for.`),
    folded("As it is sent", block(message.text), message.text.length < 400),
  );
}

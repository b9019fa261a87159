// Lays out the answer of /status. The daemon has worded it, so that this page and `status` say the same.

import { byId, make, refill } from "./dom.js";

const PERIOD_MILLIS = 3000;
// With several pipelines, the daemon waits 10 s for one that hangs, and then says so.
const TIMEOUT_MILLIS = 12_000;
const SIGNS = { bad: "✕", warning: "!", good: "✓" };

let isPaused = false;
let shownAt = null;

const sign = (level) => make("span", { className: `sign ${level}`, role: "img", "aria-label": level }, SIGNS[level]);

function chart(stop, span) {
  if (!stop.bars.length) return null;
  const peak = Math.max(...stop.bars);
  const label = `At most ${peak.toLocaleString(undefined, { maximumSignificantDigits: 3 })} a second in ${span}`;
  const bars = stop.bars.map((value) => {
    const bar = make("i");
    bar.style.height = value ? `max(${(100 * value) / peak}%, 2px)` : "0";
    return bar;
  });
  return make("div", { className: "chart", role: "img", title: label, "aria-label": label }, bars);
}

const card = (stop, span) =>
  make("li", { className: `stop ${stop.level}` },
    make("div", { className: "top" },
      stop.level !== "good" && sign(stop.level),
      make("b", {}, stop.name), make("span", { className: "quiet" }, stop.role), make("b", { className: "rate" }, stop.rate)),
    chart(stop, span),
    make("p", {}, stop.notes.map((note) => make("span", {}, `${note} `))));

const problem = (one) =>
  make("li", { className: one.level },
    make("h3", {}, sign(one.level), one.title),
    one.causes.map((text) => make("p", { className: "cause" }, text)),
    one.details.length ? make("p", {}, one.details.join(" ")) : null);

const row = (one) =>
  make("tr", { className: one.is_recent ? "" : "quiet" },
    make("td", {}, one.count.toLocaleString("en")), make("td", {}, one.place), make("td", { className: "cause" }, one.text),
    make("td", { "data-label": "first" }, one.first), make("td", { "data-label": "last" }, one.last),
    make("td", { "data-label": "id" }, make("code", {}, one.id)));

// An element that has not changed stays, so that a selection in it survives and a screen reader does not repeat it.
function update(parent, ...children) {
  const fresh = make("div", {}, ...children);
  if (fresh.innerHTML !== parent.innerHTML) refill(parent, [...fresh.childNodes]);
}

function show(status) {
  document.title = `${SIGNS[status.level]} ${status.problems[0]?.title ?? status.state} · snowbridge-py`;
  byId("about").textContent = status.about;
  update(byId("headline"), !status.problems.length && sign(status.level), status.headline);
  update(byId("problems"), status.problems.map(problem));
  byId("span").textContent = `Rates are of the last minute, and charts of ${status.span}.`;
  update(byId("trunk"), status.trunk.map((stop) => card(stop, status.span)));
  update(byId("branches"), status.branches.map((branch) =>
    make("li", {}, make("h3", {}, branch.title), make("ol", {}, branch.stops.map((stop) => card(stop, status.span))))));
  byId("failed").textContent = status.failed.notes.join(" ");
  update(byId("failed-chart"), status.failed.bars.some(Boolean) && chart(status.failed, status.span));
  byId("failures").hidden = !status.failures.length;
  update(byId("failures").tBodies[0], status.failures.map(row));
  document.querySelector("main").hidden = false;
}

function warn(text) {
  const full = text && shownAt ? `${text} The figures below are from ${shownAt.toLocaleTimeString()}.` : text;
  if (byId("stale").textContent !== full) byId("stale").textContent = full;
  byId("stale").hidden = !text;
}

async function refresh() {
  try {
    const response = await fetch("status", { signal: AbortSignal.timeout(TIMEOUT_MILLIS) });
    const status = await response.json();
    if (isPaused) return;
    show(status);
    shownAt = new Date();
    warn("");
  } catch {
    document.title = `${SIGNS.bad} No answer · snowbridge-py`;
    warn("The daemon does not answer.");
  }
}

byId("pause").onclick = () => {
  isPaused = !isPaused;
  byId("pause").setAttribute("aria-pressed", isPaused);
  if (isPaused) warn("Paused.");
  else refresh();
};

for (;;) {
  if (!isPaused) await refresh();
  await new Promise((resolve) => setTimeout(resolve, PERIOD_MILLIS));
}

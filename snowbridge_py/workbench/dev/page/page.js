// The list of events. The server filters and pages them, so the page holds only the rows that it shows.

import { Refusal, ask, askInTime, notify } from "./daemon.js";
import { describe, describeReason } from "./details.js";
import { chooseColumns, chooseFilter } from "./dialogs.js";
import { badge, byId, counted, make, refill } from "./dom.js";
import { untilReleased } from "./presses.js";
import { readView, view, writeView } from "./view.js";

const PAGE_SIZE = 50;
const POLL_MS = 400;
const LOADING_MS = 300;

let chosen = null;
// These are numbers of events. A paused list shows none after `pausedAt`, whatever else is asked of it.
let newestShown = 0;
let pausedAt = null;
let seen = {};
// Only the answers to the latest requests are shown.
let latestList = 0;
let latestPanel = 0;

function change(changes) {
  notify("problems", "address");
  writeView(changes);
  return show();
}

function followAddress() {
  const damaged = "This address is damaged after its #, so what could not be read there has been left out of the view.";
  notify("problems", "address", !readView() && damaged);
  byId("search").value = view.search;
}

async function show() {
  const number = ++latestList;
  const found = await askInTime("ui/view", {
    ...view,
    pageSize: PAGE_SIZE,
    upTo: pausedAt,
    validEvents: { good: true, failed: false }[view.status] ?? null,
    timeRange: view.span && { start: new Date(view.span.start), end: new Date(view.span.end) },
  });
  await untilReleased();
  if (number !== latestList) return;
  newestShown = found.newest;
  if (view.page > found.totalPages) return change({ page: found.totalPages });
  byId("empty").hidden = !found.isEmpty;
  byId("events").hidden = found.isEmpty;
  for (const button of byId("statuses").children) {
    const { status } = button.dataset;
    button.ariaPressed = status === view.status;
    button.lastChild.textContent = found.counts[{ all: "total", good: "good", failed: "bad" }[status]].toLocaleString();
  }
  showTimeline(found.timeline);
  showChips();
  showTable(found.rows);
  const first = (view.page - 1) * PAGE_SIZE;
  byId("position").textContent = found.rows.length ? `${first + 1}–${first + found.rows.length} of ${counted(found.totalItems, "event")}` : "";
  byId("newer").disabled = view.page === 1;
  byId("older").disabled = view.page >= found.totalPages;
}

const clock = (time) => new Date(time).toLocaleTimeString([], { hour12: false });

function showTimeline({ start, width, bars }) {
  const highest = Math.max(1, ...bars.map(([good, failed]) => good + failed));
  const part = (count, className) => {
    const element = make("i", { className });
    element.style.height = count ? `max(3px, ${(100 * count) / highest}%)` : 0;
    return element;
  };
  const stop = bars.findLastIndex(([good, failed]) => good + failed);
  const buttons = bars.map(([good, failed], at) => {
    const span = { start: start + at * width, end: start + (at + 1) * width };
    const title = `${clock(span.start)}: ${good} good, ${failed} failed`;
    const isChosen = view.span?.start === span.start;
    const onclick = () => change({ span: isChosen ? null : span });
    const properties = { title, ariaLabel: title, ariaPressed: isChosen, disabled: !(good + failed), tabIndex: at === stop ? 0 : -1 };
    return make("button", { ...properties, onclick, "data-key": span.start }, part(failed, "failed"), part(good, "good"));
  });
  refill(byId("timeline"), buttons);
  refill(byId("axis"), [0, bars.length / 2, bars.length].map((at) => make("span", {}, clock(start + at * width))));
}

function showChips() {
  const chip = (key, content, changes) => {
    const words = make("span", {}, content);
    const title = `Remove the filter ${words.textContent.slice(0, 200)}`;
    return make("button", { className: "chip", title, ariaLabel: title, onclick: () => change(changes), "data-key": key }, words, "×");
  };
  const ofFilter = (one) => {
    const content = [`${one.column} ${one.values ? "=" : "contains"} `, make("bdi", {}, one.values?.join(", ") ?? one.value)];
    return chip(one.column, content, { filters: view.filters.filter((other) => other !== one) });
  };
  refill(
    byId("chips"),
    view.filters.map(ofFilter),
    view.span && chip("(time)", `${clock(view.span.start)} to ${clock(view.span.end)}`, { span: null }),
  );
}

const addFilter = (filter) => change({ filters: [...view.filters.filter((one) => one.column !== filter.column), filter] });

const orderOf = (column) => (view.sorting?.column === column ? (view.sorting.desc ? "descending" : "ascending") : "none");

function sortButton(column, text) {
  const sorting = orderOf(column) === "descending" ? null : { column, desc: orderOf(column) === "ascending" };
  return make("button", { className: "link sort", title: `Sort by ${column}`, onclick: () => change({ sorting }), "data-key": `sort ${column} ${text}` }, text);
}

function heading(column) {
  // The entity's long name may be cut, and the field's name never is.
  const [, entity, field] = column.match(/^(?:(?:contexts_|unstruct_event_)([^.]*)\.)?(.*)$/s);
  const title = `Filter by ${column}`;
  const filter = { className: "funnel", title, ariaLabel: title, onclick: () => chooseFilter(addFilter, column), "data-key": title };
  const buttons = make("div", {}, sortButton(column, field), make("button", filter));
  const className = column.endsWith("_tstamp") ? "moment" : "";
  return make("th", { scope: "col", className, ariaSort: orderOf(column) }, entity && make("small", { title: column }, entity), buttons);
}

function showTable(rows) {
  const fixed = [
    make("th", { scope: "col", className: "status" }, "status"),
    make("th", { scope: "col", className: "time", ariaSort: orderOf("collector_tstamp") }, sortButton("collector_tstamp", "time")),
  ];
  refill(document.querySelector("#scroll thead"), make("tr", {}, fixed, view.columns.map(heading)));
  const stop = rows.find((row) => row.number === chosen) ?? rows[0];
  refill(document.querySelector("#scroll tbody"), rows.map((row) => rowsFor(row, row === stop)));
  byId("no-match").hidden = rows.length > 0;
}

function rowsFor(row, takesTab) {
  const shared = { className: row.number === chosen ? "chosen" : "", onclick: () => choose(row.number) };
  const cells = [badge(row.status), clock(row.time), ...row.cells].map((content) => make("td", { dir: "auto" }, content));
  const main = make("tr", { ...shared, tabIndex: takesTab ? 0 : -1, "data-key": row.number }, cells);
  if (!row.reason) return main;
  main.classList.add("with-reason");
  const reason = make("div", {}, describeReason(row.reason));
  return [main, make("tr", shared, make("td"), make("td", { colSpan: cells.length - 1, className: "error" }, reason))];
}

async function choose(number, takeFocus = true) {
  const [panel, earlier, request] = [byId("details"), chosen, ++latestPanel];
  const filterBy = (column, value) => {
    addFilter({ column, values: [value] });
    // On a narrow screen, the panel would hide what the filter has done.
    if (getComputedStyle(panel).position === "absolute") choose(null);
  };
  const actions = { close: () => choose(null), filterBy };
  const fill = (content) => {
    if (request !== latestPanel) return;
    panel.hidden = !content;
    refill(panel, content || []);
    if (number !== earlier) panel.scrollTop = 0;
  };
  const notice = (text) => [make("div", { className: "title" }, make("h2", {}, text), make("button", { onclick: actions.close }, "Close"))];
  const failed = (error) => notice(error instanceof Refusal ? error.message : "This event could not be loaded.");
  chosen = number;
  // The answer waits for a reload, and the panel must not show another event meanwhile.
  const loading = number !== earlier && setTimeout(() => fill(notice("Loading…")), LOADING_MS);
  const content = number && (await ask(`ui/event/${number}`).then((event) => describe(event, actions), failed));
  clearTimeout(loading);
  if (request !== latestPanel) return;
  fill(content);
  if (content && takeFocus) panel.focus({ preventScroll: true });
  await show();
  if (!content && takeFocus) document.querySelector(`tr[data-key="${earlier}"]`)?.focus();
}

function pause(at) {
  pausedAt = at;
  byId("pause").ariaPressed = at !== null;
  showWaiting();
}

function showWaiting() {
  const count = pausedAt === null ? 0 : seen.newest - pausedAt;
  byId("waiting").textContent = count > 0 ? `${count.toLocaleString()} new` : "";
}

function moveFocus(event, items, back, forth) {
  const step = { [back]: -1, [forth]: 1 }[event.key];
  if (!step) return;
  event.preventDefault();
  items[items.indexOf(event.target) + step]?.focus();
}

async function refresh() {
  const state = await askInTime("ui/state");
  notify("problems", "daemon", ...state.problems);
  notify("activity", "daemon", state.activity);
  if (seen.era && state.era !== seen.era) {
    // The events have been reset, here or by a test, or the daemon has been restarted.
    pause(null);
    writeView({ span: null });
    await choose(null, false);
  } else {
    if (state.files !== seen.files && chosen) choose(chosen, false);
    if (state.events !== seen.events && pausedAt === null) await show();
  }
  seen = state;
  showWaiting();
}

async function poll() {
  await refresh().catch(() => null); // `askInTime` has told the user.
  setTimeout(poll, POLL_MS);
}

const FIRST_EVENT = "/com.snowplowanalytics.snowplow/tp2?e=pv&p=web&aid=my-app&url=https%3A%2F%2Fexample.com%2F";
byId("curl").textContent = `curl -o /dev/null '${location.origin}${FIRST_EVENT}'`;
byId("snippet").textContent = `newTracker("sp", "${location.origin}", { appId: "my-app" });\ntrackPageView();`;
byId("send").onclick = () => fetch(FIRST_EVENT);
byId("search").oninput = ({ target }) => change({ search: target.value });
for (const button of byId("statuses").children) button.onclick = () => change({ status: button.dataset.status });
byId("choose-columns").onclick = () => chooseColumns(change);
byId("choose-filter").onclick = () => chooseFilter(addFilter);
byId("pause").onclick = () => {
  pause(pausedAt === null ? newestShown : null);
  show();
};
byId("clear").onclick = () => confirm("Forget all events?") && ask("reset", {});
byId("newer").onclick = () => change({ page: view.page - 1 });
byId("older").onclick = () => change({ page: view.page + 1 });
byId("timeline").onkeydown = (event) => moveFocus(event, [...byId("timeline").querySelectorAll(":enabled")], "ArrowLeft", "ArrowRight");
document.querySelector("#scroll tbody").onkeydown = (event) => {
  if (event.key === "Enter") event.target.click();
  moveFocus(event, [...event.currentTarget.querySelectorAll("[data-key]")], "ArrowUp", "ArrowDown");
};
document.onkeydown = (event) => {
  if (document.querySelector("dialog[open]")) return;
  if (event.key === "Escape" && chosen) choose(null);
  if (event.key === "/" && event.target.tagName !== "INPUT") {
    event.preventDefault();
    byId("search").focus();
  }
};
onhashchange = () => {
  followAddress();
  show();
};
followAddress();
poll();

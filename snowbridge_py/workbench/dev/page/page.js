// The list of events. The server filters and pages them, so the page holds only the rows that it shows.

import { describe } from "./details.js";
import { badge, byId, counted, make, refill } from "./dom.js";

async function ask(path, body) {
  const response = await fetch(`/micro/${path}`, body ? { method: "POST", body: JSON.stringify(body) } : {});
  if (!response.ok) throw new Error(await response.text());
  return response.json();
}

const PAGE_SIZE = 50;
const POLL_MS = 400;
const START = { search: "", status: "all", filters: [], span: null, sorting: null, page: 1, columns: ["event_name", "app_id", "page_url"] };

// It lives in the URL, so that a view can be reloaded and shared.
const view = { ...START, ...fromUrl() };
let chosen = null;
let paused = false;
let seen = {};
let latest = 0;

function fromUrl() {
  try {
    const given = Object.entries(JSON.parse(decodeURIComponent(location.hash.slice(1))));
    return Object.fromEntries(given.filter(([name, value]) => name in START && value?.constructor === (START[name] ?? {}).constructor));
  } catch {
    return {};
  }
}

function change(changes) {
  Object.assign(view, { page: 1 }, changes);
  history.replaceState(null, "", `#${encodeURIComponent(JSON.stringify(view))}`);
  return show();
}

async function show() {
  const number = ++latest;
  const found = await ask("ui/view", {
    ...view,
    pageSize: PAGE_SIZE,
    validEvents: { good: true, failed: false }[view.status] ?? null,
    timeRange: view.span && { start: new Date(view.span.start), end: new Date(view.span.end) },
  });
  if (number !== latest) return;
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
  const chip = (text, changes) =>
    make("button", { className: "chip", ariaLabel: `Remove the filter ${text}`, onclick: () => change(changes), "data-key": text }, text, " ×");
  refill(
    byId("chips"),
    view.filters.map((one) => chip(`${one.column} = ${one.values}`, { filters: view.filters.filter((other) => other !== one) })),
    view.span && chip(`${clock(view.span.start)} to ${clock(view.span.end)}`, { span: null }),
  );
}

function filterBy(column, value) {
  change({ filters: [...view.filters.filter((one) => one.column !== column), { column, values: [value] }] });
}

function showTable(rows) {
  const heading = (column) => {
    const order = view.sorting?.column === column ? (view.sorting.desc ? "descending" : "ascending") : "none";
    const sorting = order === "descending" ? null : { column, desc: order === "ascending" };
    const button = make("button", { className: "link", title: column, onclick: () => change({ sorting }), "data-key": column }, column);
    return make("th", { scope: "col", ariaSort: order }, button);
  };
  const fixed = ["status", "time"].map((name) => make("th", { scope: "col", className: name }, name));
  refill(document.querySelector("#scroll thead"), make("tr", {}, fixed, view.columns.map(heading)));
  const stop = rows.find((row) => row.number === chosen) ?? rows[0];
  refill(document.querySelector("#scroll tbody"), rows.map((row) => rowsFor(row, row === stop)));
  byId("no-match").hidden = rows.length > 0;
}

function rowsFor(row, takesTab) {
  const shared = { className: row.number === chosen ? "chosen" : "", onclick: () => choose(row.number) };
  const cells = [badge(row.status), clock(row.time), ...row.cells].map((content) => make("td", {}, content));
  const main = make("tr", { ...shared, tabIndex: takesTab ? 0 : -1, "data-key": row.number }, cells);
  if (!row.reason) return main;
  main.classList.add("with-reason");
  return [main, make("tr", shared, make("td"), make("td", { colSpan: cells.length - 1, className: "error" }, row.reason))];
}

async function choose(number, takeFocus = true) {
  const [panel, earlier] = [byId("details"), chosen];
  chosen = number;
  const content = number && (await ask(`ui/event/${number}`).then((event) => describe(event, { close: () => choose(null), filterBy }), () => null));
  if (chosen !== number) return;
  panel.hidden = !content;
  refill(panel, content || []);
  await show();
  if (content && takeFocus) panel.focus();
  else if (takeFocus) document.querySelector(`tr[data-key="${earlier}"]`)?.focus();
}

async function chooseColumns() {
  const names = [...new Set([...view.columns, ...(await ask("ui/columns"))])];
  const list = () => {
    const matching = names.filter((name) => name.includes(byId("column-search").value.trim().toLowerCase()));
    const box = (name) => {
      const others = () => view.columns.filter((other) => other !== name);
      const onchange = ({ target }) => change({ columns: target.checked ? [...others(), name] : others() });
      return make("label", {}, make("input", { type: "checkbox", checked: view.columns.includes(name), onchange }), name);
    };
    refill(byId("column-list"), matching.slice(0, 500).map(box));
  };
  (byId("column-search").oninput = list)();
  byId("columns").showModal();
}

function moveFocus(event, items, back, forth) {
  const step = { [back]: -1, [forth]: 1 }[event.key];
  if (!step) return;
  event.preventDefault();
  items[items.indexOf(event.target) + step]?.focus();
}

async function poll() {
  let problems;
  try {
    const state = await ask("ui/state");
    problems = state.problems;
    if (state.files !== seen.files && chosen) await choose(chosen, false);
    if (state.events !== seen.events && !paused) await show();
    seen = paused ? { ...state, events: seen.events } : state;
  } catch {
    [problems, seen] = [["snowbridge-py dev does not answer. Is it still running?"], {}];
  }
  if (problems.join("") !== byId("problems").textContent) refill(byId("problems"), problems.map((text) => make("p", {}, text)));
  setTimeout(poll, POLL_MS);
}

const FIRST_EVENT = "/com.snowplowanalytics.snowplow/tp2?e=pv&p=web&aid=my-app&url=https%3A%2F%2Fexample.com%2F";
byId("curl").textContent = `curl -o /dev/null '${location.origin}${FIRST_EVENT}'`;
byId("snippet").textContent = `newTracker("sp", "${location.origin}", { appId: "my-app" });\ntrackPageView();`;
byId("send").onclick = () => fetch(FIRST_EVENT);
byId("search").value = view.search;
byId("search").oninput = ({ target }) => change({ search: target.value });
for (const button of byId("statuses").children) button.onclick = () => change({ status: button.dataset.status });
byId("choose-columns").onclick = chooseColumns;
byId("columns-done").onclick = () => byId("columns").close();
byId("pause").onclick = ({ target }) => (target.ariaPressed = paused = !paused);
byId("clear").onclick = () => confirm("Forget all events?") && ask("reset", {}).then(() => choose(null));
byId("newer").onclick = () => change({ page: view.page - 1 });
byId("older").onclick = () => change({ page: view.page + 1 });
byId("timeline").onkeydown = (event) => moveFocus(event, [...byId("timeline").querySelectorAll(":enabled")], "ArrowLeft", "ArrowRight");
document.querySelector("#scroll tbody").onkeydown = (event) => {
  if (event.key === "Enter") event.target.click();
  moveFocus(event, [...event.currentTarget.querySelectorAll("[data-key]")], "ArrowUp", "ArrowDown");
};
document.onkeydown = (event) => {
  if (byId("columns").open) return;
  if (event.key === "Escape" && chosen) choose(null);
  if (event.key === "/" && event.target.tagName !== "INPUT") {
    event.preventDefault();
    byId("search").focus();
  }
};
poll();

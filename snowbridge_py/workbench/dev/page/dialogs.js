// The dialogs that choose the columns and add a filter.

import { ask } from "./daemon.js";
import { byId, make, refill } from "./dom.js";
import { view } from "./view.js";

const MOST_LISTED = 500;
const knownColumns = async () => [...new Set([...view.columns, ...(await ask("ui/columns"))])];
const options = (texts) => texts.map((text) => make("option", { value: text }, text));

export async function chooseColumns(change) {
  const names = await knownColumns();
  const list = () => {
    const wanted = byId("column-search").value.trim().toLowerCase();
    const matching = names.filter((name) => name.toLowerCase().includes(wanted));
    const box = (name) => {
      const others = () => view.columns.filter((other) => other !== name);
      const onchange = ({ target }) => change({ columns: target.checked ? [...others(), name] : others() });
      return make("label", {}, make("input", { type: "checkbox", checked: view.columns.includes(name), onchange }), name);
    };
    refill(byId("column-list"), matching.length ? matching.slice(0, MOST_LISTED).map(box) : "No column has such a name.");
  };
  (byId("column-search").oninput = list)();
  byId("columns").showModal();
}

export async function chooseFilter(addFilter, given) {
  const [dialog, column, test, value] = ["filter", "filter-column", "filter-test", "filter-value"].map(byId);
  refill(column, options(await knownColumns()));
  column.value = given ?? column.options[0]?.value;
  value.value = "";
  column.onchange = async () => {
    const asked = column.value;
    const values = await ask("ui/values", { column: asked });
    if (column.value === asked) refill(byId("filter-values"), options(values));
  };
  dialog.querySelector("form").onsubmit = (event) => {
    event.preventDefault();
    dialog.close();
    addFilter({ column: column.value, ...(test.value === "is" ? { values: [value.value] } : { value: value.value }) });
  };
  dialog.showModal();
  (given ? value : column).focus();
  await column.onchange();
}

byId("columns-done").onclick = () => byId("columns").close();
byId("filter-cancel").onclick = () => byId("filter").close();

// What the list shows. It lives in the URL's fragment, so that a view can be reloaded and shared.

const START = { search: "", status: "all", filters: [], span: null, sorting: null, page: 1, columns: ["event_name", "app_id", "page_url"] };
const YEAR_9999 = Date.UTC(9999, 0);

const isText = (value) => typeof value === "string" && !/\p{Surrogate}/u.test(value);
const isTime = (value) => Number.isFinite(value) && value >= 0 && value < YEAR_9999;
const isObject = (value) => typeof value === "object" && value !== null && !Array.isArray(value);
const listOf = (fits) => (value) => Array.isArray(value) && value.every(fits);
const objectOf = (shape) => (value) =>
  isObject(value) &&
  Object.keys(value).length === Object.keys(shape).length &&
  Object.entries(shape).every(([name, fits]) => fits(value[name]));
const either = (first, second) => (value) => first(value) || second(value);
const isNull = (value) => value === null;

const FITS = new Map(
  Object.entries({
    search: isText,
    status: (value) => ["all", "good", "failed"].includes(value),
    filters: listOf(either(objectOf({ column: isText, values: listOf(isText) }), objectOf({ column: isText, value: isText }))),
    span: either(isNull, objectOf({ start: isTime, end: isTime })),
    sorting: either(isNull, objectOf({ column: isText, desc: (value) => typeof value === "boolean" })),
    page: (value) => Number.isSafeInteger(value) && value >= 1,
    columns: listOf(isText),
  }),
);

export const view = { ...START };

// Takes the parts of the fragment that can be read, and returns whether that was all of it.
export function readView() {
  let given;
  try {
    given = JSON.parse(decodeURIComponent(location.hash.slice(1)) || "{}");
  } catch {
    given = null;
  }
  const parts = Object.entries(isObject(given) ? given : {});
  const usable = parts.filter(([name, value]) => FITS.get(name)?.(value));
  Object.assign(view, START, Object.fromEntries(usable));
  return isObject(given) && usable.length === parts.length;
}

export function writeView(changes) {
  Object.assign(view, { page: 1 }, changes);
  history.replaceState(null, "", `#${encodeURIComponent(JSON.stringify(view))}`);
}

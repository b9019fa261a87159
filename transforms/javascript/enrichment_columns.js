// How a script's values become column text, and back. Each writer gives undefined for a value that does not fit.

const ENTITY_URI = new RegExp(`^${options.uriPattern}$`);
const NUMBER_TEXT = /^[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d{1,3})?$/;
const TIME_TEXT = /^(\d{4}-\d\d-\d\d)[ T](\d\d:\d\d:\d\d)(\.\d{1,9})?(Z|[+-]\d\d:?\d\d)?$/;
const MAX_ENTITY_DEPTH = 50;

const isEntity = (item) => typeof item?.schema === "string" && ENTITY_URI.test(item.schema) && item.data !== undefined;

function nestsDeeperThan(value, levels) {
  if (typeof value !== "object" || value === null) return false;
  return levels === 0 || Object.values(value).some((item) => nestsDeeperThan(item, levels - 1));
}

function numberText(value) {
  const text = typeof value === "object" && !(value instanceof Number || value instanceof String) ? "" : String(value);
  return NUMBER_TEXT.test(text) && Number.isFinite(Number(text)) ? text : undefined;
}

/** As Enrich writes a 32-bit float: the shortest text that reads back the same, with a decimal point. */
function coordinateText(value) {
  const single = Math.fround(numberText(value));
  for (let digits = 1; Number.isFinite(single); digits++) {
    const shortest = Number(single.toPrecision(digits));
    if (Math.fround(shortest) === single) return Number.isInteger(shortest) ? shortest.toFixed(1) : String(shortest);
  }
}

function timestampText(value) {
  if (!(value instanceof Date)) {
    const [, day, time, fraction = "", zone = "Z"] = TIME_TEXT.exec(value) ?? [];
    // Date would take 30 February for a day in March.
    if (new Date(`${day}T${time}Z`).toJSON()?.slice(0, 19) !== `${day}T${time}`) return undefined;
    value = new Date(`${day}T${time}${fraction}${zone}`);
  }
  return /^(?!0000)\d{4}-/.test(value.toJSON()) ? value.toJSON().slice(0, -1).replace("T", " ") : undefined;
}

const WRITERS = {
  // Cleaned as tracker text is, so that no value can add a column or a line.
  string: (value) => (String(value).isWellFormed() ? String(value).replace(/[\x00-\x1f\x7f]/g, (c) => (c === "\t" ? "    " : "")) : undefined),
  uuid: (value) => (/^[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}$/i.test(value) ? String(value) : undefined),
  integer(value) {
    const whole = Math.trunc(numberText(value));
    return whole === (whole | 0) ? String(whole) : undefined;
  },
  float: numberText,
  coordinate: coordinateText,
  boolean: (value) => ({ __proto__: null, 1: "1", true: "1", 0: "0", false: "0" })[value],
  timestamp: timestampText,
};

function readNumber(text, name) {
  if (numberText(text) === undefined) throw new TypeError(`${name} is not a number`);
  return Number(text);
}

function readBoolean(text, name) {
  if (!/^([01tTfF]|true|True|TRUE|false|False|FALSE)$/.test(text)) throw new TypeError(`${name} is not a boolean`);
  return "1tT".includes(text[0]) ? 1 : 0;
}

const USUAL_START = /^\{"schema":"[^"\\]*","data":(?=\[\{|\{)/;

/** The JSON text under Enrich's own wrapper, or null if it holds no entity. */
function readEntities(text, name) {
  const start = `{"schema":"${options.wrappers[name]}","data":`;
  if (USUAL_START.test(text)) return text.replace(USUAL_START, start);
  const { data } = parseExactly(text);
  return data.length === 0 ? null : `${start}${stringify(data)}}`;
}

function entitiesText(value, name) {
  let wrapper;
  try {
    wrapper = parseExactly(value);
  } catch {}
  const many = name !== "unstruct_event", entities = many ? wrapper?.data : [wrapper?.data];
  if (!isEntity(wrapper) || !Array.isArray(entities) || !entities.every(isEntity)) throw new Error(`invalid ${name} json`);
  const bare = entities.map(({ schema, data }) => ({ schema, data }));
  return bare.length ? stringify({ schema: options.wrappers[name], data: many ? bare : bare[0] }) : "";
}

const READERS = {
  integer: readNumber,
  float: readNumber,
  coordinate: readNumber,
  boolean: readBoolean,
  entities: readEntities,
  self_describing: readEntities,
};
WRITERS.entities = WRITERS.self_describing = entitiesText;

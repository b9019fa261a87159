// Snowbridge's `main(input)`.
// A line in is [data, headers, key, paths of timestamps]. A line out is an object, then a tab and the data's JSON.

const CANNOT_ENCODE = "error encoding message data";
const LONE_SURROGATE = /(?<!\\)(?:\\\\)*\\ud[89a-f]/; // JSON.stringify escapes no other surrogate
const isAbsent = (value) => value === undefined || value === null;
const isRecord = (value) => typeof value === "object" && value !== null && !Array.isArray(value) && !(value instanceof Promise);

// Assignments to `input` are converted, as they are to a Go struct.
const CONVERSIONS = {
  __proto__: null,
  Data: (value) => value,
  FilterOut: Boolean,
  PartitionKey: (value) => String(value ?? ""),
  HTTPHeaders: (value) => new Proxy(Object.fromEntries(Object.entries(value ?? {}).map(([name, text]) => [name, String(text ?? "")])), AS_STRINGS),
};
const AS_STRINGS = { set: (headers, name, text) => Reflect.set(headers, name, String(text ?? "")) };
const AS_STRUCT = {
  set(fields, name, value) {
    if (!CONVERSIONS[name]) throw new TypeError(`Cannot assign to property ${String(name)} of a host object`);
    return Reflect.set(fields, name, CONVERSIONS[name](value));
  },
};

let topLevel, firstMain;

function load(script) {
  topLevel = script;
  firstMain = firstRun(topLevel);
  if (typeof firstMain !== "function") return `${options.scriptName} defines no function "main"`;
}

const { split } = String.prototype;
const linesIn = (batch) => split.call(batch, "\n");

function handle(line) {
  let main, result;
  if (!servesOneMessage) longNumbers = undefined;
  try {
    main = servesOneMessage ? firstMain : freshRun(topLevel);
  } catch (thrown) {
    return failed("failed initializing JavaScript runtime", thrown);
  }
  try {
    result = main(readInput(line));
  } catch (thrown) {
    return failed(RUN_FAILED, thrown);
  }
  try {
    return writeResult(result);
  } catch (thrown) {
    return failed(CANNOT_ENCODE, thrown);
  }
}

function readInput(line) {
  const [Data, headers, PartitionKey, timePaths] = parseNotingDigits(line);
  for (const path of timePaths) {
    let holder = Data;
    for (let at = 0; at < path.length - 1; at++) holder = holder[path[at]];
    if (path.at(-1) in holder) holder[path.at(-1)] = new GoTime(holder[path.at(-1)]);
  }
  return new Proxy({ FilterOut: false, PartitionKey, Data, HTTPHeaders: new Proxy(headers ?? {}, AS_STRINGS) }, AS_STRUCT);
}

function writeResult(result) {
  if (!isRecord(result)) throw new Refusal(BAD_OUTPUT, "main must return its input or a new object");
  const fields = { __proto__: null };
  for (const name of Object.keys(result)) fields[name.toLowerCase()] = result[name] ?? fields[name.toLowerCase()];
  const filtered = fields.filterout ?? false, key = fields.partitionkey ?? "", headers = fields.httpheaders ?? {};
  if (typeof filtered !== "boolean") throw new Refusal(BAD_OUTPUT, "FilterOut must be a boolean");
  if (filtered) return '{"filtered":true}';
  if (!isText(key)) throw new Refusal(BAD_OUTPUT, "PartitionKey must be a string");
  if (!isRecord(headers) || !Object.entries(headers).flat().every(isText)) {
    throw new Refusal(BAD_OUTPUT, "HTTPHeaders must be an object of strings");
  }
  const times = [], { data } = fields;
  const plain = typeof data === "string" || isRecord(data) ? toPlain(data, [], times) : null;
  if (typeof data !== "string" && (!isRecord(plain) || JSON.isRawJSON(plain))) {
    throw new Refusal("invalid return type from JavaScript transformation; expected string or object");
  }
  const json = stringify(plain);
  if (json.includes("\\ud") && LONE_SURROGATE.test(json)) throw new Refusal(CANNOT_ENCODE, "a string holds a lone surrogate");
  return `${stringify({ key, headers: { ...headers }, times })}\t${json}`;
}

const isText = (value) => typeof value === "string" && value.isWellFormed();

/** What JSON.stringify must be given to write the value as Go would. Notes in `times` where the timestamps are. */
function toPlain(value, path, times) {
  switch (typeof value) {
    case "string":
    case "boolean":
      return value;
    case "number":
      if (Number.isFinite(value)) return value;
      throw new Refusal(CANNOT_ENCODE, "JSON has no NaN or infinity");
    case "bigint":
      return JSON.rawJSON(String(value));
    case "function":
    case "symbol":
      throw new Refusal(CANNOT_ENCODE, `JSON has no ${typeof value}`);
  }
  if (isAbsent(value)) return null;
  if (path.length > options.maxDepth) throw new Refusal(CANNOT_ENCODE, `it is nested deeper than ${options.maxDepth} levels`);
  const isLiteral = Object.getPrototypeOf(value) === Object.prototype;
  if (!isLiteral) {
    if (value instanceof GoTime || value instanceof Date) {
      times.push([...path]);
      return (value instanceof Date ? GoTime.fromDate(value) : value).toJSON();
    }
    if (Array.isArray(value) || value instanceof Set || value instanceof Map) {
      const items = [...value].map((item, at) => childToPlain(value, item, at, path, times));
      return Array.isArray(value) && items.every((item, at) => item === value[at]) ? value : items;
    }
    if (value instanceof String || value instanceof Number || value instanceof Boolean) return toPlain(value.valueOf(), path, times);
    if (value instanceof Promise) throw new Refusal(CANNOT_ENCODE, "JSON has no promise");
  }
  // Copied only if it must change. Spreading also drops a class's toJSON, which Go would not call.
  let result = isLiteral ? value : { ...value };
  for (const name in result) {
    const member = result[name];
    if (typeof member === "string" || (typeof member === "function" && !Object.hasOwn(result, name))) continue;
    const plain = childToPlain(value, member, name, path, times);
    if (plain === member) continue;
    if (result === value) result = { ...value };
    result[name] = plain;
  }
  return result;
}

function childToPlain(holder, value, step, path, times) {
  if (longNumbers && isLong(value)) return longNumbers.restored(holder, step, value);
  if (typeof value !== "object") return toPlain(value, path, times);
  path.push(step);
  const plain = toPlain(value, path, times);
  path.pop();
  return plain;
}

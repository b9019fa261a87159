// Enrich's `process(event, params, headers)`. A line in is an event's TSV. A line out says what changed.

/** One call of `process`. Scripts read few columns, so tabs are looked for only as far as needed. */
class Call {
  constructor(start, end) {
    this.starts = [start];
    this.end = end;
    this.result = { changes: {} };
  }

  text(index) {
    const { starts, end } = this, bytes = input;
    for (let at = starts.at(-1); starts.length < index + 2; starts.push(++at)) {
      while (at < end && bytes[at] !== 9) at++;
    }
    return this.result.changes[index] ?? readText(starts[index], starts[index + 1] - 1);
  }
}

let call;

class EnrichedEvent {
  drop() {
    call.result.dropped = true;
    throw new Error("the event is dropped");
  }
  eraseDerived_contexts() { call.result.erase = true; }
  getPii() { return null; }
  setPii() {}
}

for (const [name, index, kind] of options.columns) {
  const read = READERS[kind], write = WRITERS[kind];
  function get() {
    const text = call.text(index);
    return text === "" ? null : read ? read(text, name) : text;
  }
  function set(value) {
    const text = value === null || value === undefined ? "" : write(value, name);
    if (text === undefined) throw new TypeError(`this value does not fit the column ${name}`);
    call.result.changes[index] = text;
  }
  const suffix = name[0].toUpperCase() + name.slice(1);
  Object.defineProperties(EnrichedEvent.prototype, {
    [`get${suffix}`]: { value: get },
    [`set${suffix}`]: { value: set },
    [name]: { get, set },
  });
}

// A widely copied example reads this name without declaring it.
defineYieldingGlobal("platform", () => EnrichedEvent.prototype.getPlatform());

const params = parseNotingDigits(options.params);
let process;

function load(found) {
  process = found;
  longNumbers?.endTopLevel();
  if (typeof process !== "function") return `${options.scriptName} defines no function "process"`;
}

function handle([start, end]) {
  call = new Call(start, end);
  longNumbers?.startMessage();
  const { result } = call;
  let returned;
  try {
    const headers = options.headersColumn ? parse(call.text(options.headersColumn)) : [];
    returned = process(new EnrichedEvent(), params, javaList(headers));
  } catch (thrown) {
    if (!result.dropped) return failedAfterChanges(RUN_FAILED, thrown);
  }
  if (result.dropped) return '{"dropped":true}';
  try {
    result.entities = checkedEntities(returned);
  } catch (thrown) {
    return failedAfterChanges(BAD_OUTPUT, thrown);
  }
  return stringifyWithDigits(result);
}

const failedAfterChanges = (description, thrown) => stringify({ ...parse(failed(description, thrown)), changes: call.result.changes });

function checkedEntities(returned) {
  const entities = parseNotingDigits(stringifyWithDigits(returned) ?? "null") ?? [];
  if (!Array.isArray(entities)) throw new Refusal(BAD_OUTPUT, "the result is not an array");
  if (!entities.every(isEntity)) throw new Refusal(BAD_OUTPUT, "an item of the result lacks an Iglu schema URI or data");
  if (nestsDeeperThan(entities, MAX_ENTITY_DEPTH)) {
    throw new Refusal(BAD_OUTPUT, `the result is nested deeper than ${MAX_ENTITY_DEPTH} levels`);
  }
  return entities;
}

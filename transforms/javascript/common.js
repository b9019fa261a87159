// The first part of each runtime: what `runtime.py` calls, and what the other parts share.

// Taken now, since a script may define globals with these names.
const { Array, BigInt, Date, Error, JSON, Map, Math, Number, Object, Reflect, RegExp, Set, String } = globalThis;
const { parse, stringify } = JSON;
const { now } = Date;

// The originals have none of these, and the last three could block.
for (const name of ["console", "Intl", "setTimeout", "clearTimeout", "__timer_manager", "Atomics", "SharedArrayBuffer", "WebAssembly"]) {
  if (!Reflect.deleteProperty(globalThis, name)) globalThis[name] = undefined;
}

const { runFailed: RUN_FAILED, badOutput: BAD_OUTPUT } = options;

/** Fails a message for a reason of ours, as opposed to an exception of the script. */
class Refusal {
  constructor(description, cause = "") {
    this.description = description;
    this.cause = cause;
  }
}

/** What was thrown, where, and the failure record's error code. */
function explain(thrown) {
  try {
    const [, line, column] = /user-script:(\d+):(\d+)/.exec(thrown?.stack) ?? [];
    const place = line ? `${options.scriptName}:${line - 1}:${column}` : "";
    const known = [TypeError, SyntaxError, ReferenceError].find((kind) => thrown instanceof kind);
    return { text: String(thrown).slice(0, 4096).toWellFormed(), place, code: known?.name ?? "TransformationError" };
  } catch {
    return { text: "a value that cannot be printed", place: "", code: "TransformationError" };
  }
}

/** The result line of a failed message. */
function failed(description, thrown) {
  if (thrown instanceof Refusal) return stringify({ failure: [thrown.description, thrown.cause, "TransformationError"] });
  const { text, place, code } = explain(thrown);
  return stringify({ failure: [description, place ? `${text} at ${place}` : text, code] });
}

let servesOneMessage = false;
// A mistake in the config that has come to light. It is noted here, because a script could catch an exception.
let reasonToStop = "";
// Each context gets a new one.
let randomSeed;

function entry(command, argument, seed) {
  if (command === "load") {
    randomSeed = seed;
    try {
      return load(argument) ?? reasonToStop;
    } catch (thrown) {
      if (reasonToStop) return reasonToStop;
      const { text, place } = explain(thrown);
      return `${place || options.scriptName}: ${text}`;
    }
  }
  if (command === "reserve") return reserveInput(argument);
  if (command === "spent") return servesOneMessage;
  const returnAt = now() + options.returnAfterMs;
  let results = "";
  for (const line of linesIn(argument)) {
    results += handle(line) + "\n";
    if (reasonToStop) return `!${reasonToStop}`;
    if (servesOneMessage || now() > returnAt) break;
  }
  return results;
}

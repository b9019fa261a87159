// Gives each message of the `js` step the state of a new engine, without the milliseconds that one costs.

const initialGlobals = new Set(Reflect.ownKeys(globalThis));
const EMPTY = /(?:)/;
// What the script's top level does to built-ins, as [object, key, the descriptor before].
let patches = [];

/** Runs `topLevel` for the first time, and notes which built-ins it patches. */
function firstRun(topLevel) {
  const globals = [...initialGlobals].map((name) => globalThis[name]);
  const objects = globals.flatMap((value) => [value, value?.prototype]).filter((value) => Object(value) === value);
  const before = objects.map((object) => ({ __proto__: null, ...Object.getOwnPropertyDescriptors(object) }));
  const result = topLevel.call(globalThis);
  patches = objects.flatMap((object, at) =>
    Reflect.ownKeys(object)
      .filter((key) => {
        const old = before[at][key], current = Reflect.getOwnPropertyDescriptor(object, key);
        return !old || !Object.is(old.value, current.value) || old.get !== current.get;
      })
      .map((key) => [object, key, before[at][key]]),
  );
  // Such a patch cannot be undone, so this script does need a new context for each message.
  servesOneMessage = patches.some(([object, key]) => !Reflect.getOwnPropertyDescriptor(object, key).configurable);
  return result;
}

function freshRun(topLevel) {
  for (const [object, key, old] of patches) {
    if (old) Reflect.defineProperty(object, key, old);
    else Reflect.deleteProperty(object, key);
  }
  const names = Reflect.ownKeys(globalThis);
  if (names.length !== initialGlobals.size) {
    for (const name of names) if (!initialGlobals.has(name)) Reflect.deleteProperty(globalThis, name);
  }
  EMPTY.test(""); // or RegExp.$1 would hold a piece of the previous message
  return topLevel.call(globalThis);
}

// A number beyond 2^53 is rounded when it is parsed. Its digits are noted then, and come back when it is written as JSON.
// A BigInt or a wrapper would keep the digits by itself, but would break the arithmetic and the `typeof` of existing scripts.

const { rawJSON } = JSON;
// It marks a place that was given one of several numbers with the same value.
const MOVED = Symbol();
// Every message is searched for this. With the digits written out, V8 skips ahead and is seven times as fast.
const LONG_NUMBER = new RegExp(`${"\\d".repeat(16)}(?<![\\w."]\\d{16})`);
const isLong = (value) => typeof value === "number" && Math.abs(value) > Number.MAX_SAFE_INTEGER && Number.isFinite(value);

/**
 * The long numbers of one run of a script. Neighbouring ids round to the same value, so each keeps its digits in a getter in its own place.
 * A number anywhere else is a copy of one that the script has read, and its digits are known if those all have the same.
 */
class LongNumbers {
  // For each value, the digits of the numbers that the script has read.
  #read = new Map();
  #readByTopLevel = new Map();

  /** A script that serves many messages may hold on to what its top-level code has read. */
  endTopLevel() {
    this.#readByTopLevel = this.#read;
  }

  startMessage() {
    this.#read = new Map();
  }

  noteRead(value, digits) {
    if (!this.#read.has(value)) this.#read.set(value, new Set(this.#readByTopLevel.get(value)));
    this.#read.get(value).add(digits);
  }

  #digitsOfCopy(value) {
    const read = this.#read.get(value) ?? this.#readByTopLevel.get(value);
    return read && (read.size === 1 ? [...read][0] : MOVED);
  }

  watch(holder, key, value, digits) {
    const get = Object.assign(() => (this.noteRead(value, get.digits), value), { digits });
    const set = (other) => {
      if (other === value) get.digits = this.#digitsOfCopy(value) ?? get.digits;
      else Object.defineProperty(holder, key, { value: other, writable: true });
    };
    Object.defineProperty(holder, key, { get, set });
  }

  /** What JSON.stringify must be given for that value. `isInPlace` is false if a replacer may have brought it from elsewhere. */
  restored(holder, key, value, isInPlace = true) {
    if (!isLong(value)) return value;
    const digits = (isInPlace && Object.getOwnPropertyDescriptor(holder, key)?.get?.digits) || this.#digitsOfCopy(value);
    if (digits === MOVED) throw new RangeError("the script has moved one of several integers beyond 2^53 that it cannot tell apart");
    return digits ? rawJSON(digits) : value;
  }
}

// It is undefined while that run has had no long number.
let longNumbers;

function parseNotingDigits(text, reviver) {
  text = `${text}`;
  if (!LONG_NUMBER.test(text)) return parse(text, reviver);
  const places = [], revives = typeof reviver === "function";
  const parsed = parse(text, function (key, value, context) {
    if (isLong(value) && context.source) {
      longNumbers ??= new LongNumbers();
      // A reviver can put a number anywhere, so the number counts as read, and has no place of its own.
      if (revives) longNumbers.noteRead(value, context.source);
      else places.push([this, key, value, context.source]);
    }
    return revives ? reviver.call(this, key, value, context) : value;
  });
  if (isLong(parsed) && !revives) longNumbers.noteRead(parsed, places.pop()[3]);
  for (const place of places) longNumbers.watch(...place);
  return parsed;
}

function stringifyWithDigits(root, replacer, space) {
  if (!longNumbers) return stringify(root, replacer, space);
  if (Array.isArray(replacer)) {
    const whole = stringifyWithDigits(root);
    return whole && stringify(parseExactly(whole), replacer, space);
  }
  return stringify(root, function (key, value) {
    const replaced = typeof replacer === "function" ? replacer.call(this, key, value) : value;
    return longNumbers.restored(this, key, replaced, replaced === value);
  }, space);
}

/** Numbers stay as they were written, for JSON that is only to be written again. */
const parseExactly = (text) => parse(text, (_, value, { source }) => (typeof value === "number" ? rawJSON(source) : value));

JSON.parse = parseNotingDigits;
JSON.stringify = stringifyWithDigits;

// A number beyond 2^53 is rounded when it is parsed. Its digits are noted then, and come back when it is written as JSON.
// A BigInt or a wrapper would keep the digits by itself, but would break the arithmetic and the `typeof` of existing scripts.

const { rawJSON } = JSON;
// It marks a place that was given one of several numbers with the same value.
const MOVED = Symbol();
// Every message is searched for this. With the digits written out, V8 skips ahead and is seven times as fast.
const LONG_NUMBER = new RegExp(`${"\\d".repeat(16)}(?<![\\w."]\\d{16})`);
const isLong = (value) => typeof value === "number" && Math.abs(value) > Number.MAX_SAFE_INTEGER && Number.isFinite(value);

/** The long numbers of one message. Neighbouring ids round to the same value, so where each one stood is noted too. */
class LongNumbers {
  // Each label leads to the digits of a number, or to null if it fits numbers with different digits.
  #digits = new Map();
  #holders = new Map();
  #places = [];
  // For each value without a twin so far, the places to watch if a later parse brings one.
  #unwatched = new Map();
  // For each value that fits several numbers, the digits of those that the script has read.
  #read = new Map();

  /** The labels of a value in that place, from the most exact to the least. */
  #labels(holder, key, value) {
    const place = `${this.#holders.get(holder)} ${key}`;
    // An index says nothing about an item of another array, or of one that has grown or shrunk.
    return [`${value} at ${place}${Array.isArray(holder) ? ` of ${holder.length}` : ""}`, value];
  }

  note(holder, key, value, digits) {
    if (!this.#holders.has(holder)) this.#holders.set(holder, this.#holders.size);
    for (const label of this.#labels(holder, key, value)) {
      this.#digits.set(label, this.#digits.has(label) && this.#digits.get(label) !== digits ? null : digits);
    }
    this.#places.push([holder, key, value, digits]);
    if (this.#digits.get(value)) return;
    for (const earlier of this.#unwatched.get(value)?.splice(0) ?? []) this.#places.push(earlier);
  }

  /** A number that is put in its twin's place must not get the twin's digits, so such places are watched. */
  watchTwins() {
    for (const [holder, key, value, digits] of this.#places.splice(0)) {
      if (!this.#read.has(value)) this.#read.set(value, new Set());
      const read = this.#read.get(value), [place] = this.#labels(holder, key, value);
      if (this.#digits.get(value) || holder[key] !== value) {
        read.add(digits); // An unwatched number counts as read, since a later parse may bring its twin.
        if (!this.#unwatched.has(value)) this.#unwatched.set(value, []);
        if (holder[key] === value) this.#unwatched.get(value).push([holder, key, value, digits]);
        continue;
      }
      // The getter has the digits from now on, so that they go when the place is deleted.
      this.#digits.delete(place);
      const get = Object.assign(() => (read.add(get.digits), value), { digits });
      const set = (other) => {
        get.digits = read.size === 1 ? [...read][0] : MOVED;
        if (other === value) return;
        this.#digits.set(place, MOVED);
        Object.defineProperty(holder, key, { value: other, writable: true });
      };
      Reflect.defineProperty(holder, key, { get, set });
    }
  }

  /** What JSON.stringify must be given for that value. */
  restored(holder, key, value) {
    if (!isLong(value) || !this.#digits.has(value)) return value;
    const [place, anywhere] = this.#labels(holder, key, value).map((label) => this.#digits.get(label));
    const read = this.#read.get(value);
    const digits = Object.getOwnPropertyDescriptor(holder, key)?.get?.digits || place || (read?.size === 1 ? [...read][0] : anywhere);
    if (!digits || digits === MOVED) throw new RangeError("the script has moved one of several integers beyond 2^53 that it cannot tell apart");
    return rawJSON(digits);
  }
}

// It is undefined while the message at hand has had no long number.
let longNumbers;

function parseNotingDigits(text, reviver) {
  text = `${text}`;
  if (!LONG_NUMBER.test(text)) return parse(text, reviver);
  const parsed = parse(text, function (key, value, context) {
    if (isLong(value) && context.source) (longNumbers ??= new LongNumbers()).note(this, key, value, context.source);
    return typeof reviver === "function" ? reviver.call(this, key, value, context) : value;
  });
  longNumbers?.watchTwins();
  return parsed;
}

function stringifyWithDigits(root, replacer, space) {
  if (!longNumbers) return stringify(root, replacer, space);
  if (Array.isArray(replacer)) {
    const whole = stringifyWithDigits(root);
    return whole && stringify(parseExactly(whole), replacer, space);
  }
  return stringify(root, function (key, value) {
    return longNumbers.restored(this, key, typeof replacer === "function" ? replacer.call(this, key, value) : value);
  }, space);
}

/** Numbers stay as they were written, for JSON that is only to be written again. */
const parseExactly = (text) => parse(text, (_, value, { source }) => (typeof value === "number" ? rawJSON(source) : value));

JSON.parse = parseNotingDigits;
JSON.stringify = stringifyWithDigits;

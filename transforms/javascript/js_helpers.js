// The global helpers of the `js` step.

function expectArguments(name, given, least, most = least) {
  if (given.length < least || given.length > most) throw new TypeError(`${name}() was given ${given.length} arguments`);
}

/** The values of the keys of `data` that are the prefix and then a suffix that fits, with that suffix. */
function suffixed(data, prefix, fits) {
  if (typeof data !== "object" || data === null) return [];
  const suffixes = Object.keys(data).filter((key) => key.startsWith(prefix)).map((key) => key.slice(prefix.length));
  return suffixes.filter((suffix) => fits.test(suffix)).map((suffix) => ({ suffix, value: data[prefix + suffix] }));
}

const SALT = utf8(options.salt), saltBlocks = { __proto__: null };

/** The same results as `script_hash.py` gives. */
function scriptHash(name, bytes) {
  const digest = digestNamed(name);
  if (options.version === 5) return pbkdf2(digest, bytes, SALT);
  return SALT.length ? hmac(digest, (saltBlocks[name] ??= keyBlocks(digest, SALT)), bytes) : digestBytes(digest, bytes);
}

const HELPERS = {
  hash(value, digest) {
    if (!options.version) throw new Error((reasonToStop = options.needsAVersion));
    expectArguments("hash", arguments, 2);
    if (!options.digests.includes(String(digest))) throw new TypeError("the digest must be sha1, sha256 or md5");
    return hex(scriptHash(String(digest), utf8(String(value))));
  },
  allContexts(data, name) {
    expectArguments("allContexts", arguments, 2);
    const found = suffixed(data, `contexts_${name}_`, /^\d+$/).filter(({ value }) => Array.isArray(value));
    return found.sort((one, other) => other.suffix - one.suffix).flatMap(({ value }) => value);
  },
  allUnstruct(data, name) {
    expectArguments("allUnstruct", arguments, 2);
    return suffixed(data, `unstruct_event_${name}_`, /^[^_]+$/)[0]?.value;
  },
  parseTimestamp(text, layout = "2006-01-02 15:04:05.999") {
    expectArguments("parseTimestamp", arguments, 1, 2);
    return parseGoTime(String(text), String(layout));
  },
};
for (const [name, value] of Object.entries(HELPERS)) Object.defineProperty(globalThis, name, { value: Object.freeze(value) });

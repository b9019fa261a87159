// The parts of Java that scripts written for Enrich's engine, Nashorn, are known to use. None of them does I/O.

const DIGEST_UTILS = Object.fromEntries(
  Object.keys(DIGEST_MAKERS).map((name) => [`${name}Hex`, (text) => {
    if (text === null || text === undefined) throw new TypeError(`${name}Hex needs a text`);
    return hex(digestBytes(digestNamed(name), text instanceof Int8Array ? text : utf8(String(text))));
  }]),
);

const JAVA_CLASSES = new Map([
  ["org.apache.commons.codec.digest.DigestUtils", DIGEST_UTILS],
  ["java.lang.String", JavaString],
  ["java.net.URLDecoder", URL_DECODER],
  ["java.net.URLEncoder", URL_ENCODER],
  ["java.nio.charset.Charset", { forName: charsetNamed, defaultCharset: () => CHARSETS.UTF_8 }],
  ["java.nio.charset.StandardCharsets", CHARSETS],
  ["java.util.Base64", BASE64],
  ["java.util.UUID", JavaUuid],
]);

/** A class, or a package on the way to one. */
function javaName(name) {
  if (JAVA_CLASSES.has(name)) return JAVA_CLASSES.get(name);
  if (!JAVA_CLASSES.keys().some((known) => known.startsWith(`${name}.`))) throw new Error(`${name} is not available: there is no Java here`);
  return new Proxy({}, { get: (_, part) => javaName(`${name}.${String(part)}`) });
}

/** A global that gives way to any declaration or assignment of that name. */
function defineYieldingGlobal(name, get) {
  const set = (value) => Object.defineProperty(globalThis, name, { value, writable: true, configurable: true });
  Object.defineProperty(Object.getPrototypeOf(globalThis), name, { get, set });
}

for (const root of ["org", "java", "javax", "com"]) {
  defineYieldingGlobal(root, () => new Proxy({}, { get: (_, part) => javaName(`${root}.${String(part)}`) }));
}
defineYieldingGlobal("Packages", () => new Proxy({}, { get: (_, root) => javaName(String(root)) }));
defineYieldingGlobal("Java", () => new Proxy({}, { get: (_, part) => (part === "type" ? javaName : javaName(`Java.${String(part)}`)) }));
// What a script prints could be personal, so it goes nowhere.
defineYieldingGlobal("print", () => () => {});

const { replaceAll } = String.prototype;
const STRING_METHODS = {
  getBytes(charsetName) { return bytesOf(charsetNamed(charsetName).toBinary(String(this))); },
  equals(other) { return isString(other) && String(this) === String(other); },
  equalsIgnoreCase(other) { return isString(other) && this.toLowerCase() === other.toLowerCase(); },
  contains(part) { return this.includes(part); },
  isEmpty() { return this.length === 0; },
  matches(pattern) { return javaPattern(pattern, "^(?:", ")$").test(this); },
  // Java's takes a pattern. Read as plain text, a pattern that masks digits would mask nothing.
  replaceAll(pattern, replacement) {
    if (typeof pattern !== "string" || typeof replacement !== "string") return replaceAll.call(this, pattern, replacement);
    const translate = (_, plain, name) => (name ? `$<${name}>` : plain === "$" ? "$$" : plain ?? "$&");
    return this.replace(javaPattern(pattern), replacement.replace(/\\(.)|\$0|\$\{(\w+)\}/g, translate));
  },
};
for (const [name, value] of Object.entries(STRING_METHODS)) {
  Object.defineProperty(String.prototype, name, { value, writable: true, configurable: true });
}

const JAVA_ESCAPES = {
  "\\A": "(?<![^])", "\\z": "(?![^])", "\\Z": "(?=\\n?(?![^]))",
  "\\p{Digit}": "\\d", "\\p{Space}": "\\s",
};

/** What JavaScript would read differently is translated or refused: it would match nothing, in silence. */
function javaPattern(pattern, before = "", after = "") {
  const [, flags = "", rest] = /^(?:\(\?([ims]+)\))?([^]*)/.exec(pattern);
  const source = rest.replace(/\\Q([^]*?)(?:\\E|$)|\\[pP]\{\w+\}|\\[^]|&&/g, (piece, quoted) => {
    if (quoted !== undefined) return RegExp.escape(quoted);
    if (piece in JAVA_ESCAPES) return JAVA_ESCAPES[piece];
    if (/^\\[\W_]$/.test(piece)) return RegExp.escape(piece[1]);
    if (/^\\([bBcdDfknrsStuwWx\d]$|[pP]\{[A-Z][a-z]?\})/.test(piece) || (piece === "&&" && !rest.includes("["))) return piece;
    throw new SyntaxError(`${piece} in a Java pattern is not supported`);
  });
  return new RegExp(before + source + after, `g${flags}${/\\[pP]\{/.test(source) ? "u" : ""}`);
}

const javaList = (items) => Object.defineProperties(items, { size: { value: () => items.length }, get: { value: (at) => items[at] } });

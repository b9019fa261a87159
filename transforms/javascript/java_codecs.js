// Java's classes for bytes, URL encoding, base64 and UUIDs. A Java byte array is an Int8Array here.

const { Int8Array, decodeURIComponent, escape } = globalThis;
const illegal = (reason) => new Error(`java.lang.IllegalArgumentException: ${reason}`);
const isString = (value) => typeof value === "string" || value instanceof String;

function javaText(value) {
  if (value === null || value === undefined) throw new TypeError("java.lang.NullPointerException: a text is needed");
  return String(value);
}

// Bytes are worked on as a binary text, which has one character for each byte.
const bytesOf = (binary) => Int8Array.from(binary, (byte) => byte.charCodeAt(0));

function binaryOf(bytes) {
  if (!(Array.isArray(bytes) || ArrayBuffer.isView(bytes))) throw new TypeError("bytes are needed, such as those of text.getBytes()");
  return Array.from(bytes, (byte) => String.fromCharCode(byte & 255)).join("");
}

// The first group takes well-formed characters. Each other match is what Java replaces with one U+FFFD.
const TAIL = "[\\x80-\\xbf]", START_OF_4 = `(?:\\xf0[\\x90-\\xbf]|[\\xf1-\\xf3]${TAIL}|\\xf4[\\x80-\\x8f])`;
const UTF8_PIECE = new RegExp(
  `([\\0-\\x7f]+|[\\xc2-\\xdf]${TAIL}|(?:\\xe0[\\xa0-\\xbf]|\\xed[\\x80-\\x9f]|[\\xe1-\\xec\\xee\\xef]${TAIL})${TAIL}|${START_OF_4}${TAIL}{2})` +
    `|${START_OF_4}${TAIL}?|\\xe0[\\xa0-\\xbf]|[\\xe1-\\xef]${TAIL}{1,2}|[^]`,
  "g",
);

function charset(name, unwritable, encode, decode) {
  return Object.freeze({ name: () => name, toString: () => name, toBinary: (text) => encode(text.replace(unwritable, "?")), toText: decode });
}

const unchanged = (text) => text;
const CHARSETS = {
  UTF_8: charset("UTF-8", /\p{Surrogate}/gu, (text) => binaryOf(utf8(text)), (binary) =>
    binary.replace(UTF8_PIECE, (_, wellFormed) => (wellFormed ? decodeURIComponent(escape(wellFormed)) : "\ufffd"))),
  ISO_8859_1: charset("ISO-8859-1", /[^\0-\xff]/gu, unchanged, unchanged),
  US_ASCII: charset("US-ASCII", /[^\0-\x7f]/gu, unchanged, (binary) => binary.replace(/[^\0-\x7f]/g, "\ufffd")),
};
const CHARSET_NAMES = { __proto__: null, UTF8: "UTF_8", ISO88591: "ISO_8859_1", LATIN1: "ISO_8859_1", USASCII: "US_ASCII", ASCII: "US_ASCII" };

function charsetNamed(name = "UTF-8") {
  const found = CHARSETS[CHARSET_NAMES[javaText(name).toUpperCase().replace(/[-_]/g, "")]];
  if (!found) throw new Error(`the charset ${name} is not available; use UTF-8, ISO-8859-1 or US-ASCII`);
  return found;
}

/** `java.lang.String`. With `new`, JavaScript lets it give only an object. */
function JavaString(value = "", charsetName = undefined) {
  const text = isString(value) ? String(value) : charsetNamed(charsetName).toText(binaryOf(value));
  return new.target ? new String(text) : text;
}
JavaString.valueOf = (value) => String(value);

const URL_ENCODER = {
  encode(text, charsetName) {
    const binary = charsetNamed(charsetName).toBinary(javaText(text));
    return binary.replace(/[^\w.*-]/g, (byte) => (byte === " " ? "+" : `%${hex([byte.charCodeAt(0)]).toUpperCase()}`));
  },
};

const URL_DECODER = {
  decode(text, charsetName) {
    const { toText } = charsetNamed(charsetName);
    if (/%(?![0-9a-f]{2})/i.test(javaText(text))) throw illegal("URLDecoder: a % must have two hex digits after it");
    return String(text).replace(/\+|(?:%..)+/g, (piece) => (piece === "+" ? " " : toText(unescape(piece))));
  },
};

function base64Encoder(alphabet, isMime, omitPadding = false) {
  function encodeToString(bytes) {
    const text = new Uint8Array(bytesOf(binaryOf(bytes))).toBase64({ alphabet, omitPadding });
    return isMime ? text.replace(/.{76}(?=.)/g, "$&\r\n") : text;
  }
  return { encodeToString, encode: (bytes) => bytesOf(encodeToString(bytes)), withoutPadding: () => base64Encoder(alphabet, isMime, true) };
}

function base64Decoder(alphabet, isMime) {
  function decode(given) {
    const text = isString(given) || !given ? javaText(given) : binaryOf(given);
    const digits = isMime ? text.replace(/[^A-Za-z0-9+/=]/g, "") : text;
    try {
      // JavaScript would pass over white space, which Java refuses.
      if (!/\s/.test(digits)) return new Int8Array(Uint8Array.fromBase64(digits, { alphabet }));
    } catch {}
    throw illegal("the text is not base64");
  }
  return { decode };
}

const BASE64 = {
  getEncoder: () => base64Encoder("base64", false),
  getUrlEncoder: () => base64Encoder("base64url", false),
  getMimeEncoder: () => base64Encoder("base64", true),
  getDecoder: () => base64Decoder("base64", false),
  getUrlDecoder: () => base64Decoder("base64url", false),
  getMimeDecoder: () => base64Decoder("base64", true),
};

const UUID_GROUPS = [8, 4, 4, 4, 12];
let randomUuids = 0;

class JavaUuid {
  #text;

  constructor(text) {
    if (typeof text !== "string") throw new TypeError("make a UUID with randomUUID, nameUUIDFromBytes or fromString");
    this.#text = text;
  }

  /** V8 has no secure source of randomness, so the bits are a digest of a secret seed and a counter. */
  static randomUUID() { return uuidOf(digestBytes(digestNamed("sha256"), utf8(`${randomSeed}${randomUuids++}`)), 4); }
  static nameUUIDFromBytes(bytes) { return uuidOf(digestBytes(digestNamed("md5"), bytesOf(binaryOf(bytes))), 3); }

  /** As in Java, a group may have too few digits or too many. */
  static fromString(given) {
    const text = javaText(given).toLowerCase();
    if (text.length > 36 || !/^[0-9a-f]{1,15}(-[0-9a-f]{1,15}){4}$/.test(text)) throw illegal("Invalid UUID string");
    return new JavaUuid(text.split("-").map((group, at) => group.padStart(UUID_GROUPS[at], "0").slice(-UUID_GROUPS[at])).join("-"));
  }

  toString() { return this.#text; }
  toJSON() { return this.#text; }
  equals(other) { return other instanceof JavaUuid && other.#text === this.#text; }
  version() { return Number(`0x${this.#text[14]}`); }
}

function uuidOf(bytes, version) {
  bytes[6] = (bytes[6] & 0x0f) | (version << 4);
  bytes[8] = (bytes[8] & 0x3f) | 0x80;
  return new JavaUuid(hex(bytes.slice(0, 16)).replace(/(.{8})(.{4})(.{4})(.{4})/, "$1-$2-$3-$4-"));
}

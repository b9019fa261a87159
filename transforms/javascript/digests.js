// MD5, SHA-1, SHA-2, HMAC and PBKDF2. V8 has none, and a script cannot call Python synchronously.

const utf8 = (text) => Array.from(unescape(encodeURIComponent(text)), (byte) => byte.charCodeAt(0));
const hex = (bytes) => Array.from(bytes, (byte) => byte.toString(16).padStart(2, "0")).join("");
const rotate = (word, bits) => (word << bits) | (word >>> (32 - bits));

/** The first 64 bits of the fractions of the primes' roots, from which SHA-2 takes its constants. */
function primeRoots(count, degree) {
  const primes = [];
  for (let n = 2; primes.length < count; n++) if (primes.every((prime) => n % prime)) primes.push(n);
  return primes.map((prime) => {
    let root = 0n;
    for (let bit = 1n << 70n; bit; bit >>= 1n) if ((root | bit) ** degree <= BigInt(prime) << (64n * degree)) root |= bit;
    return BigInt.asUintN(64, root);
  });
}

const highWord = (word) => Number(word >> 32n) | 0;
const schedule = new Int32Array(80);

// Each `compress` folds one block of 32-bit words into the state.
const DIGEST_MAKERS = {
  md5() {
    const sines = Int32Array.from({ length: 64 }, (_, i) => Math.abs(Math.sin(i + 1)) * 2 ** 32);
    const shifts = [7, 12, 17, 22, 5, 9, 14, 20, 4, 11, 16, 23, 6, 10, 15, 21];
    function compress(state, block) {
      let a = state[0], b = state[1], c = state[2], d = state[3];
      for (let i = 0; i < 64; i++) {
        const mix = i < 16 ? (b & c) | (~b & d) : i < 32 ? (d & b) | (~d & c) : i < 48 ? b ^ c ^ d : c ^ (b | ~d);
        const word = block[(i < 16 ? i : i < 32 ? 5 * i + 1 : i < 48 ? 3 * i + 5 : 7 * i) & 15];
        const next = (b + rotate((a + mix + sines[i] + word) | 0, shifts[((i >> 4) << 2) | (i & 3)])) | 0;
        a = d, d = c, c = b, b = next;
      }
      state[0] += a, state[1] += b, state[2] += c, state[3] += d;
    }
    return { initial: [0x67452301, 0xefcdab89, 0x98badcfe, 0x10325476], compress, littleEndian: true };
  },

  sha1() {
    const rounds = Int32Array.of(0x5a827999, 0x6ed9eba1, 0x8f1bbcdc, 0xca62c1d6);
    function compress(state, block) {
      const w = schedule;
      let a = state[0], b = state[1], c = state[2], d = state[3], e = state[4];
      for (let i = 0; i < 80; i++) {
        w[i] = i < 16 ? block[i] : rotate(w[i - 3] ^ w[i - 8] ^ w[i - 14] ^ w[i - 16], 1);
        const mix = i < 20 ? (b & c) | (~b & d) : i >= 40 && i < 60 ? (b & c) | (b & d) | (c & d) : b ^ c ^ d;
        const next = (rotate(a, 5) + mix + e + w[i] + rounds[(i / 20) | 0]) | 0;
        e = d, d = c, c = rotate(b, 30), b = a, a = next;
      }
      state[0] += a, state[1] += b, state[2] += c, state[3] += d, state[4] += e;
    }
    return { initial: [0x67452301, 0xefcdab89, 0x98badcfe, 0x10325476, 0xc3d2e1f0], compress };
  },

  sha256() {
    const rounds = Int32Array.from(primeRoots(64, 3n), highWord);
    function compress(state, block) {
      const w = schedule;
      let a = state[0], b = state[1], c = state[2], d = state[3], e = state[4], f = state[5], g = state[6], h = state[7];
      for (let i = 0; i < 64; i++) {
        if (i < 16) w[i] = block[i];
        else {
          const x = w[i - 15], y = w[i - 2];
          w[i] = w[i - 16] + w[i - 7] + (rotate(x, 25) ^ rotate(x, 14) ^ (x >>> 3)) + (rotate(y, 15) ^ rotate(y, 13) ^ (y >>> 10));
        }
        const first = (h + (rotate(e, 26) ^ rotate(e, 21) ^ rotate(e, 7)) + ((e & f) ^ (~e & g)) + rounds[i] + w[i]) | 0;
        const second = ((rotate(a, 30) ^ rotate(a, 19) ^ rotate(a, 10)) + ((a & b) ^ (a & c) ^ (b & c))) | 0;
        h = g, g = f, f = e, e = (d + first) | 0, d = c, c = b, b = a, a = (first + second) | 0;
      }
      state[0] += a, state[1] += b, state[2] += c, state[3] += d, state[4] += e, state[5] += f, state[6] += g, state[7] += h;
    }
    return { initial: primeRoots(8, 2n).map(highWord), compress };
  },

  sha512(firstPrime = 0, bytes = 64) {
    const rounds = primeRoots(80, 3n);
    const cut = (word) => BigInt.asUintN(64, word);
    const right = (word, bits) => (word >> bits) | cut(word << (64n - bits));
    const split = (words) => words.flatMap((word) => [highWord(word), highWord(cut(word << 32n))]);
    const join = (halves) =>
      Array.from({ length: halves.length / 2 }, (_, i) => (BigInt(halves[2 * i] >>> 0) << 32n) | BigInt(halves[2 * i + 1] >>> 0));
    function compress(state, block) {
      const w = join(block), before = join(state);
      let [a, b, c, d, e, f, g, h] = before;
      for (let i = 0; i < 80; i++) {
        const x = w[i - 15], y = w[i - 2];
        if (i >= 16) w[i] = cut(w[i - 16] + w[i - 7] + (right(x, 1n) ^ right(x, 8n) ^ (x >> 7n)) + (right(y, 19n) ^ right(y, 61n) ^ (y >> 6n)));
        const first = h + (right(e, 14n) ^ right(e, 18n) ^ right(e, 41n)) + ((e & f) ^ (~e & g)) + rounds[i] + w[i];
        const second = (right(a, 28n) ^ right(a, 34n) ^ right(a, 39n)) + ((a & b) ^ (a & c) ^ (b & c));
        h = g, g = f, f = e, e = cut(d + first), d = c, c = b, b = a, a = cut(first + second);
      }
      state.set(split([a, b, c, d, e, f, g, h].map((word, i) => cut(word + before[i]))));
    }
    return { initial: split(primeRoots(firstPrime + 8, 2n).slice(firstPrime)), compress, blockBytes: 128, bytes };
  },

  sha384: () => DIGEST_MAKERS.sha512(8, 48),
};

const digests = {};
const digestNamed = (name) => (digests[name] ??= { blockBytes: 64, littleEndian: false, ...DIGEST_MAKERS[name]() });

/** The bytes as words, padded to whole blocks. `prefixBytes` were folded in before them. */
function paddedWords({ blockBytes, littleEndian }, bytes, prefixBytes = 0) {
  const padded = new Uint8Array(Math.ceil((bytes.length + 1 + blockBytes / 8) / blockBytes) * blockBytes);
  padded.set(bytes);
  padded[bytes.length] = 0x80;
  const view = new DataView(padded.buffer);
  view.setBigUint64(padded.length - 8, BigInt((prefixBytes + bytes.length) * 8), littleEndian);
  return Int32Array.from({ length: padded.length / 4 }, (_, i) => view.getInt32(4 * i, littleEndian));
}

function stateBytes({ littleEndian, bytes }, state) {
  const view = new DataView(new ArrayBuffer(4 * state.length));
  state.forEach((word, i) => view.setInt32(4 * i, word, littleEndian));
  return Array.from(new Uint8Array(view.buffer, 0, bytes));
}

function digestBytes(digest, bytes) {
  const state = Int32Array.from(digest.initial), words = paddedWords(digest, bytes), size = digest.blockBytes / 4;
  for (let at = 0; at < words.length; at += size) digest.compress(state, words.subarray(at, at + size));
  return stateBytes(digest, state);
}

/** The inner and the outer block that HMAC makes of its key. */
function keyBlocks(digest, secret) {
  const key = secret.length > 64 ? digestBytes(digest, secret) : secret;
  return [0x36, 0x5c].map((pad) => Array.from({ length: 64 }, (_, i) => (key[i] ?? 0) ^ pad));
}

const hmac = (digest, [inner, outer], bytes) => digestBytes(digest, outer.concat(digestBytes(digest, inner.concat(bytes))));

/** PBKDF2-HMAC as Snowbridge 5 uses it: 1000 rounds and 24 bytes. */
function pbkdf2(digest, password, salt) {
  const pads = keyBlocks(digest, password);
  // Every round starts by folding in the same two blocks, so that is done once.
  const keyed = pads.map((pad) => {
    const state = Int32Array.from(digest.initial);
    digest.compress(state, paddedWords(digest, pad));
    return state;
  });
  const state = Int32Array.from(digest.initial), output = [];
  for (let part = 1; output.length < 24; part++) {
    const first = hmac(digest, pads, [...salt, 0, 0, 0, part]);
    const block = paddedWords(digest, first, 64), sum = block.slice(0, state.length);
    for (let half = 2; half < 2000; half++) {
      const start = keyed[half & 1];
      for (let i = 0; i < state.length; i++) state[i] = start[i];
      digest.compress(state, block);
      for (let i = 0; i < state.length; i++) {
        block[i] = state[i];
        if (half & 1) sum[i] ^= state[i];
      }
    }
    output.push(...stateBytes(digest, sum));
  }
  return output.slice(0, 24);
}

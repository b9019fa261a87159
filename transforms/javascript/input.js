// A batch comes in through a buffer that Python writes: the length of each line as 32 bits, then the lines.
// As one string, all of it would be converted several times, though a script may read only a column or two.

const { Uint8Array, Uint32Array } = globalThis;
const PIECE = 256;
const units = Array.from({ length: PIECE }, () => 0);
let input;

function reserveInput(bytes) {
  input = new Uint8Array(bytes);
  return input.buffer;
}

/** The text of that part of the input, which Python has checked to be UTF-8. */
function readText(start, end) {
  const bytes = input;
  let text = "", count = 0;
  while (start < end) {
    let code = bytes[start++];
    if (code >= 0x80) {
      let more = code >= 0xf0 ? 3 : code >= 0xe0 ? 2 : 1;
      for (code &= 0x3f >> more; more > 0; more--) code = (code << 6) | (bytes[start++] & 0x3f);
    }
    if (code > 0xffff) {
      text += String.fromCharCode.apply(null, units.slice(0, count)) + String.fromCodePoint(code);
      count = 0;
      continue;
    }
    units[count++] = code;
    if (count === PIECE) {
      text += String.fromCharCode.apply(null, units);
      count = 0;
    }
  }
  return text + String.fromCharCode.apply(null, units.slice(0, count));
}

/** Where each line starts and ends. */
function* linesIn(count) {
  let start = 4 * count;
  for (const length of new Uint32Array(input.buffer, 0, count)) yield [start, (start += length)];
}

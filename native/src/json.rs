//! Finds where a value ends in JSON without white space, and writes strings as msgspec does.

use std::fmt::Write;

use pyo3::prelude::*;

const MAX_DEPTH: usize = 100;
const ONES: u64 = u64::MAX / 255;

/// The position of the first quote, backslash or control character from `at` on, or else the end.
fn next_special(json: &[u8], mut at: usize) -> usize {
    while let Some(eight) = json.get(at..).and_then(|rest| rest.first_chunk::<8>()) {
        let word = u64::from_le_bytes(*eight);
        let below = |word: u64, limit: u64| word.wrapping_sub(ONES * limit) & !word;
        let found = (below(word, 0x20) | below(word ^ (ONES * 0x22), 1) | below(word ^ (ONES * 0x5C), 1)) & (ONES << 7);
        if found != 0 {
            return at + found.trailing_zeros() as usize / 8;
        }
        at += 8;
    }
    while json.get(at).is_some_and(|&byte| byte >= 0x20 && byte != b'"' && byte != b'\\') {
        at += 1;
    }
    at
}

pub fn after(json: &[u8], at: usize, expected: &[u8]) -> Option<usize> {
    json.get(at..)?.starts_with(expected).then_some(at + expected.len())
}

/// The position of the closing quote, for a string whose text starts at `at` and has no escape.
pub fn plain_string_end(json: &[u8], at: usize) -> Option<usize> {
    let end = next_special(json, at);
    (json.get(end) == Some(&b'"')).then_some(end)
}

pub fn hex_at(text: &[u8], at: usize, digits: usize) -> Option<u32> {
    text.get(at..at + digits)?.iter().try_fold(0, |value, &digit| Some(value * 16 + char::from(digit).to_digit(16)?))
}

pub fn string_end(json: &[u8], start: usize) -> Option<usize> {
    let mut at = after(json, start, b"\"")?;
    loop {
        at = next_special(json, at);
        at += match (*json.get(at)?, json.get(at + 1)) {
            (b'"', _) => return Some(at + 1),
            (b'\\', Some(b'"' | b'\\' | b'/' | b'b' | b'f' | b'n' | b'r' | b't')) => 2,
            (b'\\', Some(b'u')) => match hex_at(json, at + 2, 4)? {
                0xD800..=0xDBFF if matches!(hex_at(json, after(json, at + 6, b"\\u")?, 4)?, 0xDC00..=0xDFFF) => 12,
                0xD800..=0xDFFF => return None,
                _ => 6,
            },
            _ => return None,
        };
    }
}

fn digits_end(json: &[u8], start: usize) -> Option<usize> {
    let count = json.get(start..)?.iter().take_while(|byte| byte.is_ascii_digit()).count();
    (count > 0).then_some(start + count)
}

fn number_end(json: &[u8], start: usize) -> Option<usize> {
    let mut at = after(json, start, b"-").unwrap_or(start);
    at = after(json, at, b"0").or_else(|| digits_end(json, at))?;
    if json.get(at) == Some(&b'.') {
        at = digits_end(json, at + 1)?;
    }
    if matches!(json.get(at), Some(b'e' | b'E')) {
        at = digits_end(json, at + 1 + usize::from(matches!(json.get(at + 1), Some(b'+' | b'-'))))?;
    }
    Some(at)
}

pub fn value_end(json: &[u8], start: usize, depth: usize) -> Option<usize> {
    let closer = match *json.get(start)? {
        b'"' => return string_end(json, start),
        b't' => return after(json, start, b"true"),
        b'f' => return after(json, start, b"false"),
        b'n' => return after(json, start, b"null"),
        b'{' if depth < MAX_DEPTH => b'}',
        b'[' if depth < MAX_DEPTH => b']',
        _ => return number_end(json, start),
    };
    let mut at = start + 1;
    if json.get(at) == Some(&closer) {
        return Some(at + 1);
    }
    loop {
        if closer == b'}' {
            at = after(json, string_end(json, at)?, b":")?;
        }
        at = value_end(json, at, depth + 1)?;
        match *json.get(at)? {
            b',' => at += 1,
            byte => return (byte == closer).then_some(at + 1),
        }
    }
}

/// The character for which a backslash and this letter stand.
pub fn escaped_by(letter: u8) -> Option<u8> {
    let at = b"\"\\bfnrt".iter().position(|&known| known == letter)?;
    Some(b"\"\\\x08\x0C\n\r\t"[at])
}

pub fn write_string(text: &str, out: &mut Vec<u8>) {
    let (bytes, mut done) = (text.as_bytes(), 0);
    out.push(b'"');
    loop {
        let at = next_special(bytes, done);
        out.extend_from_slice(&bytes[done..at]);
        let Some(&byte) = bytes.get(at) else { break };
        match b"\"\\bfnrt".iter().find(|&&letter| escaped_by(letter) == Some(byte)) {
            Some(&letter) => out.extend([b'\\', letter]),
            None => out.extend_from_slice(format!("\\u{byte:04x}").as_bytes()),
        }
        done = at + 1;
    }
    out.push(b'"');
}

#[pyfunction]
pub fn ascii_json(json: &[u8]) -> Option<String> {
    let (mut rest, mut out) = (simdutf8::basic::from_utf8(json).ok()?, String::with_capacity(json.len() * 9 / 8));
    loop {
        let skipped = rest.as_bytes().chunks_exact(16).take_while(|chunk| chunk.is_ascii()).count() * 16;
        let plain = skipped + rest.bytes().skip(skipped).take_while(u8::is_ascii).count();
        out.push_str(&rest[..plain]);
        let mut others = rest[plain..].chars();
        let Some(character) = others.next() else { return Some(out) };
        for unit in character.encode_utf16(&mut [0; 2]) {
            write!(out, "\\u{unit:04x}").ok()?;
        }
        rest = others.as_str();
    }
}

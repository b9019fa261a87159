//! Sees through percent-encoding and JSON escapes. Its ASCII characters are those of `privacy/encodings.py`.

use std::borrow::Cow;

use memchr::memchr2;

use crate::json::{escaped_by, hex_at};

const MOST_LAYERS: usize = 4;

pub fn decoded(text: &[u8]) -> Option<Cow<'_, [u8]>> {
    let mut text = Cow::from(text);
    for _ in 0..=MOST_LAYERS {
        match next_layer(&text) {
            Some(layer) => text = layer.into(),
            None => return Some(text),
        }
    }
    None
}

/// None if there is nothing to decode.
fn next_layer(text: &[u8]) -> Option<Vec<u8>> {
    let (mut layer, mut done, mut at) = (Vec::new(), 0, 0);
    while let Some(distance) = memchr2(b'%', b'\\', &text[at..]) {
        at += distance;
        let mut character = [0; 4];
        if let Some((length, bytes)) = escape_at(text, at, &mut character) {
            layer.reserve(text.len() - done);
            layer.extend_from_slice(&text[done..at]);
            layer.extend_from_slice(bytes);
            done = at + length;
        }
        at = done.max(at + 1);
    }
    (done > 0).then(|| {
        layer.extend_from_slice(&text[done..]);
        layer
    })
}

/// Its length, and what it stands for.
fn escape_at<'a>(text: &[u8], at: usize, room: &'a mut [u8; 4]) -> Option<(usize, &'a [u8])> {
    let (length, byte) = match (text[at], *text.get(at + 1)?) {
        (b'%', _) => (3, u8::try_from(hex_at(text, at + 1, 2)?).ok()?),
        (_, b'u') => {
            let character = char::from_u32(hex_at(text, at + 2, 4)?).unwrap_or(char::REPLACEMENT_CHARACTER);
            return Some((6, character.encode_utf8(room).as_bytes()));
        }
        (_, b'/') => (2, b'/'),
        (_, letter) => (2, escaped_by(letter)?),
    };
    room[0] = byte;
    Some((length, &room[..1]))
}

/// Whether some run of base64, or its part after a `/` or a `+`, starts as the encoding of a text does.
pub fn may_be_base64(text: &[u8], shortest: usize) -> bool {
    let starts_a_run =
        |at: usize| at == 0 || matches!(text[at - 1], b'/' | b'+') || digit_of_base64(text[at - 1]).is_none();
    let decodes = |digits: &[u8]| {
        let bits = digits.iter().try_fold(0u128, |bits, &byte| Some(bits << 6 | digit_of_base64(byte)?))?;
        let bytes = &(bits << (128 - 6 * digits.len())).to_be_bytes()[..digits.len() * 6 / 8];
        let is_control = |byte: &u8| byte.is_ascii_control() && !matches!(byte, b'\t' | b'\n' | b'\r');
        let is_utf8 = std::str::from_utf8(bytes).map_or_else(|error| error.error_len().is_none(), |_| true);
        Some(is_utf8 && !bytes.iter().any(is_control))
    };
    text.windows(shortest.min(20)).enumerate().any(|(at, digits)| starts_a_run(at) && decodes(digits) == Some(true))
}

fn digit_of_base64(byte: u8) -> Option<u128> {
    Some(u128::from(match byte {
        b'A'..=b'Z' => byte - b'A',
        b'a'..=b'z' => byte - b'a' + 26,
        b'0'..=b'9' => byte - b'0' + 52,
        b'+' | b'-' => 62,
        b'/' | b'_' => 63,
        _ => return None,
    }))
}

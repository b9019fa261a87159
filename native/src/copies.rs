//! Proves that a line holds no copy of some values. If it may hold one, `privacy/copies.py` decides.

use memchr::memmem::{find, find_iter};

use crate::decoding::decoded;

pub const SHORTEST: usize = 6;
/// The only characters outside ASCII that Python folds into it.
const LOOK_ALIKES: [(&str, u8); 2] = [("\u{130}", b'i'), ("\u{212A}", b'k')];

pub fn holds_no_copy(line: &[u8], values: &[impl AsRef<str>]) -> Option<()> {
    let whole = folded(line)?;
    for value in values {
        let value = folded(value.as_ref().as_bytes())?;
        // Any copy holds this part, however Python folds the rest.
        let part = value.split(|byte| !(b' '..=b'~').contains(byte)).max_by_key(|part| part.len())?.trim_ascii();
        if find(&whole, part).is_some() {
            return None;
        }
    }
    Some(())
}

fn folded(text: &[u8]) -> Option<Vec<u8>> {
    let fold = |byte: &u8| if *byte == b'+' { b' ' } else { byte.to_ascii_lowercase() };
    let mut text: Vec<u8> = decoded(text)?.iter().map(fold).collect();
    for (character, letter) in LOOK_ALIKES {
        let (mut replaced, mut done) = (Vec::new(), 0);
        for at in find_iter(&text, character) {
            replaced.extend_from_slice(&text[done..at]);
            replaced.push(letter);
            done = at + character.len();
        }
        if done > 0 {
            text.splice(..done, replaced);
        }
    }
    Some(text)
}

//! Proves that a line holds no copy of some values. Whether a text is a copy is for `privacy/copies.py` to decide.

use memchr::memmem::{find, find_iter};

use crate::decoding::decoded;

/// Python names each character that folds into ASCII, other than A-Z, and what it becomes.
pub type Folds = Vec<(String, String)>;

pub fn holds_no_copy(line: &[u8], values: &[impl AsRef<str>], folds: &Folds) -> Option<()> {
    let whole = folded(line, folds)?;
    for value in values {
        let value = folded(value.as_ref().as_bytes(), folds)?;
        // Every copy holds the value's longest ASCII part, however Python folds the rest.
        let part = value.split(|byte| !(b' '..=b'~').contains(byte)).max_by_key(|part| part.len())?.trim_ascii();
        if find(&whole, part).is_some() {
            return None;
        }
    }
    Some(())
}

fn folded(text: &[u8], folds: &Folds) -> Option<Vec<u8>> {
    let mut text = decoded(text)?.to_ascii_lowercase();
    for (character, ascii) in folds {
        let (mut replaced, mut done) = (Vec::new(), 0);
        for at in find_iter(&text, character) {
            replaced.extend_from_slice(&text[done..at]);
            replaced.extend_from_slice(ascii.as_bytes());
            done = at + character.len();
        }
        text.splice(..done, replaced);
    }
    Some(text)
}

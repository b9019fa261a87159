//! Proves that a line holds no copy of some values. Whether a text is a copy is for `privacy/copies.py` to decide.

use memchr::memmem::{find, find_iter};
use pyo3::prelude::*;

use crate::decoding::decoded;

/// Python names each character that folds into ASCII, other than A-Z, and what it becomes.
type Folds = Vec<(String, String)>;

#[derive(FromPyObject)]
pub struct CopySigns {
    shortest: usize,
    folds: Folds,
    link_parameter: String,
}

/// `is_followed` takes the position of a value that occurs in the line, and says whether that matters.
pub fn holds_no_copy<'a>(
    line: &[u8],
    values: impl Iterator<Item = &'a str>,
    signs: &CopySigns,
    is_followed: impl Fn(usize) -> Option<bool>,
) -> Option<()> {
    let whole = folded(line, &signs.folds)?;
    for (at, value) in values.enumerate().filter(|(_, value)| value.len() >= signs.shortest) {
        let value = folded(value.as_bytes(), &signs.folds)?;
        // Every copy holds the value's longest ASCII part, however Python folds the rest.
        let part = value.split(|byte| !(b' '..=b'~').contains(byte)).max_by_key(|part| part.len())?.trim_ascii();
        if find(&whole, part).is_some() && is_followed(at)? {
            return None;
        }
    }
    find(&whole, signs.link_parameter.as_bytes()).is_none().then_some(())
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

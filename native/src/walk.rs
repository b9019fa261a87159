//! Visits the scalars of an entity's data.
//!
//! Python decodes data that it changes, and encodes it again. So data is declined unless that would give the same
//! bytes: no key twice, and each string and integer in its shortest form. Then one value can be replaced in place.

use std::borrow::Cow;
use std::ops::Range;

use crate::json::{escaped_by, plain_string_end, value_end};
use crate::values::is_plain_integer;

/// Looking for a repeated key takes quadratic time.
const MOST_KEYS: usize = 128;

#[derive(Clone, Copy, PartialEq)]
pub enum Scalar {
    Key,
    Text,
    Integer,
    /// A fraction or a boolean. Nulls are not visited.
    Other,
}

pub struct Leaf<'a> {
    pub kind: Scalar,
    pub span: Range<usize>,
    pub text: Cow<'a, str>,
}

/// `visit` also gets the keys that lead to the leaf. The JSON at `start` must be valid.
pub fn walk<'a>(line: &'a str, start: usize, visit: &mut impl FnMut(Leaf<'a>, &[&'a str]) -> Option<()>) -> Option<()> {
    Walk { line, path: Vec::new(), keys: Vec::with_capacity(16) }.value(start, visit).map(drop)
}

/// Whether the keys, in lower case and joined by dots, are the path as Python has it.
pub fn are_simple(keys: &[&str]) -> bool {
    keys.iter().all(|key| !key.is_empty() && key.is_ascii() && !key.contains('.'))
}

struct Walk<'a> {
    line: &'a str,
    path: Vec<&'a str>,
    /// Of all the objects that are open.
    keys: Vec<&'a str>,
}

impl<'a> Walk<'a> {
    fn value(&mut self, start: usize, visit: &mut impl FnMut(Leaf<'a>, &[&'a str]) -> Option<()>) -> Option<usize> {
        let json = self.line.as_bytes();
        let opener = *json.get(start)?;
        if opener != b'{' && opener != b'[' {
            let end = value_end(json, start, 0)?;
            if opener != b'n' {
                visit(self.leaf(start..end)?, &self.path)?;
            }
            return Some(end);
        }
        let (mut at, outer_keys) = (start + 1, self.keys.len());
        while !matches!(json.get(at)?, b'}' | b']') {
            if opener == b'{' {
                let end = plain_string_end(json, at + 1)?;
                let (key, earlier) = (self.line.get(at + 1..end)?, &self.keys[outer_keys..]);
                if earlier.len() >= MOST_KEYS || earlier.contains(&key) {
                    return None;
                }
                visit(Leaf { kind: Scalar::Key, span: at..end + 1, text: key.into() }, &self.path)?;
                self.keys.push(key);
                self.path.push(key);
                at = self.value(end + 2, visit)?;
                self.path.pop();
            } else {
                at = self.value(at, visit)?;
            }
            at += usize::from(json.get(at) == Some(&b','));
        }
        self.keys.truncate(outer_keys);
        Some(at + 1)
    }

    fn leaf(&self, span: Range<usize>) -> Option<Leaf<'a>> {
        let json = self.line.get(span.clone())?;
        let (kind, text) = match json.strip_prefix('"') {
            Some(rest) => (Scalar::Text, unescaped(rest.strip_suffix('"')?)?),
            None if is_plain_integer(json) => (Scalar::Integer, json.into()),
            None if json.contains(['.', 'e', 'E']) => (Scalar::Other, json.into()),
            None => return None,
        };
        Some(Leaf { kind, span, text })
    }
}

fn unescaped(mut json: &str) -> Option<Cow<'_, str>> {
    let mut text = String::new();
    while let Some((before, rest)) = json.split_once('\\') {
        text.push_str(before);
        text.push(escaped_by(*rest.as_bytes().first()?)?.into());
        json = rest.get(1..)?;
    }
    Some(if text.is_empty() { json.into() } else { (text + json).into() })
}

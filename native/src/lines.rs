//! A batch is one buffer, in which each message is followed by a line break, and the messages' sizes.

use memchr::{memchr, memchr_iter};
use pyo3::prelude::*;

/// The sizes of whole lines, unless one may be blank, start with a byte order mark or end in a CR.
#[pyfunction]
pub fn line_sizes(text: &[u8]) -> Option<Vec<usize>> {
    let (mut sizes, mut start) = (Vec::new(), 0);
    for end in memchr_iter(b'\n', text) {
        if matches!(text[start], b' ' | b'\t'..=b'\r' | 0xEF) || text[end - 1] == b'\r' {
            return None;
        }
        sizes.push(end - start);
        start = end + 1;
    }
    (start == text.len()).then_some(sizes)
}

pub fn messages<'a>(mut lines: &'a [u8], sizes: &'a [usize]) -> impl Iterator<Item = Option<&'a [u8]>> {
    sizes.iter().map(move |&size| {
        let (message, rest) = lines.split_at_checked(size)?;
        lines = rest.get(1..)?;
        Some(message)
    })
}

pub fn fits_a_column(text: &str) -> bool {
    b"\t\n\r".iter().all(|&byte| memchr(byte, text.as_bytes()).is_none())
}

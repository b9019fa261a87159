//! Replacements for parts of a line.

use std::ops::Range;

use crate::json::write_string;
use crate::lines::fits_a_column;

#[derive(Default)]
pub struct Edits(Vec<(Range<usize>, Vec<u8>)>);

impl Edits {
    pub fn set_column(&mut self, span: Range<usize>, text: &str) -> Option<()> {
        fits_a_column(text).then(|| self.0.push((span, text.into())))
    }

    pub fn set_string(&mut self, span: Range<usize>, text: &str) {
        let mut json = Vec::with_capacity(text.len() + 2);
        write_string(text, &mut json);
        self.0.push((span, json));
    }

    pub fn set_json(&mut self, span: Range<usize>, json: &str) {
        self.0.push((span, json.into()));
    }

    /// Two edits of one value are declined, since the second would have to see the first.
    pub fn applied_to(mut self, line: &[u8]) -> Option<Vec<u8>> {
        self.0.sort_by_key(|(span, _)| span.start);
        let (mut out, mut done) = (Vec::with_capacity(line.len() + 64 * self.0.len()), 0);
        for (span, new) in self.0 {
            out.extend_from_slice(line.get(done..span.start)?);
            out.extend_from_slice(&new);
            done = span.end;
        }
        out.extend_from_slice(line.get(done..)?);
        Some(out)
    }
}

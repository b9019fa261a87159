//! Replaces `event_fingerprint` and a derived `event_id` in a masked line. Python says what they become.

use memchr::{memchr_iter, memmem};
use pyo3::prelude::*;
use pyo3::pybacked::PyBackedStr;
use pyo3::types::PyBytes;

/// `replacement` takes the old fingerprint and the input columns, joined by tabs, and returns the new one.
#[derive(FromPyObject)]
pub struct Fingerprints {
    column_index: usize,
    input_columns: Vec<usize>,
    replacement: Py<PyAny>,
    ids: DerivedIds,
}

/// Only an id that holds `mark` goes to `replacement`.
#[derive(FromPyObject)]
struct DerivedIds {
    column_index: usize,
    mark: String,
    replacement: Py<PyAny>,
}

impl DerivedIds {
    fn protect(&self, py: Python<'_>, line: &mut Vec<u8>) -> Option<()> {
        let mut tabs = memchr_iter(b'\t', line);
        let place = tabs.nth(self.column_index.checked_sub(1)?)? + 1..tabs.next()?;
        if memmem::find(&line[place.clone()], self.mark.as_bytes()).is_some() {
            let old = std::str::from_utf8(&line[place.clone()]).ok()?;
            let new: PyBackedStr = self.replacement.bind(py).call1((old,)).ok()?.extract().ok()?;
            line.splice(place, new.bytes());
        }
        Some(())
    }
}

impl Fingerprints {
    pub fn protect(&self, py: Python<'_>, line: &mut Vec<u8>) -> Option<()> {
        self.ids.protect(py, line)?;
        let ends: Vec<usize> = memchr_iter(b'\t', line).chain([line.len()]).collect();
        let span = |index: usize| {
            let start = if index == 0 { 0 } else { ends.get(index - 1)? + 1 };
            Some(start..*ends.get(index)?)
        };
        let place = span(self.column_index)?;
        if place.is_empty() {
            return Some(());
        }
        let mut inputs = Vec::with_capacity(line.len());
        for &index in &self.input_columns {
            inputs.extend_from_slice(&line[span(index)?]);
            inputs.push(b'\t');
        }
        inputs.pop();
        let old = std::str::from_utf8(&line[place.clone()]).ok()?;
        let new: PyBackedStr =
            self.replacement.bind(py).call1((old, PyBytes::new(py, &inputs))).ok()?.extract().ok()?;
        line.splice(place, new.bytes());
        Some(())
    }
}

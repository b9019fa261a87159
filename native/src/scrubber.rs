//! Makes the first scan for `scrub`. Only the texts that may hold personal data go to Python, and its answers are put in place.

use pyo3::prelude::*;
use pyo3::pybacked::PyBackedStr;
use pyo3::types::PyBytes;

use crate::edits::Edits;
use crate::entities::{envelope_head, Schemas};
use crate::event::{Event, Layout};
use crate::forms::{may_hold_a_form, Digits};
use crate::walk::{are_simple, walk, Scalar};

#[derive(FromPyObject)]
struct Names {
    flat_name: String,
}

#[pyclass(frozen)]
pub struct Scrubber {
    layout: Layout,
    text_columns: Vec<usize>,
    json_columns: Vec<usize>,
    schemas: Schemas<Names>,
    with_url_parameters: bool,
    digits: Digits,
    longest_path: usize,
}

#[pymethods]
impl Scrubber {
    #[new]
    fn new(
        layout: &Layout,
        columns: Vec<usize>,
        parse_schema: Py<PyAny>,
        with_url_parameters: bool,
        digits: Digits,
        longest_path: usize,
    ) -> Self {
        let (json_columns, text_columns) = columns.iter().partition(|index| layout.json_columns.contains(index));
        let schemas = Schemas::new(parse_schema);
        Self { layout: layout.clone(), text_columns, json_columns, schemas, with_url_parameters, digits, longest_path }
    }

    /// `of_column` and `of_entity` take a text and its place, and return None for no change. They count what they
    /// find, so neither is called while the event could still be declined.
    fn one<'py>(
        &self,
        line: &[u8],
        of_column: &Bound<'py, PyAny>,
        of_entity: &Bound<'py, PyAny>,
    ) -> Option<Bound<'py, PyBytes>> {
        let (py, event) = (of_column.py(), Event::parse(line, &self.layout)?);
        let is_suspect = |text: &str| may_hold_a_form(text, self.with_url_parameters, &self.digits);
        let mut suspects = Vec::new();
        for entity in self.schemas.entities(py, &event, &self.layout, &self.json_columns)? {
            walk(event.line, entity.data.start, &mut |leaf, keys| {
                if leaf.kind == Scalar::Other || !is_suspect(&leaf.text) {
                    return Some(());
                }
                let path = [&[&*entity.schema.flat_name], keys].concat().join(".").to_ascii_lowercase();
                let is_usual = leaf.kind != Scalar::Key && !leaf.text.starts_with("iglu:");
                (is_usual && are_simple(keys) && path.len() <= self.longest_path).then(|| suspects.push((leaf, path)))
            })?;
        }
        let mut wrappers = self.json_columns.iter().filter_map(|&index| envelope_head(event.text(index), 0));
        if wrappers.any(|(uri, _)| is_suspect(uri)) {
            return None;
        }
        let changed = |answer: PyResult<Bound<'py, PyAny>>| answer.ok()?.extract::<Option<PyBackedStr>>().ok();
        let mut edits = Edits::default();
        for &index in self.text_columns.iter().filter(|&&index| is_suspect(event.text(index))) {
            if let Some(new) = changed(of_column.call1((event.text(index), index)))? {
                edits.set_column(event.span(index), &new)?;
            }
        }
        for (leaf, path) in suspects {
            match changed(of_entity.call1((&*leaf.text, path)))? {
                Some(_) if leaf.kind == Scalar::Integer => edits.set_null(leaf.span),
                Some(new) => edits.set_string(leaf.span, &new),
                None => (),
            }
        }
        Some(PyBytes::new(py, &edits.applied_to(line)?))
    }
}

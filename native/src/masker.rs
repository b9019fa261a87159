//! Finds the values that `opensnowcat`'s rules name. Python functions say what becomes of each.

use pyo3::prelude::*;
use pyo3::pybacked::PyBackedStr;
use pyo3::types::PyBytes;

use crate::copies::{holds_no_copy, CopySigns};
use crate::edits::Edits;
use crate::entities::{Entity, Schemas};
use crate::event::{Event, Layout};
use crate::fingerprints::Fingerprints;
use crate::walk::{are_simple, walk, Leaf, Scalar};

/// Each value costs one search of the line, so an event with more of them is left to Python.
const MOST_VALUES: usize = 100;

/// Each rule has a path inside the entities of a schema, or none if it does not apply to that schema.
type Paths = Vec<Option<String>>;

/// A rule without a column has a path. The function of a masking rule hides a text, and that of a drop rule tests it.
#[derive(FromPyObject)]
struct Rule {
    column_index: Option<usize>,
    masks: bool,
    follows_copies: bool,
    apply: Py<PyAny>,
    is_followed: Py<PyAny>,
    /// It takes a number or a boolean and what `apply` made of it, and returns the JSON to write.
    as_json: Py<PyAny>,
}

#[pyclass(frozen)]
pub struct Masker {
    layout: Layout,
    rules: Vec<Rule>,
    schemas: Schemas<Paths>,
    copy_signs: CopySigns,
    fingerprints: Option<Fingerprints>,
}

#[pymethods]
impl Masker {
    #[new]
    fn new(
        layout: &Layout,
        rules: Vec<Rule>,
        paths_in: Py<PyAny>,
        copy_signs: CopySigns,
        fingerprints: Option<Fingerprints>,
    ) -> Self {
        Self { layout: layout.clone(), rules, schemas: Schemas::new(paths_in), copy_signs, fingerprints }
    }

    /// Returns the masked line, or none for a dropped event, and the numbers of the rules that matched.
    fn one<'py>(&self, py: Python<'py>, line: &[u8]) -> Option<(Option<Bound<'py, PyBytes>>, Vec<usize>)> {
        let event = Event::parse(line, &self.layout)?;
        let has_paths = self.rules.iter().any(|rule| rule.column_index.is_none());
        let columns = if has_paths { &self.layout.json_columns[..] } else { &[] };
        let entities = self.schemas.entities(py, &event, &self.layout, columns)?;
        let (mut edits, mut matched, mut hidden) = (Edits::default(), Vec::new(), Vec::new());
        for (number, rule) in self.rules.iter().enumerate() {
            for Leaf { kind, span, text } in values(&event, &entities, rule.column_index, number)? {
                let answer = rule.apply.bind(py).call1((&*text,)).ok()?;
                if !rule.masks {
                    if answer.is_truthy().ok()? {
                        return Some((None, vec![number]));
                    }
                    continue;
                }
                let new: PyBackedStr = answer.extract().ok()?;
                match rule.column_index {
                    Some(_) => edits.set_column(span, &new)?,
                    None if kind == Scalar::Text => edits.set_string(span, &new),
                    None => {
                        let json: PyBackedStr = rule.as_json.bind(py).call1((&*text, &*new)).ok()?.extract().ok()?;
                        edits.set_json(span, &json);
                    }
                }
                if matched.last() != Some(&number) {
                    matched.push(number);
                }
                if rule.follows_copies {
                    hidden.push((text, rule));
                }
            }
        }
        let mut masked = edits.applied_to(line)?;
        if hidden.len() > MOST_VALUES {
            return None;
        }
        if !hidden.is_empty() {
            let is_followed = |at: usize| {
                let (text, rule) = &hidden[at];
                rule.is_followed.bind(py).call1((&**text,)).ok()?.extract().ok()
            };
            holds_no_copy(&masked, hidden.iter().map(|(text, _)| &**text), &self.copy_signs, is_followed)?;
        }
        if let Some(fingerprints) = &self.fingerprints {
            fingerprints.protect(py, &mut masked)?;
        }
        Some((Some(PyBytes::new(py, &masked)), matched))
    }
}

/// Returns the values of one rule's field that are neither null nor empty.
fn values<'a>(
    event: &Event<'a>,
    entities: &[Entity<Paths>],
    column: Option<usize>,
    rule: usize,
) -> Option<Vec<Leaf<'a>>> {
    let mut found = Vec::new();
    if let Some(index) = column {
        found.push(Leaf { kind: Scalar::Text, span: event.span(index), text: event.text(index).into() });
    }
    for entity in entities {
        let Some(path) = entity.schema.get(rule)? else { continue };
        walk(event.line, entity.data.start, &mut |leaf, keys| {
            if leaf.kind == Scalar::Key {
                return are_simple(&[&leaf.text]).then_some(());
            }
            let mut keys = keys.iter();
            if path.is_empty()
                || path.split('.').all(|name| keys.next().is_some_and(|key| key.eq_ignore_ascii_case(name)))
            {
                found.push(leaf);
            }
            Some(())
        })?;
    }
    found.retain(|leaf| !leaf.text.is_empty());
    Some(found)
}

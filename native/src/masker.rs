//! Finds the values that `opensnowcat`'s rules name. Python functions say what becomes of each.

use std::borrow::Cow;
use std::ops::Range;

use pyo3::prelude::*;
use pyo3::pybacked::PyBackedStr;
use pyo3::types::PyBytes;

use crate::copies::{holds_no_copy, SHORTEST};
use crate::edits::Edits;
use crate::entities::{Entity, Schemas};
use crate::event::{Event, Kind, Layout};
use crate::walk::{are_simple, walk, Scalar};

const MOST_VALUES: usize = 100;

/// For each rule, its path inside the entities of one schema.
type Paths = Vec<Option<String>>;

/// A column's index unless it has a path; whether it masks; and the function, which hides a text or says to drop it.
#[derive(FromPyObject)]
struct Rule(Option<usize>, bool, Py<PyAny>);

#[pyclass(frozen)]
pub struct Masker {
    layout: Layout,
    rules: Vec<Rule>,
    schemas: Schemas<Paths>,
    follows_copies: bool,
}

#[pymethods]
impl Masker {
    #[new]
    fn new(layout: &Layout, rules: Vec<Rule>, paths_in: Py<PyAny>, follows_copies: bool) -> Self {
        Self { layout: layout.clone(), rules, schemas: Schemas::new(paths_in), follows_copies }
    }

    /// The masked line, or none if it is dropped; and the numbers of the rules that matched.
    fn one<'py>(&self, py: Python<'py>, line: &[u8]) -> Option<(Option<Bound<'py, PyBytes>>, Vec<usize>)> {
        let event = Event::parse(line, &self.layout)?;
        let has_paths = self.rules.iter().any(|rule| rule.0.is_none());
        let columns = if has_paths { &self.layout.json_columns[..] } else { &[] };
        let entities = self.schemas.entities(py, &event, &self.layout, columns)?;
        let (mut edits, mut matched, mut hidden) = (Edits::default(), Vec::new(), Vec::new());
        for (number, Rule(column, masks, function)) in self.rules.iter().enumerate() {
            let is_text = column.is_none_or(|index| self.layout.columns[index].kind == Kind::Text);
            for (span, text) in values(&event, &entities, *column, number)? {
                let answer = function.bind(py).call1((&*text,)).ok()?;
                if !masks {
                    if answer.is_truthy().ok()? {
                        return Some((None, vec![number]));
                    }
                    continue;
                }
                let new: PyBackedStr = answer.extract().ok()?;
                match column {
                    Some(_) => edits.set_column(span, &new)?,
                    None => edits.set_string(span, &new),
                }
                if matched.last() != Some(&number) {
                    matched.push(number);
                }
                if self.follows_copies && is_text && text.len() >= SHORTEST {
                    hidden.push(text);
                }
            }
        }
        let masked = edits.applied_to(line)?;
        if hidden.len() > MOST_VALUES {
            return None;
        }
        if self.follows_copies && !matched.is_empty() {
            holds_no_copy(&masked, &hidden)?;
        }
        Some((Some(PyBytes::new(py, &masked)), matched))
    }
}

/// Without the null and empty ones.
fn values<'a>(
    event: &Event<'a>,
    entities: &[Entity<Paths>],
    column: Option<usize>,
    rule: usize,
) -> Option<Vec<(Range<usize>, Cow<'a, str>)>> {
    let mut found = Vec::new();
    if let Some(index) = column {
        found.push((event.span(index), event.text(index).into()));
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
                found.push((leaf.span, leaf.text));
            }
            Some(())
        })?;
    }
    found.retain(|(_, text)| !text.is_empty());
    Some(found)
}

//! Makes the first scan for `scrub`. Only the texts that may hold personal data go to Python, and its answers are put in place.

use pyo3::intern;
use pyo3::prelude::*;
use pyo3::pybacked::PyBackedStr;
use pyo3::types::PyBytes;

use crate::edits::Edits;
use crate::entities::{envelope_head, Entity, Schemas};
use crate::event::{Event, Layout};
use crate::fingerprints::Fingerprints;
use crate::forms::Sieve;
use crate::walk::{are_simple, walk, Leaf, Scalar};

#[derive(FromPyObject)]
struct Names {
    flat_name: String,
}

enum Suspect<'a> {
    /// A scalar comes with its path.
    Scalar(Leaf<'a>, String),
    /// Python reads all of an entity in which a value may have its name beside it.
    Whole(Entity<Names>),
}

#[pyclass(frozen)]
pub struct Scrubber {
    layout: Layout,
    /// Each column comes with whether its name alone can make its text personal.
    text_columns: Vec<(usize, bool)>,
    json_columns: Vec<usize>,
    schemas: Schemas<Names>,
    named_paths: Schemas<bool>,
    sieve: Sieve,
    fingerprints: Option<Fingerprints>,
}

#[pymethods]
impl Scrubber {
    #[new]
    fn new(
        layout: &Layout,
        columns: Vec<(usize, bool)>,
        parse_schema: Py<PyAny>,
        is_named: Py<PyAny>,
        sieve: Sieve,
        fingerprints: Option<Fingerprints>,
    ) -> Self {
        let (json, text_columns): (Vec<_>, _) = columns.iter().partition(|(at, _)| layout.json_columns.contains(at));
        let json_columns = json.iter().map(|(index, _)| *index).collect();
        let (layout, schemas, named_paths) = (layout.clone(), Schemas::new(parse_schema), Schemas::new(is_named));
        Self { layout, text_columns, json_columns, schemas, named_paths, sieve, fingerprints }
    }

    /// The methods of Python's `Rewriter` count what they find, so none is called while the event could be declined.
    fn one<'py>(
        &self,
        line: &[u8],
        rewriter: &Bound<'py, PyAny>,
        with_fingerprint: bool,
    ) -> Option<Bound<'py, PyBytes>> {
        let (py, event) = (rewriter.py(), Event::parse(line, &self.layout)?);
        let suspects = self.suspects(py, &event)?;
        let changed = |answer: PyResult<Bound<'py, PyAny>>| answer.ok()?.extract::<Option<PyBackedStr>>().ok();
        let mut edits = Edits::default();
        for &(index, is_named) in &self.text_columns {
            let text = event.text(index);
            if !text.is_empty() && (is_named || self.sieve.keeps(text)) {
                if let Some(new) = changed(rewriter.call_method1(intern!(py, "new_column"), (text, index)))? {
                    edits.set_column(event.span(index), &new)?;
                }
            }
        }
        for suspect in suspects {
            match suspect {
                Suspect::Scalar(leaf, path) => {
                    let is_number = leaf.kind != Scalar::Text;
                    match changed(rewriter.call_method1(intern!(py, "new_property"), (&*leaf.text, path, is_number)))? {
                        Some(json) if is_number => edits.set_json(leaf.span, &json),
                        Some(new) => edits.set_string(leaf.span, &new),
                        None => (),
                    }
                }
                Suspect::Whole(entity) => {
                    let arguments = (&event.line[entity.data.clone()], &entity.schema.flat_name);
                    let json = changed(rewriter.call_method1(intern!(py, "new_data"), arguments))??;
                    edits.set_json(entity.data, &json);
                }
            }
        }
        let mut scrubbed = edits.applied_to(line)?;
        if let Some(fingerprints) = self.fingerprints.as_ref().filter(|_| with_fingerprint) {
            fingerprints.protect(py, &mut scrubbed)?;
        }
        Some(PyBytes::new(py, &scrubbed))
    }
}

impl Scrubber {
    fn suspects<'a>(&self, py: Python<'_>, event: &Event<'a>) -> Option<Vec<Suspect<'a>>> {
        let mut wrappers = self.json_columns.iter().filter_map(|&index| envelope_head(event.text(index), 0));
        // Python passes over a URI, which has slashes and a colon but holds no name.
        if wrappers.any(|(uri, _)| self.schemas.get(py, uri).is_none()) {
            return None;
        }
        let (mut suspects, mut path) = (Vec::new(), String::new());
        for entity in self.schemas.entities(py, event, &self.layout, &self.json_columns)? {
            let (earlier, mut is_whole) = (suspects.len(), false);
            walk(event.line, entity.data.start, &mut |leaf, keys| {
                if leaf.kind == Scalar::Key {
                    is_whole |=
                        self.sieve.value_keys.iter().any(|key| *key == leaf.text) || self.sieve.keeps(&leaf.text);
                } else if leaf.kind == Scalar::Text || !matches!(&*leaf.text, "true" | "false") {
                    path.clone_from(&entity.schema.flat_name);
                    keys.iter().for_each(|key| path.extend([".", key]));
                    is_whole |=
                        !are_simple(keys) || path.len() > self.sieve.longest_path || leaf.text.starts_with("iglu:");
                    let has_a_form = || leaf.kind != Scalar::Other && self.sieve.keeps(&leaf.text);
                    if !is_whole && (has_a_form() || *self.named_paths.get(py, &path)?) {
                        suspects.push(Suspect::Scalar(leaf, path.clone()));
                    }
                }
                Some(())
            })?;
            if is_whole {
                suspects.truncate(earlier);
                suspects.push(Suspect::Whole(entity));
            }
        }
        Some(suspects)
    }
}

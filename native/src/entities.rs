//! The entities of a JSON column that is written as Enrich writes it: compact, and `schema` before `data`.

use std::collections::HashMap;
use std::ops::Range;
use std::sync::{Arc, Mutex};

use pyo3::prelude::*;

use crate::event::{Event, Kind, Layout};
use crate::json::{after, plain_string_end, value_end};

/// Grouping them takes quadratic time.
const MOST_ENTITIES: usize = 256;
const MOST_SCHEMAS: usize = 4096;

pub struct Entity<T> {
    pub column: usize,
    pub schema: Arc<T>,
    /// Its place in the line.
    pub data: Range<usize>,
}

/// What a Python function says about each schema URI. It raises for one that is malformed.
pub struct Schemas<T> {
    describe: Py<PyAny>,
    known: Mutex<HashMap<String, Arc<T>>>,
}

impl<T: for<'py> FromPyObjectOwned<'py>> Schemas<T> {
    pub fn new(describe: Py<PyAny>) -> Self {
        Self { describe, known: Mutex::default() }
    }

    pub fn get(&self, py: Python<'_>, uri: &str) -> Option<Arc<T>> {
        if let Some(known) = self.known.lock().ok()?.get(uri) {
            return Some(known.clone());
        }
        // Without the lock, since another thread may run during the call.
        let described = Arc::new(self.describe.bind(py).call1((uri,)).ok()?.extract::<T>().ok()?);
        let mut known = self.known.lock().ok()?;
        if known.len() >= MOST_SCHEMAS {
            known.clear();
        }
        known.insert(uri.to_owned(), described.clone());
        Some(described)
    }

    pub fn entities(
        &self,
        py: Python<'_>,
        event: &Event,
        layout: &Layout,
        columns: &[usize],
    ) -> Option<Vec<Entity<T>>> {
        let mut entities = Vec::with_capacity(16);
        for &column in columns.iter().filter(|&&column| !event.text(column).is_empty()) {
            let span = event.span(column);
            let (text, is_list) = (&event.line[..span.end], layout.columns[column].kind == Kind::Entities);
            let (json, (_, mut at)) = (text.as_bytes(), envelope_head(text, span.start)?);
            at = if is_list { after(json, at, b"[")? } else { at };
            let mut has_more = !(is_list && json.get(at) == Some(&b']'));
            while has_more && entities.len() < MOST_ENTITIES {
                let (uri, start) = envelope_head(text, at)?;
                let end = value_end(json, start, 0)?;
                entities.push(Entity { column, schema: self.get(py, uri)?, data: start..end });
                at = after(json, end, b"}")?;
                has_more = is_list && json.get(at) == Some(&b',');
                at += usize::from(has_more);
            }
            if has_more || json.get(at..)? != if is_list { &b"]}"[..] } else { b"}" } {
                return None;
            }
        }
        Some(entities)
    }
}

/// The URI, and where the data starts.
pub fn envelope_head(text: &str, at: usize) -> Option<(&str, usize)> {
    let start = after(text.as_bytes(), at, b"{\"schema\":\"")?;
    let end = plain_string_end(text.as_bytes(), start)?;
    Some((text.get(start..end)?, after(text.as_bytes(), end, b"\",\"data\":")?))
}

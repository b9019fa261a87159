//! An event as flattened or nested JSON. The reference is `snowplow/formats.py`.

use std::collections::HashSet;

use pyo3::prelude::*;
use pyo3::types::PyBytes;

use crate::entities::{Entity, Schemas};
use crate::event::{Event, Kind, Layout};
use crate::lines::messages;
use crate::values::write_value;

/// None of them needs an escape.
#[derive(FromPyObject)]
struct Names {
    contexts_key: String,
    unstruct_key: String,
    joined_name: String,
    version: String,
}

struct PlainColumn {
    index: usize,
    kind: Kind,
    /// `"name":`, or nothing if the column is only checked.
    key: Option<Vec<u8>>,
}

#[pyclass(frozen)]
pub struct Writer {
    layout: Layout,
    plain_columns: Vec<PlainColumn>,
    schemas: Schemas<Names>,
    is_nested: bool,
    only: Option<HashSet<String>>,
}

#[pymethods]
impl Writer {
    #[new]
    #[pyo3(signature = (layout, parse_schema, *, is_nested=false, only=None))]
    fn new(layout: &Layout, parse_schema: Py<PyAny>, is_nested: bool, only: Option<HashSet<String>>) -> Self {
        let plain = layout.columns.iter().enumerate().filter(|(index, _)| !layout.json_columns.contains(index));
        let plain = plain.map(|(index, column)| {
            let is_wanted = only.as_ref().is_none_or(|keys| keys.contains(&column.name));
            PlainColumn { index, kind: column.kind, key: is_wanted.then(|| format!("\"{}\":", column.name).into()) }
        });
        let plain_columns = plain.filter(|column| column.key.is_some() || column.kind != Kind::Text).collect();
        Self { layout: layout.clone(), plain_columns, schemas: Schemas::new(parse_schema), is_nested, only }
    }

    fn one<'py>(&self, py: Python<'py>, line: &[u8]) -> Option<Bound<'py, PyBytes>> {
        let mut out = Vec::with_capacity(line.len() + 2048);
        self.write(py, line, &mut out)?;
        Some(PyBytes::new(py, &out))
    }

    fn batch<'py>(
        &self,
        py: Python<'py>,
        lines: &[u8],
        sizes: Vec<usize>,
    ) -> Option<(Bound<'py, PyBytes>, Vec<usize>)> {
        let (mut out, mut written) = (Vec::with_capacity(lines.len() * 3 / 2), Vec::with_capacity(sizes.len()));
        for line in messages(lines, &sizes) {
            let start = out.len();
            self.write(py, line?, &mut out)?;
            written.push(out.len() - start);
            out.push(b'\n');
        }
        Some((PyBytes::new(py, &out), written))
    }
}

impl Writer {
    fn write(&self, py: Python<'_>, line: &[u8], out: &mut Vec<u8>) -> Option<()> {
        let event = Event::parse(line, &self.layout)?;
        let entities = self.schemas.entities(py, &event, &self.layout, &self.layout.json_columns)?;
        out.push(b'{');
        for column in self.plain_columns.iter().filter(|column| !event.span(column.index).is_empty()) {
            let start = out.len();
            out.extend_from_slice(column.key.as_deref().unwrap_or_default());
            write_value(column.kind, event.text(column.index), out)?;
            out.push(b',');
            if column.key.is_none() {
                out.truncate(start);
            }
        }
        if self.is_nested {
            self.write_nested(line, &entities, out);
        } else {
            self.write_flat(line, &entities, out);
        }
        close(out, "}");
        Some(())
    }

    fn write_flat(&self, line: &[u8], entities: &[Entity<Names>], out: &mut Vec<u8>) {
        let is_wanted = |key: &str| self.only.as_ref().is_none_or(|keys| keys.contains(key));
        let (contexts, unstruct) =
            entities.split_at(entities.partition_point(|one| self.layout.columns[one.column].kind == Kind::Entities));
        for (first, group) in groups(contexts, |names| &names.contexts_key) {
            if is_wanted(&first.contexts_key) {
                append(out, ["\"", &first.contexts_key, "\":["]);
                write_data(line, group, out);
                close(out, "],");
            }
        }
        for entity in unstruct.iter().filter(|entity| is_wanted(&entity.schema.unstruct_key)) {
            append(out, ["\"", &entity.schema.unstruct_key, "\":"]);
            write_data(line, [entity].into_iter(), out);
        }
    }

    fn write_nested(&self, line: &[u8], entities: &[Entity<Names>], out: &mut Vec<u8>) {
        for of_column in entities.chunk_by(|one, other| one.column == other.column) {
            append(out, ["\"", &self.layout.columns[of_column[0].column].name, "\":{"]);
            for (first, group) in groups(of_column, |names| &names.joined_name) {
                append(out, ["\"", &first.joined_name, "\":{\"version\":\"", &first.version, "\",\"data\":["]);
                write_data(line, group, out);
                close(out, "]},");
            }
            close(out, "},");
        }
    }
}

/// In the order in which their keys first occur, each with the names of its first entity.
fn groups(
    entities: &[Entity<Names>],
    key: fn(&Names) -> &String,
) -> impl Iterator<Item = (&Names, impl Iterator<Item = &Entity<Names>>)> {
    entities.iter().enumerate().filter_map(move |(at, first)| {
        let belongs = move |other: &&Entity<Names>| key(&other.schema) == key(&first.schema);
        let is_first = !entities[..at].iter().any(|other| belongs(&other));
        is_first.then(|| (&*first.schema, entities[at..].iter().filter(belongs)))
    })
}

fn write_data<'a>(line: &[u8], entities: impl Iterator<Item = &'a Entity<Names>>, out: &mut Vec<u8>) {
    for entity in entities {
        out.extend_from_slice(&line[entity.data.clone()]);
        out.push(b',');
    }
}

fn append<const N: usize>(out: &mut Vec<u8>, pieces: [&str; N]) {
    for piece in pieces {
        out.extend_from_slice(piece.as_bytes());
    }
}

/// In place of the comma after the last item.
fn close(out: &mut Vec<u8>, closer: &str) {
    if out.last() == Some(&b',') {
        out.pop();
    }
    out.extend_from_slice(closer.as_bytes());
}

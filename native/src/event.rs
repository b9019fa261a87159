//! The columns of a TSV line.

use std::ops::Range;

use memchr::memchr_iter;
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;

use crate::lines::messages;

const COUNT: usize = 131;

#[derive(Clone, Copy, PartialEq)]
pub enum Kind {
    Text,
    Integer,
    Float,
    Boolean,
    Timestamp,
    Entities,
    OneEntity,
}

#[derive(Clone)]
pub struct Column {
    pub name: String,
    pub kind: Kind,
}

/// Python's table of columns.
#[pyclass(frozen, skip_from_py_object)]
#[derive(Clone)]
pub struct Layout {
    pub columns: Vec<Column>,
    /// In the order in which JSON has their entities.
    pub json_columns: Vec<usize>,
    /// A timestamp, and so the column by which a header row or UTF-16 shows.
    header_mark: usize,
}

#[pymethods]
impl Layout {
    #[new]
    fn new(columns: Vec<(String, String)>, json_columns: Vec<usize>, header_mark: usize) -> PyResult<Self> {
        if columns.len() != COUNT || json_columns.iter().chain([&header_mark]).any(|&index| index >= COUNT) {
            return Err(PyValueError::new_err("these are not the columns of an enriched event"));
        }
        let columns = columns.into_iter().map(|(name, kind)| Column { name, kind: kind_named(&kind) }).collect();
        Ok(Self { columns, json_columns, header_mark })
    }

    /// One column of each event in a batch.
    fn texts<'a>(&self, lines: &'a [u8], sizes: Vec<usize>, index: usize) -> Option<Vec<&'a str>> {
        let mut rest = simdutf8::basic::from_utf8(lines).ok()?;
        let texts = messages(lines, &sizes).map(|message| {
            let line = rest.get(..message?.len())?;
            rest = rest.get(line.len() + 1..)?;
            self.has_its_columns(line).then(|| nth_column(line, index))?
        });
        texts.collect()
    }

    /// False only means that Python must look.
    fn is_event(&self, line: &[u8]) -> bool {
        simdutf8::basic::from_utf8(line).is_ok_and(|line| self.has_its_columns(line))
    }
}

impl Layout {
    fn has_its_columns(&self, line: &str) -> bool {
        memchr_iter(b'\t', line.as_bytes()).count() == COUNT - 1
            && nth_column(line, self.header_mark).is_some_and(is_no_header)
    }
}

fn kind_named(name: &str) -> Kind {
    match name {
        "integer" => Kind::Integer,
        "float" => Kind::Float,
        "boolean" => Kind::Boolean,
        "timestamp" => Kind::Timestamp,
        "entities" => Kind::Entities,
        "self_describing" => Kind::OneEntity,
        _ => Kind::Text,
    }
}

fn nth_column(line: &str, index: usize) -> Option<&str> {
    let mut tabs = memchr_iter(b'\t', line.as_bytes());
    let start = if index == 0 { 0 } else { tabs.nth(index - 1)? + 1 };
    line.get(start..tabs.next().unwrap_or(line.len()))
}

fn is_no_header(mark: &str) -> bool {
    mark.bytes().all(|byte| (b' '..=b':').contains(&byte))
}

pub struct Event<'a> {
    pub line: &'a str,
    starts: [usize; COUNT + 1],
}

impl<'a> Event<'a> {
    pub fn parse(line: &'a [u8], layout: &Layout) -> Option<Self> {
        let (mut starts, mut count, mut at) = ([0; COUNT + 1], 1, 0);
        while at <= line.len() {
            // Most columns are empty, and a search would cost more than this look.
            if line.get(at) != Some(&b'\t') {
                at += memchr::memchr(b'\t', &line[at..]).unwrap_or(line.len() - at);
            }
            at += 1;
            *starts.get_mut(count)? = at;
            count += 1;
        }
        let event = Self { line: simdutf8::basic::from_utf8(line).ok()?, starts };
        (count == COUNT + 1 && is_no_header(event.text(layout.header_mark))).then_some(event)
    }

    pub fn span(&self, index: usize) -> Range<usize> {
        self.starts[index]..self.starts[index + 1] - 1
    }

    pub fn text(&self, index: usize) -> &'a str {
        &self.line[self.span(index)]
    }
}

//! Byte loops over enriched events. Each has a reference in Python, which also gets whatever is declined here.
//!
//! Throughout, `None` means "declined": the input is broken, or merely written in an unusual way.

mod copies;
mod decoding;
mod edits;
mod entities;
mod event;
mod fingerprints;
mod forms;
mod json;
mod lines;
mod masker;
mod payload;
mod scrubber;
mod values;
mod walk;
mod writer;

use pyo3::prelude::*;

#[pymodule]
mod _native {
    #[pymodule_export]
    use super::{
        event::Layout, json::ascii_json, lines::line_sizes, masker::Masker, payload::PayloadReader, scrubber::Scrubber,
        writer::Writer,
    };
}

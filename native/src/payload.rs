//! A collector payload's fields, from Thrift's binary protocol. The reference is `snowplow/payload.py`.

use pyo3::prelude::*;
use pyo3::types::PyDict;

const STOP: u8 = 0;
const I64: u8 = 10;
const STRING: u8 = 11;
const LIST: u8 = 15;

#[pyclass(frozen)]
pub struct PayloadReader {
    /// Each with its type and number.
    names: Vec<(Py<PyAny>, (u8, u16))>,
}

#[pymethods]
impl PayloadReader {
    #[new]
    fn new(names: Vec<(Py<PyAny>, (u8, u16))>) -> Self {
        Self { names }
    }

    fn fields<'py>(&self, py: Python<'py>, mut data: &[u8]) -> Option<Bound<'py, PyDict>> {
        let (fields, rest) = (PyDict::new(py), &mut data);
        while *rest != [STOP] {
            let [kind, high, low] = take(rest)?;
            let (name, _) = self.names.iter().find(|(_, field)| *field == (kind, u16::from_be_bytes([high, low])))?;
            let stored = match kind {
                I64 => fields.set_item(name, i64::from_be_bytes(take(rest)?)),
                STRING => fields.set_item(name, string(rest)?),
                LIST if take(rest)? == [STRING] => {
                    let count = u32::from_be_bytes(take(rest)?);
                    fields.set_item(name, (0..count).map(|_| string(rest)).collect::<Option<Vec<_>>>()?)
                }
                _ => return None,
            };
            stored.ok()?;
        }
        Some(fields)
    }
}

fn take<const N: usize>(rest: &mut &[u8]) -> Option<[u8; N]> {
    let (first, others) = rest.split_first_chunk()?;
    *rest = others;
    Some(*first)
}

fn string<'a>(rest: &mut &'a [u8]) -> Option<&'a str> {
    let length = u32::from_be_bytes(take(rest)?);
    let (text, others) = rest.split_at_checked(length as usize)?;
    *rest = others;
    simdutf8::basic::from_utf8(text).ok()
}

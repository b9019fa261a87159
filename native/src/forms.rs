//! Rules out the texts in which no detector of `privacy/` can find anything.

use pyo3::prelude::*;

use crate::decoding::decoded;

/// `privacy/detectors.py` says which runs of digits can be a phone number or a card number.
#[derive(FromPyObject)]
pub struct Digits {
    fewest_in_phone: usize,
    in_card: Vec<usize>,
    first_in_card: String,
}

pub fn may_hold_a_form(text: &str, with_url_parameters: bool, digits: &Digits) -> bool {
    // Most texts are keys or single words, which need no decoding.
    if text.bytes().all(|byte| byte.is_ascii_alphabetic() || byte == b'_') {
        return false;
    }
    let Some(text) = decoded(text.as_bytes()) else { return true };
    let count = |wanted: fn(&u8) -> bool| text.iter().filter(|byte| wanted(byte)).count();
    let colons = count(|&byte| byte == b':');
    text.contains(&b'@')
        || (with_url_parameters && text.contains(&b'='))
        || colons >= 6
        || (colons >= 2 && text.windows(2).any(|pair| pair == b"::"))
        || (count(u8::is_ascii_digit) >= 4 && !is_uuid(&text) && has_a_suspect_number(&text, digits))
}

/// Only a UUID in lower case counts, because the start of one in upper case can pass for a phone number.
fn is_uuid(text: &[u8]) -> bool {
    let fits = |(at, byte): (usize, &u8)| {
        if matches!(at, 8 | 13 | 18 | 23) {
            *byte == b'-'
        } else {
            matches!(byte, b'0'..=b'9' | b'a'..=b'f')
        }
    };
    text.len() == 36 && text.iter().enumerate().all(fits)
}

/// Typeset numbers have spaces and dashes from outside ASCII.
fn is_of_a_number(byte: u8) -> bool {
    byte.is_ascii_digit() || !byte.is_ascii() || matches!(byte, b' ' | b'(' | b')' | b'+' | b'-' | b'.' | b'/')
}

fn has_a_suspect_number(text: &[u8], digits: &Digits) -> bool {
    let mut start = 0usize;
    text.split(|&byte| !is_of_a_number(byte)).any(|run| {
        let follows_a_letter = start.checked_sub(1).is_some_and(|before| text[before].is_ascii_alphabetic());
        start += run.len() + 1;
        let count = run.iter().filter(|byte| byte.is_ascii_digit()).count();
        if count < run.len() {
            let inner_dots = run.windows(3).filter(|three| matches!(three, [b'0'..=b'9', b'.', b'0'..=b'9'])).count();
            return count >= digits.fewest_in_phone || inner_dots >= 3;
        }
        let is_phone = run.starts_with(b"0") && count >= digits.fewest_in_phone;
        let is_card = digits.in_card.contains(&count) && digits.first_in_card.as_bytes().contains(&run[0]);
        !follows_a_letter && (is_phone || is_card)
    })
}

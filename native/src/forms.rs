//! Rules out the texts in which no detector of `privacy/` can find anything.

use crate::decoding::decoded;

const FEWEST_PHONE_DIGITS: usize = 8;

pub fn may_hold_a_form(text: &str, with_url_parameters: bool) -> bool {
    // Keys and words, which are most texts.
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
        || (count(u8::is_ascii_digit) >= 4 && !is_uuid(&text) && has_a_suspect_number(&text))
}

/// In lower case. In upper case, its start can pass for a phone number.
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

fn has_a_suspect_number(text: &[u8]) -> bool {
    let mut start = 0usize;
    text.split(|&byte| !is_of_a_number(byte)).any(|run| {
        let follows_a_letter = start.checked_sub(1).is_some_and(|before| text[before].is_ascii_alphabetic());
        start += run.len() + 1;
        let digits = run.iter().filter(|byte| byte.is_ascii_digit()).count();
        if digits < run.len() {
            let inner_dots = run.windows(3).filter(|three| matches!(three, [b'0'..=b'9', b'.', b'0'..=b'9'])).count();
            return digits >= FEWEST_PHONE_DIGITS || inner_dots >= 3;
        }
        // Bare digits are a phone number only after a 0, and else a card or nothing.
        !follows_a_letter
            && matches!((run.first(), digits), (Some(b'0'), FEWEST_PHONE_DIGITS..) | (Some(b'2'..=b'6'), 14..=16))
    })
}

//! Rules out the texts in which no detector of `privacy/` can find anything.

use pyo3::prelude::*;

use crate::decoding::{decoded, may_be_base64};

/// `privacy/detectors.py` says which runs of digits can be a phone number or a card number.
#[derive(FromPyObject)]
struct Digits {
    fewest_in_phone: usize,
    fewest_if_named: usize,
    in_card: Vec<usize>,
    first_in_card: String,
}

/// `transforms/privacy/sieve.py` says what each of these means.
#[derive(FromPyObject)]
pub struct Sieve {
    characters: String,
    words: Vec<String>,
    shortest_iban: Option<usize>,
    separators: String,
    digits: Digits,
    shortest_base64: usize,
    pub value_keys: Vec<String>,
    pub longest_path: usize,
}

impl Sieve {
    pub fn keeps(&self, text: &str) -> bool {
        // Most texts are keys or single words, which need no decoding.
        if text.bytes().all(|byte| byte.is_ascii_alphabetic() || byte == b'_') {
            return text.len() >= self.shortest_base64 && self.has_a_suspect_word(text.as_bytes());
        }
        let Some(text) = decoded(text.as_bytes()) else { return true };
        let has_one_of = |characters: &str| characters.bytes().any(|character| text.contains(&character));
        let count = |wanted: fn(&u8) -> bool| text.iter().filter(|byte| wanted(byte)).count();
        let colons = count(|&byte| byte == b':');
        has_one_of(&self.characters)
            || colons >= 6
            || (colons >= 2 && text.windows(2).any(|pair| pair == b"::"))
            || (!is_uuid(&text)
                && (self.has_a_suspect_word(&text)
                    || self.shortest_iban.is_some_and(|shortest| may_hold_an_iban(&text, shortest))
                    || (count(u8::is_ascii_digit) >= 4
                        && has_a_suspect_number(&text, &self.digits, has_one_of(&self.separators)))))
    }

    fn has_a_suspect_word(&self, text: &[u8]) -> bool {
        let holds = |word: &String| {
            text.windows(word.len()).any(|part| part[0] == word.as_bytes()[0] && part == word.as_bytes())
        };
        text.len() >= self.shortest_base64
            && (may_be_base64(text, self.shortest_base64) || self.words.iter().any(holds))
    }
}

/// An IBAN starts a word with two letters and two digits.
fn may_hold_an_iban(text: &[u8], shortest: usize) -> bool {
    (0..(text.len() + 1).saturating_sub(shortest)).any(|at| {
        text[at + 2..at + 4].iter().all(u8::is_ascii_digit)
            && text[at..at + 2].iter().all(u8::is_ascii_alphabetic)
            && (at == 0 || !text[at - 1].is_ascii_alphanumeric())
    })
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

fn has_a_suspect_number(text: &[u8], digits: &Digits, may_have_names: bool) -> bool {
    let mut start = 0usize;
    text.split(|&byte| !is_of_a_number(byte)).any(|run| {
        let follows_a_letter = start.checked_sub(1).is_some_and(|before| text[before].is_ascii_alphabetic());
        start += run.len() + 1;
        let count = run.iter().filter(|byte| byte.is_ascii_digit()).count();
        if may_have_names && count >= digits.fewest_if_named {
            return true;
        }
        if count < run.len() {
            let inner_dots = run.windows(3).filter(|three| matches!(three, [b'0'..=b'9', b'.', b'0'..=b'9'])).count();
            return count >= digits.fewest_in_phone || inner_dots >= 3;
        }
        let is_phone = run.starts_with(b"0") && count >= digits.fewest_in_phone;
        let is_card = digits.in_card.contains(&count) && digits.first_in_card.as_bytes().contains(&run[0]);
        !follows_a_letter && (is_phone || is_card)
    })
}

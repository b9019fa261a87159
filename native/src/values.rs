//! A typed column's text as JSON. A number is only copied, so one that Python would write otherwise is declined.

use crate::event::Kind;
use crate::json::write_string;

/// So many digits survive the way through a 64-bit float.
const EXACT_DIGITS: usize = 15;

pub fn write_value(kind: Kind, text: &str, out: &mut Vec<u8>) -> Option<()> {
    let json = match kind {
        Kind::Integer => is_plain_integer(text).then_some(text)?,
        Kind::Float => float(text)?,
        Kind::Boolean => match text {
            "1" | "true" => "true",
            "0" | "false" => "false",
            _ => return None,
        },
        Kind::Timestamp => return write_timestamp(text, out),
        _ => {
            write_string(text, out);
            return Some(());
        }
    };
    out.extend_from_slice(json.as_bytes());
    Some(())
}

fn are_digits(text: &str) -> bool {
    !text.is_empty() && text.bytes().all(|byte| byte.is_ascii_digit())
}

pub fn is_plain_integer(text: &str) -> bool {
    let digits = text.strip_prefix('-').unwrap_or(text);
    are_digits(digits) && digits.len() <= 18 && (!digits.starts_with('0') || text == "0")
}

fn float(text: &str) -> Option<&str> {
    let (whole, fraction) = text.split_once('.').unwrap_or((text, "0"));
    let significant = fraction.trim_end_matches('0');
    if !are_digits(fraction) || text.len() > 2 * EXACT_DIGITS || whole.len() + significant.len() > EXACT_DIGITS {
        return None;
    }
    if significant.is_empty() {
        return is_plain_integer(whole).then_some(whole);
    }
    let gets_an_exponent = matches!(whole, "0" | "-0") && significant.starts_with("0000");
    ((is_plain_integer(whole) || whole == "-0") && !gets_an_exponent).then(|| &text[..=whole.len() + significant.len()])
}

fn write_timestamp(text: &str, out: &mut Vec<u8>) -> Option<()> {
    let (second, fraction) = text.split_at_checked(19)?;
    let bytes = second.as_bytes();
    let fits = |(byte, form): (&u8, &u8)| if *form == b'0' { byte.is_ascii_digit() } else { byte == form };
    if !bytes.iter().zip(b"0000-00-00 00:00:00").all(fits) {
        return None;
    }
    let pair = |at: usize| u32::from(bytes[at] - b'0') * 10 + u32::from(bytes[at + 1] - b'0');
    let year = pair(0) * 100 + pair(2);
    let days = match pair(5) {
        2 => 28 + u32::from(year % 4 == 0 && (year % 100 != 0 || year % 400 == 0)),
        4 | 6 | 9 | 11 => 30,
        1..=12 => 31,
        _ => return None,
    };
    let is_possible = year > 0 && (1..=days).contains(&pair(8)) && pair(11) < 24 && pair(14) < 60 && pair(17) < 60;
    if !(is_possible && fraction.len() <= 10 && (fraction.is_empty() || are_digits(fraction.strip_prefix('.')?))) {
        return None;
    }
    for piece in ["\"", &second[..10], "T", &second[11..], fraction.trim_end_matches('0').trim_end_matches('.'), "Z\""]
    {
        out.extend_from_slice(piece.as_bytes());
    }
    Some(())
}

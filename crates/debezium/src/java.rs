//! What Java's libraries do that shows in Debezium's bytes.
//!
//! Invariant: each function gives exactly what its Java original does.

use std::{fmt::UpperExp, io::Write};

/// A string as Jackson writes it.
pub(crate) fn write_string(text: &str, out: &mut Vec<u8>) {
    let is_special = |byte: u8| !(0x20..0xf0).contains(&byte) | (byte == b'"') | (byte == b'\\');
    out.push(b'"');
    // Without an early end, the search is done many bytes at a time.
    if !text.bytes().fold(false, |found, byte| found | is_special(byte)) {
        out.extend_from_slice(text.as_bytes());
    } else {
        for letter in text.chars() {
            match letter {
                '"' | '\\' => out.extend([b'\\', letter as u8]),
                '\n' => out.extend(b"\\n"),
                '\r' => out.extend(b"\\r"),
                '\t' => out.extend(b"\\t"),
                '\u{8}' => out.extend(b"\\b"),
                '\u{c}' => out.extend(b"\\f"),
                ' '..='\u{ffff}' => out.extend(letter.encode_utf8(&mut [0; 4]).bytes()),
                _ => letter
                    .encode_utf16(&mut [0; 2])
                    .iter()
                    .for_each(|unit| put(out, format_args!("\\u{unit:04X}"))),
            }
        }
    }
    out.push(b'"');
}

/// Formats into a vector, which cannot fail.
pub(crate) fn put(out: &mut Vec<u8>, text: std::fmt::Arguments) {
    out.write_fmt(text).ok();
}

/// A finite number as `Double.toString` writes it.
pub(crate) fn write_float<F>(value: F, out: &mut Vec<u8>)
where
    F: Into<f64> + Copy + UpperExp + serde::Serialize,
{
    let (size, start) = (value.into().abs(), out.len());
    if size == 0.0 || (1e-3..1e7).contains(&size) {
        serde_json::to_writer(out, &value).ok();
        return;
    }
    put(out, format_args!("{value:E}"));
    if let Some(at) = out[start..]
        .iter()
        .position(|byte| b".E".contains(byte))
        .filter(|at| out[start + at] == b'E')
    {
        out.splice(start + at..start + at, *b".0");
    }
}

/// Into the order in which a `HashMap` that was filled with them gives them back.
pub(crate) fn sort_as_hash_map<K: AsRef<str>, V>(entries: &mut [(K, V)]) {
    let buckets = (entries.len() * 4).div_ceil(3).next_power_of_two().max(16);
    entries.sort_by_key(|(key, _)| {
        let hash = key
            .as_ref()
            .encode_utf16()
            .fold(0_u32, |hash, unit| hash.wrapping_mul(31).wrapping_add(unit.into()));
        (hash ^ hash >> 16) as usize % buckets
    });
}

/// The text of a UUID of this version, made of these bits.
pub(crate) fn uuid(bits: u128, version: u128) -> String {
    let text = format!("{:032x}", bits & !(0xf << 76 | 3 << 62) | version << 76 | 2 << 62);
    [0..8, 8..12, 12..16, 16..20, 20..32].map(|range| &text[range]).join("-")
}

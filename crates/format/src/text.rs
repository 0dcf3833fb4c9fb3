//! The text form of a value, shared by keys, JSON and Avro strings.
//!
//! Invariant: equal cells give equal text, whether they came from a snapshot or from the log.
//! Keys are made of it, so any change here moves rows between partitions.

use std::io::Write;

use base64::{Engine, engine::GeneralPurpose, prelude::BASE64_STANDARD};
use rowcast_change::{Cell, ChangeBatch, Date, NotFinite};

use crate::Lettering;

/// In place of a value that the source did not send, where a null or a gap would pass for NULL.
pub(crate) const UNCHANGED: &[u8] = b"__rowcast_unchanged__";

/// `00` to `99`.
static PAIRS: [[u8; 2]; 100] = {
    let (mut pairs, mut value) = ([[0; 2]; 100], 0);
    while value < 100 {
        pairs[value as usize] = [b'0' + value / 10, b'0' + value % 10];
        value += 1;
    }
    pairs
};

/// Appends a cell's text as a key has it. A cell without a value adds nothing.
pub fn write_text(cell: Cell, batch: &ChangeBatch, out: &mut Vec<u8>) {
    write(cell, batch, Lettering::default(), out);
}

pub(crate) fn write(cell: Cell, batch: &ChangeBatch, lettering: Lettering, out: &mut Vec<u8>) {
    match cell {
        Cell::Absent | Cell::Unchanged | Cell::Null | Cell::Group => {}
        Cell::Boolean(value) => out.extend_from_slice(if value { b"true" } else { b"false" }),
        Cell::Integer(value) => out.extend_from_slice(itoa::Buffer::new().format(value).as_bytes()),
        Cell::Float32(value) if value.is_finite() => {
            in_memory(serde_json::to_writer(out, &value));
        }
        Cell::Float64(value) if value.is_finite() => {
            in_memory(serde_json::to_writer(out, &value));
        }
        Cell::Float32(value) => write_text(not_finite(value.into()), batch, out),
        Cell::Float64(value) => write_text(not_finite(value), batch, out),
        Cell::Decimal(span) | Cell::Text(span) => {
            out.extend_from_slice(lettering.text(batch.text(span)).as_bytes())
        }
        Cell::Bytes(span) => write_base64(&BASE64_STANDARD, batch.bytes(span), out),
        Cell::Date(date) => write_date(date, lettering, out),
        Cell::Time(microseconds) => {
            write_time(microseconds, microseconds % 1_000_000 != 0, lettering, out)
        }
        Cell::Timestamp(date, microseconds) => write_timestamp(date, microseconds, lettering, out),
        Cell::Instant(date, microseconds) => {
            write_timestamp(date, microseconds, lettering, out);
            if !lettering.has_bare_digits {
                out.extend_from_slice(b"+00:00");
            }
        }
        Cell::NotFinite(value) => out.extend_from_slice(match value {
            NotFinite::NaN => b"NaN",
            NotFinite::Infinity => b"Infinity",
            NotFinite::NegativeInfinity => b"-Infinity",
        }),
        Cell::Array(_) | Cell::Record(_) => crate::json::write_value(cell, batch, lettering, out),
    }
}

/// Ends a write into a vector, which cannot fail.
pub(crate) fn in_memory<T, E>(result: Result<T, E>) {
    debug_assert!(result.is_ok());
}

pub(crate) fn not_finite(value: f64) -> Cell {
    Cell::NotFinite(match value {
        f64::INFINITY => NotFinite::Infinity,
        f64::NEG_INFINITY => NotFinite::NegativeInfinity,
        _ => NotFinite::NaN,
    })
}

/// Db2's form is `2025-03-04-09.15.30.123456`.
pub(crate) fn write_timestamp(
    date: Date,
    microseconds: u64,
    lettering: Lettering,
    out: &mut Vec<u8>,
) {
    write_date(date, lettering, out);
    if !lettering.has_bare_digits {
        out.push(if lettering.iso8601_precision.is_some() { b'T' } else { b'-' });
    }
    write_time(microseconds, true, lettering, out);
}

#[inline(always)]
fn write_date(date: Date, lettering: Lettering, out: &mut Vec<u8>) {
    let ([m1, m2], [d1, d2]) = (digits(date.month.into()), digits(date.day.into()));
    let [y1, y2, y3, y4] = digits(date.year as u32);
    match (date.year, lettering.has_bare_digits) {
        (0..=9999, false) => out.extend_from_slice(&[y1, y2, y3, y4, b'-', m1, m2, b'-', d1, d2]),
        (0..=9999, true) => out.extend_from_slice(&[y1, y2, y3, y4, m1, m2, d1, d2]),
        _ => write_far_date(date, if lettering.has_bare_digits { "" } else { "-" }, out),
    }
}

#[cold]
fn write_far_date(Date { year, month, day }: Date, mark: &str, out: &mut Vec<u8>) {
    in_memory(write!(out, "{year:05}{mark}{month:02}{mark}{day:02}"));
}

#[inline(always)]
fn write_time(microseconds: u64, with_fraction: bool, lettering: Lettering, out: &mut Vec<u8>) {
    let seconds = (microseconds / 1_000_000) as u32;
    let [[h1, h2], [m1, m2], [s1, s2]] =
        [seconds / 3600, seconds / 60 % 60, seconds % 60].map(digits);
    let (mark, places) = lettering.iso8601_precision.map_or((b'.', 6), |places| (b':', places));
    match lettering.has_bare_digits {
        true => out.extend_from_slice(&[h1, h2, m1, m2, s1, s2]),
        false => out.extend_from_slice(&[h1, h2, mark, m1, m2, mark, s1, s2]),
    }
    if with_fraction && places > 0 {
        if !lettering.has_bare_digits {
            out.push(b'.');
        }
        let end = out.len() + usize::from(places);
        out.extend_from_slice(&digits::<6>((microseconds % 1_000_000) as u32));
        out.resize(end, b'0');
    }
}

/// The width is even.
#[inline(always)]
fn digits<const WIDTH: usize>(mut value: u32) -> [u8; WIDTH] {
    let mut digits = [0; WIDTH];
    for pair in digits.as_chunks_mut().0.iter_mut().rev() {
        *pair = PAIRS[(value % 100) as usize];
        value /= 100;
    }
    digits
}

/// Appends bytes in the base64 of an engine that pads.
pub fn write_base64(engine: &GeneralPurpose, bytes: &[u8], out: &mut Vec<u8>) {
    let start = out.len();
    out.resize(start + bytes.len().div_ceil(3) * 4, 0);
    in_memory(engine.encode_slice(bytes, &mut out[start..]));
}

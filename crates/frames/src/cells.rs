//! A row's cells: each a tag, and then its value.
//!
//! Invariant: a cell that is read is one that our own sources could have made. Formats copy a
//! decimal's text and a date's digits without looking at them.

use bytes::{Buf, BufMut};
use rowcast_change::{Cell, ChangeBatch, DAY, Date, NotFinite, Span, is_decimal};

/// Each of a copybook's arrays of groups takes two.
const DEEPEST: usize = 40;
const NOT_FINITE: [NotFinite; 3] =
    [NotFinite::NaN, NotFinite::Infinity, NotFinite::NegativeInfinity];

/// Appends a row.
pub fn write_cells(cells: &[Cell], batch: &ChangeBatch, out: &mut Vec<u8>) {
    out.put_u32(cells.len() as u32);
    for &cell in cells {
        let mut put = |tag: u8, bytes: &[u8]| {
            out.push(tag);
            out.extend_from_slice(bytes);
        };
        match cell {
            Cell::Absent => put(b'-', &[]),
            Cell::Unchanged => put(b'=', &[]),
            Cell::Null => put(b'n', &[]),
            Cell::Boolean(value) => put(b'b', &[value.into()]),
            Cell::Integer(value) => put(b'i', &value.to_be_bytes()),
            Cell::Float32(value) => put(b'f', &value.to_be_bytes()),
            Cell::Float64(value) => put(b'g', &value.to_be_bytes()),
            Cell::Time(time) => put(b't', &time.to_be_bytes()),
            Cell::NotFinite(value) => put(b'!', &[value as u8]),
            Cell::Decimal(span) => write_sized(b'p', batch.text(span).as_bytes(), out),
            Cell::Text(span) => write_sized(b's', batch.text(span).as_bytes(), out),
            Cell::Bytes(span) => write_sized(b'x', batch.bytes(span), out),
            Cell::Date(date) => write_date(b'd', date, out),
            Cell::Timestamp(date, time) | Cell::Instant(date, time) => {
                write_date(if matches!(cell, Cell::Instant(..)) { b'z' } else { b'm' }, date, out);
                out.put_u64(time);
            }
            Cell::Group => put(b'+', &[]),
            Cell::Array(span) | Cell::Record(span) => {
                out.push(if matches!(cell, Cell::Array(_)) { b'a' } else { b'r' });
                write_cells(batch.cells(span), batch, out);
            }
        }
    }
}

fn write_sized(tag: u8, bytes: &[u8], out: &mut Vec<u8>) {
    out.push(tag);
    out.extend_from_slice(&(bytes.len() as u32).to_be_bytes());
    out.extend_from_slice(bytes);
}

fn write_date(tag: u8, date: Date, out: &mut Vec<u8>) {
    let [a, b, c, d] = date.year.to_be_bytes();
    out.extend_from_slice(&[tag, a, b, c, d, date.month, date.day]);
}

/// Takes a row. `stack` is room to put it together, and is left as it was found unless this fails.
pub fn read_cells(
    body: &mut &[u8],
    stack: &mut Vec<Cell>,
    batch: &mut ChangeBatch,
) -> Option<Span> {
    read_nested(body, 0, stack, batch)
}

fn read_nested(
    body: &mut &[u8],
    depth: usize,
    stack: &mut Vec<Cell>,
    batch: &mut ChangeBatch,
) -> Option<Span> {
    let start = stack.len();
    for _ in 0..body.try_get_u32().ok()? {
        let cell = match *body.split_off_first()? {
            b's' => Cell::Text(batch.add_text(rowcast_ascii::text(read_sized(body)?)?)),
            b'i' => Cell::Integer(body.try_get_i64().ok()?),
            b'n' => Cell::Null,
            b'-' if depth == 0 => Cell::Absent,
            b'=' if depth == 0 => Cell::Unchanged,
            b'b' => Cell::Boolean(*body.split_off_first()? != 0),
            b'f' => Cell::Float32(body.try_get_f32().ok()?),
            b'g' => Cell::Float64(body.try_get_f64().ok()?),
            b'p' => Cell::Decimal(batch.add_text(decimal(read_sized(body)?)?)),
            b'x' => Cell::Bytes(batch.add_bytes(read_sized(body)?.iter().copied())),
            b'd' => Cell::Date(read_date(body)?),
            b't' => Cell::Time(read_time(body)?),
            b'm' => Cell::Timestamp(read_date(body)?, read_time(body)?),
            b'z' => Cell::Instant(read_date(body)?, read_time(body)?),
            b'!' => Cell::NotFinite(*NOT_FINITE.get(usize::from(*body.split_off_first()?))?),
            b'a' if depth < DEEPEST => Cell::Array(read_nested(body, depth + 1, stack, batch)?),
            b'r' if (1..DEEPEST).contains(&depth) => {
                Cell::Record(read_nested(body, depth + 1, stack, batch)?)
            }
            b'+' => Cell::Group,
            _ => return None,
        };
        stack.push(cell);
    }
    let span = batch.add_cells(&stack[start..]);
    stack.truncate(start);
    Some(span)
}

fn read_sized<'a>(body: &mut &'a [u8]) -> Option<&'a [u8]> {
    let length = body.try_get_u32().ok()?;
    body.split_off(..length as usize)
}

fn decimal(bytes: &[u8]) -> Option<&str> {
    rowcast_ascii::text(bytes).filter(|text| is_decimal(text))
}

fn read_date(body: &mut &[u8]) -> Option<Date> {
    let (year, month, day) =
        (body.try_get_i32().ok()?, *body.split_off_first()?, *body.split_off_first()?);
    // MySQL has dates with zeros.
    (month <= 12 && day <= 31).then_some(Date { year, month, day })
}

fn read_time(body: &mut &[u8]) -> Option<u64> {
    body.try_get_u64().ok().filter(|&time| time <= DAY as u64)
}

//! Reads a line of `COPY`'s text format.
//!
//! Invariant: once unescaped, a field is the very text that the log would carry, and the same
//! parser reads both.

use rowcast_change::{Cell, ChangeBatch, Span, Table};
use rowcast_fault::Result;

use super::tuple::RowBuffers;
use crate::postgres::client::malformed;

impl RowBuffers {
    pub fn copied(&mut self, line: &str, table: &Table, batch: &mut ChangeBatch) -> Result<Span> {
        let has_escapes = memchr::memchr(b'\\', line.as_bytes()).is_some();
        let mut ends = memchr::memchr_iter(b'\t', line.as_bytes()).chain([line.len()]);
        let mut start = 0;
        self.cells.clear();
        for index in 0..table.columns.len() {
            let end = ends.next().ok_or_else(|| malformed("copied row"))?;
            let cell = match &line[start..end] {
                "\\N" => Cell::Null,
                field if has_escapes && field.contains('\\') => {
                    unescape(field, &mut self.unescaped);
                    self.values.column(&self.unescaped, table, index, batch)?
                }
                field => self.values.column(field, table, index, batch)?,
            };
            self.cells.push(cell);
            start = end + 1;
        }
        if start < line.len() {
            return Err(malformed("copied row"));
        }
        Ok(batch.add_cells(&self.cells))
    }
}

/// `COPY TO` writes only these escapes, though `COPY FROM` takes more.
pub(crate) fn unescape(mut field: &str, out: &mut String) {
    out.clear();
    while let Some((plain, rest)) = field.split_once('\\') {
        let mut rest = rest.chars();
        out.push_str(plain);
        out.extend(rest.next().map(|escaped| match escaped {
            'b' => '\u{8}',
            'f' => '\u{c}',
            'n' => '\n',
            'r' => '\r',
            't' => '\t',
            'v' => '\u{b}',
            other => other,
        }));
        field = rest.as_str();
    }
    out.push_str(field);
}

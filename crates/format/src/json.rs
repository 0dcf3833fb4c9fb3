//! Writes a message as one JSON object.
//!
//! Invariant: `null` appears only for a NULL. What the source did not send is left out.

use rowcast_change::{Cell, ChangeBatch, Table};

use crate::{
    envelope::{Content, Envelope, Message},
    text,
};

/// One table's JSON, with every name escaped beforehand.
#[derive(Debug)]
pub(crate) struct JsonWriter {
    fields: Vec<(Vec<u8>, Content)>,
    table_name: Vec<u8>,
    /// Each is `"name":`.
    columns: Vec<Vec<u8>>,
}

impl JsonWriter {
    pub fn new(envelope: Envelope, table: &Table) -> Self {
        let label = |name: &str| [quoted(name), vec![b':']].concat();
        Self {
            fields: envelope
                .fields()
                .iter()
                .map(|&(name, content)| (label(name), content))
                .collect(),
            table_name: quoted(&table.name.to_string()),
            columns: table.columns.iter().map(|column| label(&column.name)).collect(),
        }
    }

    pub fn write(&self, message: &Message, out: &mut Vec<u8>) {
        out.push(b'{');
        for (label, content) in &self.fields {
            match *content {
                Content::TableName => {
                    out.extend_from_slice(label);
                    out.extend_from_slice(&self.table_name);
                }
                Content::Header(header) => {
                    out.extend_from_slice(label);
                    out.push(b'"');
                    out.extend_from_slice(message.header(header));
                    out.push(b'"');
                }
                Content::Image(image) => {
                    let Some(row) = message.image(image) else { continue };
                    out.extend_from_slice(label);
                    self.write_row(row, message.batch, out);
                }
                Content::UnchangedColumns if message.unchanged().next().is_none() => continue,
                Content::UnchangedColumns => {
                    out.extend_from_slice(label);
                    out.push(b'[');
                    for index in message.unchanged() {
                        let label = &self.columns[index];
                        out.extend_from_slice(&label[..label.len() - 1]);
                        out.push(b',');
                    }
                    close(b']', out);
                }
            }
            out.push(b',');
        }
        close(b'}', out);
    }

    fn write_row(&self, row: &[Cell], batch: &ChangeBatch, out: &mut Vec<u8>) {
        out.push(b'{');
        for (label, &cell) in self.columns.iter().zip(row) {
            if !matches!(cell, Cell::Absent | Cell::Unchanged) {
                out.extend_from_slice(label);
                write_value(cell, batch, out);
                out.push(b',');
            }
        }
        close(b'}', out);
    }
}

pub(crate) fn write_value(cell: Cell, batch: &ChangeBatch, out: &mut Vec<u8>) {
    match cell {
        Cell::Absent | Cell::Unchanged | Cell::Null => out.extend_from_slice(b"null"),
        Cell::Text(span) => text::in_memory(serde_json::to_writer(out, batch.text(span))),
        Cell::Boolean(_) | Cell::Integer(_) | Cell::Decimal(_) => text::write(cell, batch, out),
        Cell::Float32(value) if value.is_finite() => text::write(cell, batch, out),
        Cell::Float64(value) if value.is_finite() => text::write(cell, batch, out),
        Cell::Array(span) => {
            out.push(b'[');
            for &element in batch.cells(span) {
                write_value(element, batch, out);
                out.push(b',');
            }
            close(b']', out);
        }
        _ => {
            out.push(b'"');
            text::write(cell, batch, out);
            out.push(b'"');
        }
    }
}

/// Every member is followed by a comma, so the last one's becomes the bracket.
fn close(bracket: u8, out: &mut Vec<u8>) {
    match out.last_mut() {
        Some(last @ b',') => *last = bracket,
        _ => out.push(bracket),
    }
}

fn quoted(name: &str) -> Vec<u8> {
    serde_json::Value::from(name).to_string().into_bytes()
}

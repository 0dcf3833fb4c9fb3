//! Writes a message as one JSON object.
//!
//! Invariant: `null` appears only for a NULL. What the source did not send is left out.

use rowcast_change::{Cell, ChangeBatch};

use crate::{
    Lettering, Shape,
    envelope::{Content, Message},
    text,
};

/// One table's JSON, with every name escaped beforehand.
#[derive(Debug)]
pub(crate) struct JsonWriter {
    /// Each starts `"name":`. One with no content is a whole member.
    fields: Vec<(Vec<u8>, Option<Content>)>,
    columns: Vec<Vec<u8>>,
}

impl JsonWriter {
    pub fn new(shape: &Shape) -> Self {
        let label = |name: &String| [quoted(name), vec![b':']].concat();
        let fields = shape.fields.iter().map(|(name, content)| match *content {
            Content::Header(header) if let Some(text) = shape.constant(header) => {
                ([label(name), quoted(text)].concat(), None)
            }
            content => (label(name), Some(content)),
        });
        Self { fields: fields.collect(), columns: shape.column_names.iter().map(label).collect() }
    }

    pub fn write(&self, message: &Message, out: &mut Vec<u8>) {
        out.push(b'{');
        for (label, content) in &self.fields {
            match *content {
                None => out.extend_from_slice(label),
                Some(Content::Header(header)) => {
                    out.extend_from_slice(label);
                    out.push(b'"');
                    out.extend_from_slice(message.header(header, &mut itoa::Buffer::new()));
                    out.push(b'"');
                }
                Some(Content::Column(index)) => {
                    message
                        .row()
                        .get(index)
                        .inspect(|&&cell| write_member(label, cell, message, out));
                    continue;
                }
                Some(Content::Image(image)) => {
                    let Some(row) = message.image(image) else { continue };
                    out.extend_from_slice(label);
                    out.push(b'{');
                    for (label, &cell) in self.columns.iter().zip(row) {
                        write_member(label, cell, message, out);
                    }
                    close(b'}', out);
                }
                Some(Content::UnchangedColumns) if message.unchanged().next().is_none() => continue,
                Some(Content::UnchangedColumns) => {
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
}

fn write_member(label: &[u8], cell: Cell, message: &Message, out: &mut Vec<u8>) {
    if !matches!(cell, Cell::Absent | Cell::Unchanged) {
        out.extend_from_slice(label);
        write_value(cell, message.batch, message.shape.style.lettering, out);
        out.push(b',');
    }
}

pub(crate) fn write_value(
    cell: Cell,
    batch: &ChangeBatch,
    lettering: Lettering,
    out: &mut Vec<u8>,
) {
    match cell {
        Cell::Absent | Cell::Unchanged | Cell::Null => out.extend_from_slice(b"null"),
        Cell::Text(span) => {
            text::in_memory(serde_json::to_writer(out, lettering.text(batch.text(span))))
        }
        Cell::Boolean(_) | Cell::Integer(_) | Cell::Decimal(_) => {
            text::write_text(cell, batch, out)
        }
        Cell::Float32(value) if value.is_finite() => text::write_text(cell, batch, out),
        Cell::Float64(value) if value.is_finite() => text::write_text(cell, batch, out),
        Cell::Array(span) => {
            out.push(b'[');
            for &element in batch.cells(span) {
                write_value(element, batch, lettering, out);
                out.push(b',');
            }
            close(b']', out);
        }
        _ => {
            out.push(b'"');
            text::write(cell, batch, lettering, out);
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

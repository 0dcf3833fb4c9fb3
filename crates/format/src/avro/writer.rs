//! Writes Avro straight from cells; building `apache_avro::Value`s costs many times more.
//!
//! Invariant: the bytes are those that apache-avro writes for the same message and schema. A
//! property test holds it to that.

use rowcast_change::{Cell, ChangeBatch, ColumnType, Table};
use rowcast_fault::{Fault, Result};

use super::schema::field_names;
use crate::{
    envelope::{Content, Envelope, Message},
    text,
};

/// Avro cannot leave a field out, and a null would pass for a NULL.
const UNCHANGED: &[u8] = b"__rowcast_unchanged__";
/// The two branches of `["null", type]`, already zigzag encoded.
const NULL: u8 = 0;
const PRESENT: u8 = 2;
const END_OF_ARRAY: u8 = 0;

#[derive(Debug)]
pub(crate) struct AvroWriter {
    envelope: Envelope,
    schema_id: i32,
    table_name: String,
    field_names: Vec<String>,
}

impl AvroWriter {
    pub fn new(envelope: Envelope, table: &Table, schema_id: i32) -> Self {
        let table_name = table.name.to_string();
        Self { envelope, schema_id, table_name, field_names: field_names(table) }
    }

    pub fn write(&self, message: &Message, out: &mut Vec<u8>) -> Result<()> {
        out.push(0);
        out.extend_from_slice(&self.schema_id.to_be_bytes());
        for &(_, content) in self.envelope.fields() {
            match content {
                Content::TableName => write_bytes(self.table_name.as_bytes(), out),
                Content::Header(header) => write_bytes(message.header(header), out),
                Content::Image(image) => match message.image(image) {
                    None => out.push(NULL),
                    Some(row) => {
                        out.push(PRESENT);
                        for (column, &cell) in message.table.columns.iter().zip(row) {
                            write_cell(cell, &column.column_type, message.batch, out)
                                .map_err(|fault| fault.at(format!("column {}", column.name)))?;
                        }
                    }
                },
                Content::UnchangedColumns => match message.unchanged().count() {
                    0 => out.push(NULL),
                    count => {
                        out.push(PRESENT);
                        write_long(count as i64, out);
                        for index in message.unchanged() {
                            write_bytes(self.field_names[index].as_bytes(), out);
                        }
                        out.push(END_OF_ARRAY);
                    }
                },
            }
        }
        Ok(())
    }
}

fn write_cell(
    cell: Cell,
    column_type: &ColumnType,
    batch: &ChangeBatch,
    out: &mut Vec<u8>,
) -> Result<()> {
    use ColumnType as Type;
    if matches!(cell, Cell::Null | Cell::Absent) {
        out.push(NULL);
        return Ok(());
    }
    out.push(PRESENT);
    match (cell, column_type) {
        (Cell::Integer(value), Type::Integer32 | Type::Integer64) => write_long(value, out),
        (Cell::Text(span), Type::Text) | (Cell::Decimal(span), Type::Decimal) => {
            write_bytes(batch.text(span).as_bytes(), out);
        }
        (Cell::Boolean(value), Type::Boolean) => out.push(value.into()),
        (Cell::Float32(value), Type::Float32) => out.extend_from_slice(&value.to_le_bytes()),
        (Cell::Float64(value), Type::Float64) => out.extend_from_slice(&value.to_le_bytes()),
        (Cell::Bytes(span), Type::Bytes) => write_bytes(batch.bytes(span), out),
        (Cell::Date(_), Type::Date)
        | (Cell::Time(_), Type::Time)
        | (Cell::Timestamp(..), Type::Timestamp)
        | (Cell::Instant(..), Type::Instant)
        | (Cell::NotFinite(_), Type::Decimal | Type::Date | Type::Timestamp | Type::Instant) => {
            // These are under 64 bytes, so their length takes one byte.
            let start = out.len();
            out.push(0);
            text::write(cell, batch, out);
            out[start] = ((out.len() - start - 1) * 2) as u8;
        }
        (Cell::Array(span), Type::Array(element_type)) => {
            let elements = batch.cells(span);
            if !elements.is_empty() {
                write_long(elements.len() as i64, out);
            }
            for &element in elements {
                write_cell(element, element_type, batch, out)?;
            }
            out.push(END_OF_ARRAY);
        }
        (Cell::Unchanged, Type::Text | Type::Decimal | Type::Bytes) => write_bytes(UNCHANGED, out),
        (Cell::Unchanged, Type::Array(element_type)) => {
            if matches!(**element_type, Type::Text | Type::Bytes) {
                write_long(1, out);
                write_cell(cell, element_type, batch, out)?;
            }
            out.push(END_OF_ARRAY);
        }
        (Cell::Array(_), _) => {
            return Err(Fault::fatal(
                "an array of several dimensions does not fit the column's Avro type; \
                 pass --arrays-as-text, or use --format json",
            ));
        }
        _ => {
            return Err(Fault::fatal(format!(
                "the source sent a value that is no {column_type:?}"
            )));
        }
    }
    Ok(())
}

fn write_bytes(bytes: &[u8], out: &mut Vec<u8>) {
    write_long(bytes.len() as i64, out);
    out.extend_from_slice(bytes);
}

fn write_long(value: i64, out: &mut Vec<u8>) {
    let mut rest = ((value << 1) ^ (value >> 63)) as u64;
    while rest >= 0x80 {
        out.push(rest as u8 | 0x80);
        rest >>= 7;
    }
    out.push(rest as u8);
}

//! The Avro schema of a table's messages.
//!
//! Invariant: every column is `["null", type]` with a null default. A before image may lack any
//! column, and it lets old and new readers both survive an added or dropped one.

use std::collections::HashMap;

use rowcast_change::{ColumnType, Table};
use serde_json::{Value, json};

use crate::envelope::{Content, Envelope};

/// A schema to register.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct AvroSchema {
    /// The full name of its top record.
    pub name: String,
    /// As JSON.
    pub text: String,
}

impl AvroSchema {
    /// The schema of one table's messages.
    pub fn new(envelope: Envelope, table: &Table) -> Self {
        let namespace = format!("{}.{}", legal(&table.name.schema), legal(&table.name.table));
        let mut row = json!({"type": "record", "name": "Row", "fields": columns(table)});
        let fields = envelope.fields().iter().map(|&(name, content)| match content {
            Content::TableName | Content::Header(_) => json!({"name": name, "type": "string"}),
            // A record is defined once, and named after that.
            Content::Image(_) => optional(name, std::mem::replace(&mut row, json!("Row"))),
            Content::UnchangedColumns => {
                optional(name, json!({"type": "array", "items": "string"}))
            }
        });
        let fields: Vec<Value> = fields.collect();
        let text =
            json!({"type": "record", "name": "Change", "namespace": namespace, "fields": fields});
        Self { name: format!("{namespace}.Change"), text: text.to_string() }
    }
}

fn columns(table: &Table) -> Vec<Value> {
    let fields = table.columns.iter().zip(field_names(table)).map(|(column, name)| {
        let mut field = optional(&name, avro_type(&column.column_type));
        if name != column.name {
            field["source_name"] = json!(column.name);
        }
        field
    });
    fields.collect()
}

/// Each column's field name.
///
/// `A$1` and `A#1` would both become `A_1`. Such names get a checksum of their own spelling, which
/// unlike a counter does not depend on column order.
pub(super) fn field_names(table: &Table) -> Vec<String> {
    let mut uses = HashMap::<String, usize>::new();
    for column in &table.columns {
        *uses.entry(legal(&column.name)).or_default() += 1;
    }
    let names = table.columns.iter().map(|column| match legal(&column.name) {
        name if name == column.name || uses[&name] == 1 => name,
        name => format!("{name}_{:08x}", crc32fast::hash(column.name.as_bytes())),
    });
    names.collect()
}

fn legal(name: &str) -> String {
    let name = name.replace(|letter: char| !letter.is_ascii_alphanumeric(), "_");
    if name.starts_with(|first: char| !first.is_ascii_digit()) { name } else { format!("_{name}") }
}

fn optional(name: &str, avro_type: Value) -> Value {
    json!({"name": name, "type": ["null", avro_type], "default": null})
}

fn avro_type(column_type: &ColumnType) -> Value {
    json!(match column_type {
        ColumnType::Boolean => "boolean",
        ColumnType::Integer32 => "int",
        ColumnType::Integer64 => "long",
        ColumnType::Float32 => "float",
        ColumnType::Float64 => "double",
        ColumnType::Bytes => "bytes",
        ColumnType::Decimal
        | ColumnType::Text
        | ColumnType::Date
        | ColumnType::Time
        | ColumnType::Timestamp
        | ColumnType::Instant => "string",
        ColumnType::Array(element) => {
            return json!({"type": "array", "items": ["null", avro_type(element)]});
        }
    })
}

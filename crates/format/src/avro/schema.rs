//! The Avro schema of a table's messages.
//!
//! Invariant: every column is `["null", type]` with a null default. A before image may lack any
//! column, and it lets old and new readers both survive an added or dropped one.

use std::collections::HashMap;

use rowcast_change::{Column, ColumnType, Digits};
use serde_json::{Value, json};

use crate::{Envelope, Shape, envelope::Content};

/// A schema of our own.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct AvroSchema {
    /// The full name of its top record.
    pub name: String,
    /// As JSON.
    pub text: String,
}

impl AvroSchema {
    /// The schema of one table's messages.
    pub fn new(shape: &Shape) -> Self {
        let (namespace, [name, row_name]) = record_names(shape);
        let columns = column_fields(shape);
        let mut row = json!({"type": "record", "name": row_name, "fields": columns});
        let fields = shape.fields.iter().map(|(name, content)| match *content {
            Content::Header(_) => json!({"name": name, "type": "string"}),
            // A record is defined once, and named after that.
            Content::Image(_) => optional(name, std::mem::replace(&mut row, json!(row_name))),
            Content::UnchangedColumns => {
                optional(name, json!({"type": "array", "items": "string"}))
            }
            Content::Column(index) => columns[index].clone(),
        });
        let fields: Vec<Value> = fields.collect();
        let text =
            json!({"type": "record", "name": name, "namespace": namespace, "fields": fields});
        Self { name: format!("{namespace}.{name}"), text: text.to_string() }
    }
}

/// The namespace, and the names of the top record and of an image.
fn record_names(shape: &Shape) -> (String, [String; 2]) {
    let name = &shape.table.name;
    let parts = [&name.schema, &name.table].into_iter().filter(|part| !part.is_empty());
    let parts: Vec<_> = parts.map(|part| legal(part)).collect();
    match (shape.envelope, shape.style.namespace.clone()) {
        // Tables may share a key subject, so a key is not named after its table.
        (Envelope::Key, namespace) => {
            (namespace.unwrap_or("rowcast".into()), ["Key", ""].map(String::from))
        }
        (_, Some(namespace)) => {
            let name = shape.titles.alias.as_deref().map_or_else(|| parts.join("_"), legal);
            (namespace, [name.clone(), name + "_Row"])
        }
        (Envelope::Row, None) => (parts.join("."), ["Value", ""].map(String::from)),
        (Envelope::Sqdata, None) => (parts.join("."), ["Change", "Row"].map(String::from)),
    }
}

pub(super) fn column_fields(shape: &Shape) -> Vec<Value> {
    let fields = shape.table.columns.iter().zip(field_names(shape)).map(|(column, name)| {
        let mut field = optional(&name, column_type(column, shape));
        if !name.eq_ignore_ascii_case(&column.name) {
            field["source_name"] = json!(column.name);
        }
        field
    });
    fields.collect()
}

pub(super) fn column_type(column: &Column, shape: &Shape) -> Value {
    match column.digits {
        Some(Digits { precision: precision @ 1..=38, scale }) if shape.style.logical_decimals => {
            json!({"type": "bytes", "logicalType": "decimal", "precision": precision, "scale": scale})
        }
        _ => avro_type(&column.column_type),
    }
}

/// Each column's field name.
///
/// `A$1` and `A#1` would both become `A_1`. Such names get a checksum of their own spelling, which
/// unlike a counter does not depend on column order.
pub(super) fn field_names(shape: &Shape) -> Vec<String> {
    let mut uses = HashMap::<String, usize>::new();
    for name in &shape.column_names {
        *uses.entry(legal(name)).or_default() += 1;
    }
    let names = shape.column_names.iter().map(|own| match legal(own) {
        name if name == *own || uses[&name] == 1 => name,
        name => format!("{name}_{:08x}", crc32fast::hash(own.as_bytes())),
    });
    names.collect()
}

fn legal(name: &str) -> String {
    let name = name.replace(|letter: char| !letter.is_ascii_alphanumeric(), "_");
    if name.starts_with(|first: char| !first.is_ascii_digit()) { name } else { format!("_{name}") }
}

pub(super) fn optional(name: &str, avro_type: Value) -> Value {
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

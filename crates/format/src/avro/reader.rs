//! Reads framed Avro back as JSON for people to look at.
//!
//! Invariant: apache-avro does the reading, so what is shown is what a consumer would find.

use apache_avro::{Schema, reader::datum::GenericDatumReader, types::Value as Avro};
use base64::{Engine, prelude::BASE64_STANDARD};
use rowcast_change::ChangeBatch;
use rowcast_fault::{Fault, Result};
use serde_json::{Value, json};

use super::{AvroSchema, FRAME_LENGTH};
use crate::text;

/// A reader of one schema's messages.
#[derive(Debug)]
pub struct AvroReader {
    schema: Schema,
}

impl AvroReader {
    /// Parses the schema.
    pub fn new(schema: &AvroSchema) -> Result<Self> {
        Ok(Self { schema: Schema::parse_str(&schema.text).map_err(unreadable)? })
    }

    /// The message as plain JSON: unions are not wrapped, and bytes are base64.
    pub fn to_json(&self, framed: &[u8]) -> Result<Value> {
        let mut datum = framed.get(FRAME_LENGTH..).unwrap_or_default();
        let reader = GenericDatumReader::builder(&self.schema).build().map_err(unreadable)?;
        plain(reader.read_value(&mut datum).map_err(unreadable)?)
    }
}

fn plain(value: Avro) -> Result<Value> {
    Ok(match value {
        Avro::Union(_, value) => plain(*value)?,
        Avro::Bytes(bytes) => json!(BASE64_STANDARD.encode(bytes)),
        Avro::Array(elements) => elements.into_iter().map(plain).collect::<Result<_>>()?,
        Avro::Record(fields) => {
            let members = fields.into_iter().map(|(name, value)| Ok((name, plain(value)?)));
            Value::Object(members.collect::<Result<_>>()?)
        }
        // Through its shortest text, or 0.1 would show as 0.10000000149011612.
        Avro::Float(value) => plain(Avro::Double(value.to_string().parse().unwrap_or(f64::NAN)))?,
        Avro::Double(value) if !value.is_finite() => {
            let mut name = Vec::new();
            text::write(text::not_finite(value), &ChangeBatch::default(), &mut name);
            json!(String::from_utf8_lossy(&name))
        }
        other => other.try_into().map_err(unreadable)?,
    })
}

fn unreadable(error: apache_avro::Error) -> Fault {
    Fault::fatal(format!("cannot read Avro back: {error}"))
}

//! A dry run's records, each as a line of JSON.
//!
//! Invariant: they are made by the same encoders as a real run's. Avro is really written, then
//! read back.

use rowcast_fault::Result;
use rowcast_format::{AvroReader, Record};
use serde_json::{Value, json};

pub(super) struct PrintedAs {
    start: String,
    values: Option<AvroReader>,
    keys: Option<AvroReader>,
}

impl PrintedAs {
    pub fn new(topic: &str, [values, keys]: &[Option<String>; 2]) -> Result<Self> {
        let reader = |schema: &Option<String>| schema.as_deref().map(AvroReader::new).transpose();
        Ok(Self {
            start: format!(r#"{{"topic":{},"key":"#, json!(topic)),
            values: reader(values)?,
            keys: reader(keys)?,
        })
    }

    pub fn write(&self, record: Record, has_own_key: bool, out: &mut Vec<u8>) -> Result<()> {
        let key = match (record.key, &self.keys) {
            (Some(key), Some(reader)) if !has_own_key => reader.to_json(key)?,
            (key, _) => json!(key.map(String::from_utf8_lossy)),
        };
        let decoded = record
            .value
            .zip(self.values.as_ref())
            .map(|(value, reader)| reader.to_json(value))
            .transpose()?;
        out.extend(format!(r#"{}{key},"value":"#, self.start).bytes());
        out.extend_from_slice(
            decoded
                .as_ref()
                .map(Value::to_string)
                .as_ref()
                .map(String::as_bytes)
                .or(record.value)
                .unwrap_or(b"null"),
        );
        out.extend_from_slice(b"}\n");
        Ok(())
    }
}

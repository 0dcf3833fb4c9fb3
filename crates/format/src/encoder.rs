//! Turns one table's changes into records.
//!
//! Invariant: a key's last record always tells that row's fate. So a change of key is a delete
//! under the old key and an insert under the new one; otherwise the old row would live on in a
//! compacted topic.

use std::sync::Arc;

use rowcast_change::{Cell, Change, ChangeBatch, Operation, Table};
use rowcast_fault::{Fault, Result};

use crate::{
    avro::AvroWriter,
    envelope::{Clock, Envelope, Message},
    json::JsonWriter,
    text,
};

/// How values are written.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Format {
    /// One JSON object.
    Json,
    /// Avro in Confluent's framing.
    Avro,
}

/// One record, borrowed from a [`Scratch`].
#[derive(Debug, Clone, Copy)]
pub struct Record<'a> {
    /// Each key column's text, followed by a zero byte. `None` if the table has no key.
    ///
    /// For a truncate it is the table's name with no zero byte, which no row's key can equal.
    pub key: Option<&'a [u8]>,
    /// The message.
    pub value: &'a [u8],
    /// Whether it concerns all rows, and so every partition.
    pub whole_table: bool,
}

/// Buffers that all tables' encoders share.
#[derive(Debug, Default)]
pub struct Scratch {
    clock: Clock,
    old_key: Vec<u8>,
    new_key: Vec<u8>,
    value: Vec<u8>,
}

impl Scratch {
    /// Gives back what an unusually large row made it take.
    pub fn shrink(&mut self) {
        self.value.clear();
        self.value.shrink_to(1 << 20);
    }
}

#[derive(Debug)]
enum Writer {
    Json(JsonWriter),
    Avro(AvroWriter),
}

/// The compiled plan for one layout of one table.
#[derive(Debug)]
pub struct TableEncoder {
    table: Arc<Table>,
    writer: Writer,
}

impl TableEncoder {
    /// An encoder of JSON.
    pub fn json(envelope: Envelope, table: Arc<Table>) -> Self {
        Self { writer: Writer::Json(JsonWriter::new(envelope, &table)), table }
    }

    /// An encoder of Avro, given the id of its [`AvroSchema`](crate::AvroSchema).
    pub fn avro(envelope: Envelope, table: Arc<Table>, schema_id: i32) -> Self {
        Self { writer: Writer::Avro(AvroWriter::new(envelope, &table, schema_id)), table }
    }

    /// The layout that it was compiled for.
    pub fn table(&self) -> &Table {
        &self.table
    }

    /// Hands each of a change's records to `emit`. Errors, its own included, name table and key.
    pub fn encode(
        &self,
        change: &Change,
        batch: &ChangeBatch,
        scratch: &mut Scratch,
        mut emit: impl FnMut(Record) -> Result<()>,
    ) -> Result<()> {
        let Scratch { clock, old_key, new_key, value } = scratch;
        clock.set(change.time)?;
        let before = change.before.map(|row| batch.cells(row));
        let after = change.after.map(|row| batch.cells(row));
        let old_key = self.key(before, batch, old_key)?;
        let new_key = self.key(after, batch, new_key)?;

        let mut send = |operation, key: Option<&[u8]>, before, after| {
            let message = Message { table: &self.table, batch, clock, operation, before, after };
            let whole_table = operation == Operation::Truncate;
            self.write(&message, value)
                .and_then(|()| emit(Record { key, value, whole_table }))
                .map_err(|fault| fault.at(self.place(key)))
        };
        match (change.operation, old_key, new_key) {
            (Operation::Truncate, ..) => {
                send(Operation::Truncate, Some(self.table.name.to_string().as_bytes()), None, None)
            }
            (Operation::Update, Some(old), Some(new)) if old != new => {
                send(Operation::Delete, old_key, before, None)?;
                send(Operation::Insert, new_key, None, after)
            }
            (operation, ..) => send(operation, new_key.or(old_key), before, after),
        }
    }

    fn write(&self, message: &Message, out: &mut Vec<u8>) -> Result<()> {
        out.clear();
        match &self.writer {
            Writer::Json(writer) => writer.write(message, out),
            Writer::Avro(writer) => writer.write(message, out)?,
        }
        Ok(())
    }

    fn key<'a>(
        &self,
        row: Option<&[Cell]>,
        batch: &ChangeBatch,
        out: &'a mut Vec<u8>,
    ) -> Result<Option<&'a [u8]>> {
        let Some(row) = row.filter(|_| !self.table.key.is_empty()) else { return Ok(None) };
        out.clear();
        for &index in &self.table.key {
            if matches!(row[index], Cell::Absent | Cell::Unchanged) {
                return Err(Fault::fatal(format!(
                    "table {}: the source did not send key column {}; the replica identity of \
                     the table and of each partition must include it",
                    self.table.name, self.table.columns[index].name
                )));
            }
            text::write(row[index], batch, out);
            out.push(0);
        }
        Ok(Some(out))
    }

    fn place(&self, key: Option<&[u8]>) -> String {
        let Some(key) = key else { return format!("table {}", self.table.name) };
        let key = String::from_utf8_lossy(&key[..key.len().min(200)]);
        format!(
            "table {}, key ({})",
            self.table.name,
            key.trim_end_matches('\0').replace('\0', ", ")
        )
    }
}

//! The bytes that are about to be appended to each file target.
//!
//! Invariant: what is taken is whole records, or whole blocks of a container, so a file can be cut
//! back to the end of any piece. No I/O happens here.

use std::{collections::HashMap, sync::Arc};

use rowcast_change::{Change, ChangeBatch, Event, Position, Table, TableId, TableName};
use rowcast_fault::{Fault, Result};
use rowcast_format::{AvroReader, Container, Envelope, Format, Record};
use rowcast_frames::{PREAMBLE, Recorder, mark_skippable};
use rowcast_plan::Stream;

use crate::disk::Piece;

/// Frames wait until there are so many bytes of them, or a barrier, so that one hint lets a reader skip many.
const HELD_FRAMES: usize = 1 << 20;

struct Open {
    path: String,
    format: Format,
    bytes: Vec<u8>,
    records: usize,
    /// A container's schemas, each with whose it is. `container` is made from them when needed.
    schemas: Vec<((TableId, Envelope), String)>,
    container: Option<Container>,
    frames: Recorder,
    in_transaction: bool,
    /// Whether one is among the bytes.
    has_layout: bool,
}

/// A route's place in a file.
pub(super) struct FileSlot {
    file: usize,
    schema: usize,
    /// For a capture file: the layout, and whether the file has it yet.
    layout: Option<(Table, bool)>,
}

impl FileSlot {
    pub fn takes_frames(&self) -> bool {
        self.layout.is_some()
    }
}

#[derive(Default)]
pub(super) struct FileOutbox {
    files: Vec<Open>,
    by_path: HashMap<String, usize>,
    /// The capture files that are inside a transaction.
    unended: Vec<usize>,
    keeps_frames: bool,
    /// How many more bytes of frames may wait.
    room_for_frames: usize,
}

impl FileOutbox {
    pub fn paths(&self) -> Vec<String> {
        self.by_path.keys().cloned().collect()
    }

    pub fn keeps_frames(&self) -> bool {
        self.keeps_frames
    }

    /// To be called only when every piece but frames has been taken.
    pub fn slot(
        &mut self,
        path: &str,
        format: Format,
        stream: &Stream,
        schema: Option<&str>,
    ) -> Result<FileSlot> {
        let path = std::path::absolute(path)
            .map_err(|error| Fault::settings(format!("{path}: {error}")))?
            .to_string_lossy()
            .into_owned();
        let file = *self.by_path.entry(path.clone()).or_insert(self.files.len());
        if file == self.files.len() {
            let (bytes, schemas, frames) = Default::default();
            self.files.push(Open {
                path,
                format,
                bytes,
                records: 0,
                schemas,
                container: None,
                frames,
                in_transaction: false,
                has_layout: false,
            });
        }
        let (open, owner) = (&mut self.files[file], (stream.table.id, stream.envelope));
        if open.format != format {
            return Err(Fault::settings(format!(
                "{} is the target of two formats; give each its own file",
                open.path
            )));
        }
        let index = open
            .schemas
            .iter()
            .position(|(other, _)| *other == owner)
            .unwrap_or(open.schemas.len());
        match (format, schema) {
            (Format::Plain, _) if index > 0 => {
                return Err(Fault::settings(format!(
                    "{} would hold plain Avro of several schemas, which no reader could tell apart; put a `*` in its name, or write a container",
                    open.path
                )));
            }
            (Format::Container | Format::Plain, Some(schema)) => {
                open.schemas.splice(
                    index..(index + 1).min(open.schemas.len()),
                    [(owner, schema.to_owned())],
                );
                open.container = None;
            }
            _ => {}
        }
        self.keeps_frames |= format == Format::Capture;
        let layout = (format == Format::Capture).then(|| {
            (
                Table {
                    name: TableName::parse(&stream.object_name),
                    ..Table::clone(&stream.table)
                },
                false,
            )
        });
        Ok(FileSlot { file, schema: index, layout })
    }

    pub fn append(&mut self, slot: &FileSlot, record: Record) -> Result<()> {
        let (open, value) = (&mut self.files[slot.file], record.value.unwrap_or_default());
        open.records += 1;
        match open.format {
            Format::Container => {
                let container = match open.container.take() {
                    Some(container) => container,
                    None => container(&open.path, &open.schemas)?,
                };
                open.container.insert(container).add_datum(slot.schema, value, &mut open.bytes);
            }
            Format::Tombstone => {
                for part in [record.key, record.value] {
                    open.bytes.extend(part.map_or(-1, |part| part.len() as i32).to_be_bytes());
                    open.bytes.extend_from_slice(part.unwrap_or_default());
                }
            }
            format => {
                open.bytes.extend_from_slice(value);
                open.bytes.extend((format == Format::Json).then_some(b'\n'));
            }
        }
        Ok(())
    }

    /// Writes a change to a capture file, where its route's number is its table's. Gives its size.
    pub fn record(
        &mut self,
        slot: &mut FileSlot,
        route: usize,
        change: &Change,
        batch: &ChangeBatch,
    ) -> usize {
        let (open, id) = (&mut self.files[slot.file], route as TableId);
        if let Some((table, is_written @ false)) = &mut slot.layout {
            (*is_written, open.has_layout) = (true, true);
            open.frames.write(
                &Event::Layout(Arc::new(Table { id, ..table.clone() })),
                batch,
                &mut open.bytes,
            );
        }
        let size =
            open.frames.write_change(&Change { table: id, ..*change }, batch, &mut open.bytes);
        if !std::mem::replace(&mut open.in_transaction, true) {
            self.unended.push(slot.file);
        }
        self.room_for_frames = self.room_for_frames.saturating_sub(size);
        size
    }

    /// For a start inside a transaction, of which no more changes may come.
    pub fn reopen_transaction(&mut self) {
        for (file, open) in
            self.files.iter_mut().enumerate().filter(|(_, open)| open.format == Format::Capture)
        {
            open.in_transaction = true;
            self.unended.push(file);
        }
    }

    pub fn end_transaction(&mut self, position: Position, batch: &ChangeBatch) {
        for file in self.unended.drain(..) {
            let open = &mut self.files[file];
            open.in_transaction = false;
            open.frames.write(&Event::Boundary(position), batch, &mut open.bytes);
        }
    }

    /// Makes the next pieces hold all that there is.
    pub fn close_all(&mut self) {
        self.room_for_frames = 0;
        self.files.iter_mut().for_each(|open| open.frames.flush(&mut open.bytes));
    }

    pub fn take_pieces(&mut self) -> Vec<Piece> {
        let takes_frames = self.room_for_frames == 0;
        if takes_frames {
            self.room_for_frames = HELD_FRAMES;
        }
        let is_due = |open: &&mut Open| {
            !open.bytes.is_empty() && (takes_frames || open.format != Format::Capture)
        };
        let pieces = self.files.iter_mut().filter(is_due).map(|open| {
            let (mut bytes, records) =
                (std::mem::take(&mut open.bytes), std::mem::take(&mut open.records));
            open.container.as_ref().inspect(|container| container.close_block(records, &mut bytes));
            if open.format == Format::Capture && !std::mem::take(&mut open.has_layout) {
                mark_skippable(&mut bytes);
            }
            let (format, header) = match (open.format, &open.container) {
                (Format::Capture, _) => ("capture", PREAMBLE.to_vec()),
                (_, Some(container)) => ("container", container.header.clone()),
                // Its schema is its whole format, and is not in the file.
                (Format::Plain, _) => {
                    (open.schemas.first().map_or("", |(_, schema)| schema), Vec::new())
                }
                (Format::Tombstone, _) => ("tombstone", Vec::new()),
                (Format::Confluent, _) => ("confluent", Vec::new()),
                _ => ("json", Vec::new()),
            };
            Piece { path: open.path.clone(), format: format.to_owned(), header, bytes }
        });
        pieces.collect()
    }
}

fn container(path: &str, schemas: &[((TableId, Envelope), String)]) -> Result<Container> {
    let schemas: Vec<_> = schemas.iter().map(|(_, schema)| &**schema).collect();
    let clash = |_| {
        Fault::settings(format!(
            "two schemas of container {path} have one record name; give the tables different aliases, or put a `*` in its name"
        ))
    };
    AvroReader::new(&format!("[{}]", schemas.join(","))).map_err(clash)?;
    Ok(Container::new(&schemas))
}

//! Reads a file of frames.
//!
//! Invariant: positions are the file's own, counted here. Those that the recorded source gave may
//! repeat or go back, as when two recordings are put in one file. So are tables' ids, since each
//! run of a recording job numbers them anew.

use std::{
    collections::HashMap,
    fs::File,
    io::{self, BufReader, Read, Seek, SeekFrom},
    sync::Arc,
};

use rowcast_change::{ChangeBatch, Event, Position, Table, TableId, TableName};
use rowcast_fault::{Fault, Result};
use rowcast_frames::{Frame, FrameDecoder, Kind, LENGTH_BYTES, PREAMBLE, frame_length};

use super::{Events, place, unreadable};

pub(super) struct Framed {
    file: BufReader<File>,
    decoder: FrameDecoder,
    frame: Vec<u8>,
    offset: u64,
    /// Starts and ends of transactions.
    places: u64,
    checksum: crc32fast::Hasher,
    position: Position,
    ids: HashMap<TableName, TableId>,
    /// By the id in the file, and by our own.
    recorded: HashMap<TableId, Arc<Table>>,
    announced: HashMap<TableId, Arc<Table>>,
}

impl Framed {
    /// Also gives each table's first layout.
    pub fn new(file: BufReader<File>) -> io::Result<(Self, Vec<Arc<Table>>)> {
        let (decoder, frame, checksum, position, ids, recorded, announced) = Default::default();
        let mut framed = Self {
            file,
            decoder,
            frame,
            offset: PREAMBLE.len() as u64,
            places: 0,
            checksum,
            position,
            ids,
            recorded,
            announced,
        };
        let mut tables = Vec::new();
        framed.file.seek(SeekFrom::Start(framed.offset))?;
        while let Some(found) = framed.skim() {
            if let Some(Event::Layout(table)) = found
                && !framed.ids.contains_key(&table.name)
            {
                tables.push(framed.renumber(&table));
            }
        }
        framed.file.seek(SeekFrom::Start(framed.offset))?;
        Ok((framed, tables))
    }

    fn renumber(&mut self, table: &Table) -> Arc<Table> {
        let next = self.ids.len() as TableId;
        Arc::new(Table { id: *self.ids.entry(table.name.clone()).or_insert(next), ..table.clone() })
    }

    /// A transaction's first change has a place of its own, so that a position inside the file's
    /// first transaction also tells which file it is of.
    fn next_place(&mut self) -> Result<()> {
        self.places += 1;
        self.position = Position::at(place(self.places, self.checksum.clone().finalize())?);
        Ok(())
    }

    /// Passes over any frame but a layout. Damage is left for the real reading to report.
    fn skim(&mut self) -> Option<Option<Event>> {
        self.frame.resize(LENGTH_BYTES + 1, 0);
        self.file.read_exact(&mut self.frame).ok()?;
        let length = frame_length(&self.frame).ok()??;
        if self.frame[LENGTH_BYTES] != Kind::Layout as u8 {
            return self.file.seek_relative((length - self.frame.len()) as i64).ok().map(|()| None);
        }
        self.take(length).ok()?;
        FrameDecoder::default()
            .decode(Frame::check(&self.frame).ok()?, &mut ChangeBatch::default())
            .ok()
    }

    /// A length that is damaged takes no more memory than the file has bytes.
    fn take(&mut self, length: usize) -> Result<bool> {
        let wanted = (length - self.frame.len()) as u64;
        self.file.by_ref().take(wanted).read_to_end(&mut self.frame).map_err(unreadable)?;
        Ok(self.frame.len() == length)
    }

    fn next_frame(&mut self, batch: &mut ChangeBatch) -> Result<()> {
        self.frame.clear();
        self.take(LENGTH_BYTES)?;
        match frame_length(&self.frame)? {
            None if self.frame.is_empty() && self.position.ordinal == 0 => return Ok(()),
            None if self.frame.is_empty() => {
                return Err(Fault::fatal("the file ends inside a transaction"));
            }
            Some(length) if self.take(length)? => {}
            _ => return Err(Fault::fatal("the file ends inside a frame")),
        }
        let frame = Frame::check(&self.frame)?;
        self.checksum.update(&frame.checksum.to_be_bytes());
        match self.decoder.decode(frame, batch)? {
            Some(Event::Change(mut change)) => {
                if self.position.ordinal == 0 {
                    self.next_place()?;
                }
                self.position.ordinal += 1;
                // The decoder has checked that a layout came first.
                let table = &self.recorded[&change.table];
                if !self.announced.get(&table.id).is_some_and(|known| Arc::ptr_eq(known, table)) {
                    self.announced.insert(table.id, table.clone());
                    batch.events.push(Event::Layout(table.clone()));
                }
                (change.table, change.position) = (table.id, self.position);
                batch.events.push(Event::Change(change));
            }
            Some(Event::Boundary(_)) => {
                self.next_place()?;
                batch.events.push(Event::Boundary(self.position));
            }
            Some(Event::Layout(table)) => {
                let own = self.renumber(&table);
                self.recorded.insert(table.id, own);
            }
            // A file's copied rows are read like any others: there is nothing to copy again.
            _ => {}
        }
        Ok(())
    }
}

impl Events for Framed {
    fn read(&mut self, batch: &mut ChangeBatch) -> Result<usize> {
        self.next_frame(batch).map_err(|fault| {
            let fix = "it is cut or damaged, or still being written; copy it again, and the job goes on from here";
            fault.at(format!("offset {}", self.offset)).with_fix(fix)
        })?;
        self.offset += self.frame.len() as u64;
        Ok(self.frame.len())
    }
}

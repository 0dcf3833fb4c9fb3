//! Reads a file of frames.
//!
//! Invariant: positions are the file's own, counted here. Those that the recorded source gave may
//! repeat or go back, as when two recordings are put in one file.

use std::{
    collections::BTreeMap,
    fs::File,
    io::{self, BufReader, Read, Seek, SeekFrom},
    sync::Arc,
};

use rowcast_change::{ChangeBatch, Event, Position, Table};
use rowcast_fault::{Fault, Result};
use rowcast_frames::{Frame, FrameDecoder, Kind, LENGTH_BYTES, PREAMBLE, frame_length};

use super::{Events, place, unreadable};

pub(super) struct Framed {
    file: BufReader<File>,
    decoder: FrameDecoder,
    frame: Vec<u8>,
    offset: u64,
    transactions: u64,
    checksum: crc32fast::Hasher,
    position: Position,
}

impl Framed {
    /// Also gives each table's first layout.
    pub fn new(file: BufReader<File>) -> io::Result<(Self, Vec<Arc<Table>>)> {
        let (decoder, frame, checksum, position) = Default::default();
        let mut framed = Self {
            file,
            decoder,
            frame,
            offset: PREAMBLE.len() as u64,
            transactions: 0,
            checksum,
            position,
        };
        let mut tables = BTreeMap::new();
        framed.file.seek(SeekFrom::Start(framed.offset))?;
        while let Some(found) = framed.skim() {
            if let Some(Event::Layout(table)) = found {
                tables.entry(table.id).or_insert(table);
            }
        }
        framed.file.seek(SeekFrom::Start(framed.offset))?;
        Ok((framed, tables.into_values().collect()))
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
                self.position.ordinal += 1;
                change.position = self.position;
                batch.events.push(Event::Change(change));
            }
            Some(Event::Boundary(_)) => {
                self.transactions += 1;
                self.position =
                    Position::at(place(self.transactions, self.checksum.clone().finalize())?);
                batch.events.push(Event::Boundary(self.position));
            }
            layout @ Some(Event::Layout(_)) => batch.events.extend(layout),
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

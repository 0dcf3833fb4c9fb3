//! Reads a file of frames.
//!
//! Invariant: positions are the file's own, counted here. Those that the recorded source gave may
//! repeat or go back, as when two recordings are put in one file. So are tables' ids, since each
//! run of a recording job numbers them anew.

use std::{
    fs::File,
    io::{self, BufRead, BufReader, Read, Seek, SeekFrom},
    sync::Arc,
};

use rowcast_change::{Change, ChangeBatch, Event, Position, Table, TableId, TableName};
use rowcast_fault::{Fault, Result};
use rowcast_frames::{Frame, FrameDecoder, Kind, LENGTH_BYTES, PREAMBLE, frame_length};
use rustc_hash::FxHashMap;

use super::{Events, place, unreadable};

const MOST_UNSUMMED: usize = 4096;

pub(super) struct Framed {
    file: BufReader<File>,
    decoder: FrameDecoder,
    frame: Vec<u8>,
    offset: u64,
    /// Starts and ends of transactions.
    places: u64,
    checksum: crc32fast::Hasher,
    /// Frames' checksums that are yet to be added to that, since it is slow on four bytes at a time.
    unsummed: Vec<u8>,
    position: Position,
    ids: FxHashMap<TableName, TableId>,
    /// By the id in the file, and by our own.
    recorded: FxHashMap<TableId, Arc<Table>>,
    announced: FxHashMap<TableId, Arc<Table>>,
    /// Both ids of the last change's table, unless a layout has come since.
    latest: Option<(TableId, TableId)>,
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
            unsummed: Vec::new(),
            position,
            ids,
            recorded,
            announced,
            latest: None,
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
    #[inline(never)]
    fn next_place(&mut self) -> Result<()> {
        self.places += 1;
        self.sum();
        self.position = Position::at(place(self.places, self.checksum.clone().finalize())?);
        Ok(())
    }

    fn sum(&mut self) {
        self.checksum.update(&self.unsummed);
        self.unsummed.clear();
    }

    /// Passes over any frame but a layout. Damage is left for the real reading to report.
    fn skim(&mut self) -> Option<Option<Event>> {
        let mut buffered = self.file.buffer();
        while let Ok(Some(length)) = frame_length(buffered)
            && length <= buffered.len()
            && buffered[LENGTH_BYTES] != Kind::Layout as u8
        {
            buffered = &buffered[length..];
        }
        self.file.consume(self.file.buffer().len() - buffered.len());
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

    /// For a frame that the buffer does not hold whole. It is left empty at the end of the file.
    #[cold]
    fn gather(&mut self) -> Result<()> {
        self.frame.clear();
        self.take(LENGTH_BYTES)?;
        match frame_length(&self.frame)? {
            None if self.frame.is_empty() && self.position.ordinal == 0 => Ok(()),
            None if self.frame.is_empty() => {
                Err(Fault::fatal("the file ends inside a transaction"))
            }
            Some(length) if self.take(length)? => Ok(()),
            _ => Err(Fault::fatal("the file ends inside a frame")),
        }
    }

    /// Gives our id for the file's, and the table's layout first if that is new.
    #[inline(never)]
    fn announce(&mut self, recorded: TableId, batch: &mut ChangeBatch) -> TableId {
        // The decoder has checked that a layout came first.
        let table = &self.recorded[&recorded];
        if !self.announced.get(&table.id).is_some_and(|known| Arc::ptr_eq(known, table)) {
            self.announced.insert(table.id, table.clone());
            batch.events.push(Event::Layout(table.clone()));
        }
        self.latest = Some((recorded, table.id));
        table.id
    }

    /// Gives its length; 0 at the end of the file.
    #[inline(always)]
    fn next_frame(&mut self, batch: &mut ChangeBatch) -> Result<usize> {
        if self.unsummed.len() >= MOST_UNSUMMED {
            self.sum();
        }
        let buffered =
            frame_length(self.file.buffer())?.filter(|&length| length <= self.file.buffer().len());
        let bytes = match buffered {
            Some(length) => &self.file.buffer()[..length],
            None => self.gather().map(|()| &self.frame)?,
        };
        if bytes.is_empty() {
            return Ok(0);
        }
        let (length, frame) = (bytes.len(), Frame::check(bytes)?);
        self.unsummed.extend_from_slice(&frame.checksum.to_be_bytes());
        if frame.kind == Kind::Change {
            let change = self.decoder.change(frame.body, batch)?;
            self.file.consume(buffered.unwrap_or(0));
            if self.position.ordinal == 0 {
                self.next_place()?;
            }
            self.position.ordinal += 1;
            let table = match self.latest {
                Some((recorded, own)) if recorded == change.table => own,
                _ => self.announce(change.table, batch),
            };
            batch.events.push(Event::Change(Change { table, position: self.position, ..change }));
            return Ok(length);
        }
        let event = self.decoder.decode(frame, batch)?;
        self.file.consume(buffered.unwrap_or(0));
        match event {
            Some(Event::Boundary(_)) => {
                self.next_place()?;
                batch.events.push(Event::Boundary(self.position));
            }
            Some(Event::Layout(table)) => {
                let own = self.renumber(&table);
                self.recorded.insert(table.id, own);
                self.latest = None;
            }
            // A file's copied rows are read like any others: there is nothing to copy again.
            _ => {}
        }
        Ok(length)
    }
}

impl Events for Framed {
    #[inline(always)]
    fn read(&mut self, batch: &mut ChangeBatch) -> Result<usize> {
        let length = self.next_frame(batch).map_err(|fault| {
            let fix = "it is cut or damaged, or still being written; copy it again, and the job goes on from here";
            fault.at(format!("offset {}", self.offset)).with_fix(fix)
        })?;
        self.offset += length as u64;
        Ok(length)
    }
}

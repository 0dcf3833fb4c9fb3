//! Reads a JSON Lines file as changes, each line a transaction.
//!
//! Invariant: the file is read twice, first for its tables, and the second time only as far as
//! the first. Line ends and blanks round a line are no part of a position's checksum.

use std::{
    fs::File,
    io::{BufRead, BufReader, Read, Seek},
    sync::Arc,
    time::{SystemTime, UNIX_EPOCH},
};

use rowcast_change::{Cell, Change, ChangeBatch, Event, Position, Span, Table, TableId};
use rowcast_fault::{Fault, Result};
use serde_json::value::RawValue;

use super::{
    Events,
    inference::{DEEPEST_ARRAY, Inference},
    line::{Line, Members, Text},
    place, unreadable,
};

const LONGEST_LINE: u64 = 256 << 20;

pub(super) struct Lines {
    text: LineReader,
    /// How many lines the first reading took, and what it found wrong with the next.
    sound_lines: u64,
    fault: Option<Fault>,
    inference: Inference,
    /// Each is taken when its first change comes.
    unannounced: Vec<Option<Arc<Table>>>,
    widths: Vec<usize>,
    changes: u64,
    checksum: crc32fast::Hasher,
    /// For lines that give no time.
    opened: i64,
    places: Vec<usize>,
}

struct LineReader {
    file: BufReader<File>,
    bytes: Vec<u8>,
    /// Of the line in `bytes`.
    number: u64,
    offset: u64,
}

impl LineReader {
    fn advance(&mut self) -> Result<bool> {
        (self.number, self.offset) = (self.number + 1, self.offset + self.bytes.len() as u64);
        self.bytes.clear();
        let length = self
            .file
            .by_ref()
            .take(LONGEST_LINE)
            .read_until(b'\n', &mut self.bytes)
            .map_err(unreadable)?;
        match length as u64 {
            LONGEST_LINE => Err(Fault::fatal(format!(
                "it is longer than {} MiB; put one object on each line",
                LONGEST_LINE >> 20
            ))),
            length => Ok(length > 0),
        }
    }

    fn line(&self) -> &[u8] {
        let line = self.bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&self.bytes);
        line.strip_suffix(b"\x1a").unwrap_or(line).trim_ascii()
    }

    fn locate(&self, fault: Fault) -> Fault {
        fault.at(format!("line {} (offset {})", self.number, self.offset))
    }
}

impl Lines {
    pub fn new(file: BufReader<File>) -> Result<(Self, Vec<Arc<Table>>)> {
        let mut text = LineReader { file, bytes: Vec::new(), number: 0, offset: 0 };
        let (mut inference, mut places) = (Inference::default(), Vec::new());
        let mut learn = || {
            while text.advance()? {
                Line::parse(text.line())?
                    .map(|line| inference.learn(&line, &mut places))
                    .transpose()?;
            }
            Ok(())
        };
        let fault = learn().err().map(|fault| text.locate(fault));
        let (sound_lines, mut file) = (text.number - 1, text.file);
        file.rewind().map_err(unreadable)?;
        let tables: Vec<_> = inference.layouts().map(Arc::new).collect();
        if let Some(fault) = fault.as_ref().filter(|_| tables.is_empty()) {
            return Err(fault.clone());
        }
        let lines = Self {
            text: LineReader { file, bytes: Vec::new(), number: 0, offset: 0 },
            sound_lines,
            fault,
            inference,
            unannounced: tables.iter().cloned().map(Some).collect(),
            widths: tables.iter().map(|table| table.columns.len()).collect(),
            changes: 0,
            checksum: crc32fast::Hasher::new(),
            opened: SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default().as_micros()
                as i64,
            places,
        };
        Ok((lines, tables))
    }

    fn take_line(&mut self, batch: &mut ChangeBatch) -> Result<()> {
        let changed = || Fault::fatal("the file was changed while it was read; run the job again");
        // Blank lines and remarks make no position, so they may come and go between runs.
        let Some(line) = Line::parse(self.text.line())? else { return Ok(()) };
        let commit = place(self.changes, self.checksum.clone().finalize())?;
        self.changes += 1;
        self.checksum.update(self.text.line());
        let number = self.inference.table_of(&line)?;
        let (table, width) =
            (&mut self.inference.tables[number], *self.widths.get(number).ok_or_else(changed)?);
        let mut row = |image: &Members, unchanged: &[Text]| -> Result<Span> {
            let mut cells = vec![Cell::Absent; width];
            table.place(image, &mut self.places)?;
            for (&index, (_, value)) in self.places.iter().zip(&image.0) {
                *cells.get_mut(index).ok_or_else(changed)? = cell(value, 0, batch)?;
            }
            for index in unchanged.iter().filter_map(|name| table.find(&name.0)) {
                *cells.get_mut(index).ok_or_else(changed)? = Cell::Unchanged;
            }
            Ok(batch.add_cells(&cells))
        };
        let before = line.before.as_ref().map(|image| row(image, &[])).transpose()?;
        let after = line.after.as_ref().map(|image| row(image, &line.unchanged)).transpose()?;
        batch.events.extend(self.unannounced[number].take().map(Event::Layout));
        batch.events.push(Event::Change(Change {
            time: line.time.unwrap_or(self.opened),
            transaction: line.transaction,
            position: Position { commit, ordinal: 1 },
            before,
            after,
            ..Change::new(number as TableId, line.operation)
        }));
        batch.events.push(Event::Boundary(Position::at(place(
            self.changes,
            self.checksum.clone().finalize(),
        )?)));
        Ok(())
    }
}

impl Events for Lines {
    fn read(&mut self, batch: &mut ChangeBatch) -> Result<usize> {
        if self.text.number == self.sound_lines {
            return self.fault.clone().map_or(Ok(0), Err);
        }
        let taken = self
            .text
            .advance()
            .and_then(|is_there| if is_there { self.take_line(batch) } else { Ok(()) });
        taken.map_err(|fault| self.text.locate(fault))?;
        Ok(self.text.bytes.len())
    }
}

fn cell(value: &RawValue, depth: usize, batch: &mut ChangeBatch) -> Result<Cell> {
    let (text, malformed) = (value.get(), |_| {
        Fault::fatal("a string in it has an escape that is no character; correct it")
    });
    Ok(match text.as_bytes().first() {
        None | Some(b'n') => Cell::Null,
        Some(b't' | b'f') => Cell::Boolean(text == "true"),
        Some(b'"') => {
            Cell::Text(batch.add_text(&serde_json::from_str::<Text>(text).map_err(malformed)?.0))
        }
        Some(b'[') if depth < DEEPEST_ARRAY => {
            let elements: Vec<&RawValue> = serde_json::from_str(text).map_err(malformed)?;
            let cells: Vec<_> = elements
                .iter()
                .map(|element| cell(element, depth + 1, batch))
                .collect::<Result<_>>()?;
            Cell::Array(batch.add_cells(&cells))
        }
        Some(b'{' | b'[') => Cell::Text(batch.add_text(text)),
        _ if let Ok(integer) = text.parse() => Cell::Integer(integer),
        _ if text.contains(['e', 'E']) => match text.parse::<f64>() {
            Ok(float) if float.is_finite() => Cell::Float64(float),
            _ => Cell::Text(batch.add_text(text)),
        },
        _ => Cell::Decimal(batch.add_text(text)),
    })
}

//! Which fields a message has, and what goes in each.
//!
//! Invariant: an envelope says nothing about bytes; the JSON and Avro writers both follow it.

use rowcast_change::{Cell, ChangeBatch, Date, Operation, Table};
use rowcast_fault::{Fault, Result};

use crate::text;

/// A message shape.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Envelope {
    /// What SQData's Replicator Engine writes.
    Sqdata,
}

/// What a field holds.
#[derive(Debug, Clone, Copy)]
pub(crate) enum Content {
    /// Text that is the same in all of a table's messages.
    TableName,
    /// Text that needs no escaping.
    Header(Header),
    /// A row, or nothing.
    Image(Image),
    /// The names of the columns that are [`Cell::Unchanged`], or nothing.
    UnchangedColumns,
}

#[derive(Debug, Clone, Copy)]
pub(crate) enum Header {
    StoreClock,
    Timestamp,
    Operation,
}

#[derive(Debug, Clone, Copy)]
pub(crate) enum Image {
    Before,
    After,
}

impl Envelope {
    pub(crate) fn fields(self) -> &'static [(&'static str, Content)] {
        match self {
            Self::Sqdata => &[
                ("object_name", Content::TableName),
                ("stck", Content::Header(Header::StoreClock)),
                ("timestamp", Content::Header(Header::Timestamp)),
                ("change_op", Content::Header(Header::Operation)),
                ("after_image", Content::Image(Image::After)),
                ("before_image", Content::Image(Image::Before)),
                ("unchanged", Content::UnchangedColumns),
            ],
        }
    }
}

/// Everything that one message is made from.
pub(crate) struct Message<'a> {
    pub table: &'a Table,
    pub batch: &'a ChangeBatch,
    pub clock: &'a Clock,
    pub operation: Operation,
    pub before: Option<&'a [Cell]>,
    pub after: Option<&'a [Cell]>,
}

impl Message<'_> {
    pub fn header(&self, header: Header) -> &[u8] {
        match header {
            Header::StoreClock => &self.clock.store_clock,
            Header::Timestamp => &self.clock.timestamp,
            Header::Operation => match self.operation {
                Operation::Copy | Operation::Insert => b"I",
                Operation::Update => b"U",
                Operation::Delete => b"D",
                Operation::Truncate => b"T",
            },
        }
    }

    pub fn image(&self, image: Image) -> Option<&[Cell]> {
        match image {
            Image::Before => self.before,
            Image::After => self.after,
        }
    }

    /// Indexes of the columns that the update left alone and the source did not send.
    pub fn unchanged(&self) -> impl Iterator<Item = usize> + Clone {
        let cells = self.after.unwrap_or_default().iter().enumerate();
        cells.filter(|(_, cell)| matches!(cell, Cell::Unchanged)).map(|(index, _)| index)
    }
}

/// A change's time as text, kept because all changes of a transaction share it.
#[derive(Debug, Default)]
pub(crate) struct Clock {
    time: Option<i64>,
    store_clock: [u8; 18],
    timestamp: Vec<u8>,
}

impl Clock {
    pub fn set(&mut self, time: i64) -> Result<()> {
        const MICROSECONDS_FROM_1900_TO_1970: i128 = 2_208_988_800_000_000;
        if self.time == Some(time) {
            return Ok(());
        }
        let instant = jiff::Timestamp::from_microsecond(time).map_err(|_| {
            Fault::fatal(format!("commit time {time} is no date; check the source's clock"))
        })?;
        let civil = jiff::tz::Offset::UTC.to_datetime(instant);
        let date =
            Date { year: civil.year().into(), month: civil.month() as u8, day: civil.day() as u8 };
        self.timestamp.clear();
        text::write_timestamp(date, time.rem_euclid(86_400_000_000) as u64, &mut self.timestamp);

        // z/Architecture's clock ticks 4096 times a microsecond. It outgrows 64 bits in 2042,
        // and carries into the leading epoch byte.
        let ticks = (i128::from(time) + MICROSECONDS_FROM_1900_TO_1970) << 12;
        for (place, digit) in self.store_clock.iter_mut().rev().enumerate() {
            *digit = b"0123456789abcdef"[(ticks >> (4 * place)) as usize & 15];
        }
        self.time = Some(time);
        Ok(())
    }
}

//! Reads frames as events.
//!
//! Invariant: a change that comes out has the images that its operation needs, and one cell for
//! each column of its table.

use std::sync::Arc;

use bytes::Buf;
use rowcast_change::{
    Change, ChangeBatch, Event, LogPlace, Operation, Position, Series, Span, Table, TableId,
};
use rowcast_fault::{Fault, Result};
use rowcast_short::crc32c;
use rustc_hash::FxHashMap;

use crate::{
    Frame, Kind, LENGTH_BYTES,
    cells::{read_cells, take},
    writer::{HAS_AFTER, HAS_BEFORE, OPERATIONS},
};

/// Remembers the layouts, and the last `Begin` frame.
#[derive(Debug, Default)]
pub struct FrameDecoder {
    widths: FxHashMap<TableId, usize>,
    /// That of the last change, unless a layout has come since.
    latest: Option<Sort>,
    begun: Option<(u64, i64, u64)>,
    user: String,
    /// The body of the frame that places the next change. A read may end between the two.
    placed: Vec<u8>,
}

/// What a change's frame says before its rows, and what that was found to mean.
#[derive(Debug, Clone, Copy)]
struct Sort {
    table: TableId,
    code_and_images: [u8; 2],
    operation: Operation,
    width: usize,
}

impl Sort {
    #[inline(always)]
    fn is(&self, table: TableId, code_and_images: [u8; 2]) -> bool {
        self.table == table && self.code_and_images == code_and_images
    }

    /// The old and the new.
    #[inline(always)]
    fn read_rows(&self, body: &mut &[u8], batch: &mut ChangeBatch) -> Option<[Option<Span>; 2]> {
        let ([_, images], mut before, mut after) = (self.code_and_images, None, None);
        if images & HAS_BEFORE != 0 {
            before = Some(read_cells(body, batch).filter(|row| row.length() == self.width)?);
        }
        if images & HAS_AFTER != 0 {
            after = Some(read_cells(body, batch).filter(|row| row.length() == self.width)?);
        }
        Some([before, after])
    }

    /// Stores the rows of the first frame, if it is a change of this sort. Gives its checksum, and what follows it.
    #[inline(always)]
    fn read_alike<'a>(
        &self,
        bytes: &'a [u8],
        batch: &mut ChangeBatch,
    ) -> Option<(&'a [u8; 4], &'a [u8])> {
        let mut rest = bytes;
        let (length, [kind]) = (u32::from_be_bytes(take(&mut rest)?) as usize, take(&mut rest)?);
        let (table, _, code_and_images) = read_start(&mut rest)?;
        (kind == Kind::Change as u8 && self.is(table, code_and_images)).then_some(())?;
        let (covered, end) = bytes.split_at_checked(LENGTH_BYTES + 1 + length)?;
        let (checksum, later) = end.split_first_chunk()?;
        (crc32c(covered) == u32::from_be_bytes(*checksum)).then_some(())?;
        self.read_rows(&mut rest, batch).filter(|_| rest.len() == end.len())?;
        Some((checksum, later))
    }
}

/// Takes a change's table, its ordinal, and its operation's code and its images.
#[inline(always)]
fn read_start(body: &mut &[u8]) -> Option<(TableId, u64, [u8; 2])> {
    let mut start = body.split_off(..14)?;
    let table = u32::from_be_bytes(take(&mut start)?);
    Some((table, u64::from_be_bytes(take(&mut start)?), take(&mut start)?))
}

impl FrameDecoder {
    /// A frame's event, if it has one. Its values go in `batch`.
    pub fn decode(
        &mut self,
        Frame { kind, mut body, .. }: Frame,
        batch: &mut ChangeBatch,
    ) -> Result<Option<Event>> {
        let event = match kind {
            Kind::Layout => return self.layout(body).map(|table| Some(Event::Layout(table))),
            Kind::Change => {
                return self
                    .change(body, body.len(), batch)
                    .map(|change| Some(Event::Change(change)));
            }
            Kind::Begin if self.begin(body).is_some() => return Ok(None),
            Kind::Boundary => {
                body.try_get_u64().ok().map(|commit| Event::Boundary(Position::at(commit)))
            }
            Kind::LogPlace => {
                body.clone_into(&mut self.placed);
                return Ok(None);
            }
            Kind::Cursor => {
                let text = str::from_utf8(std::mem::take(&mut body)).ok();
                text.map(|text| Event::Cursor(batch.add_text(text)))
            }
            Kind::CopyStarted => body.try_get_u32().ok().map(Event::CopyStarted),
            Kind::CopyReached => body.try_get_u32().ok().and_then(|table| {
                let place = str::from_utf8(std::mem::take(&mut body)).ok()?;
                Some(Event::CopyReached(table, place.into()))
            }),
            Kind::CopyFinished => body.try_get_u32().ok().map(Event::CopyFinished),
            Kind::Skip if body.len() == size_of::<u32>() => return Ok(None),
            Kind::Begin | Kind::Skip | Kind::Message => None,
        };
        event.filter(|_| body.is_empty()).map(Some).ok_or_else(|| malformed(kind))
    }

    fn layout(&mut self, body: &[u8]) -> Result<Arc<Table>> {
        let malformed =
            |cause: String| Fault::fatal(format!("a Layout frame is malformed: {cause}"));
        let table: Table =
            serde_json::from_slice(body).map_err(|error| malformed(error.to_string()))?;
        if !table.is_sound() {
            return Err(malformed(format!(
                "a key or a group of {} has a column that the table has not",
                table.name
            )));
        }
        self.widths.insert(table.id, table.columns.len());
        self.latest = None;
        Ok(Arc::new(table))
    }

    fn begin(&mut self, mut body: &[u8]) -> Option<()> {
        self.begun =
            Some((body.try_get_u64().ok()?, body.try_get_i64().ok()?, body.try_get_u64().ok()?));
        str::from_utf8(body).ok().map(|user| user.clone_into(&mut self.user))
    }

    /// The same, for a change's frame whose body is the first so many of these bytes. The others make it quicker.
    // Inlined, so that a change is put together where it will stay.
    #[inline(always)]
    pub fn change(
        &mut self,
        bytes: &[u8],
        length: usize,
        batch: &mut ChangeBatch,
    ) -> Result<Change> {
        self.read_change(bytes, length, batch).ok_or_else(|| malformed(Kind::Change))
    }

    /// Takes a series of the change just decoded, and adds those of the first frames that are like it, and whole
    /// and sound. Appends their checksums, and gives their length. The next frame is left for [`Self::decode`].
    #[inline(never)]
    pub fn grow(
        &self,
        series: &mut Series,
        bytes: &[u8],
        checksums: &mut Vec<[u8; 4]>,
        batch: &mut ChangeBatch,
    ) -> usize {
        let (Some(sort), mut rest) = (self.latest, bytes) else { return 0 };
        while let Some((checksum, later)) = sort.read_alike(rest, batch)
            && series.try_grow(batch)
        {
            checksums.push(*checksum);
            rest = later;
        }
        bytes.len() - rest.len()
    }

    #[inline(always)]
    fn read_change(
        &mut self,
        bytes: &[u8],
        length: usize,
        batch: &mut ChangeBatch,
    ) -> Option<Change> {
        let mut rest = bytes;
        let (table, ordinal, code_and_images) = read_start(&mut rest)?;
        let sort = match self.latest {
            Some(sort) if sort.is(table, code_and_images) => sort,
            _ => self.sort(table, code_and_images)?,
        };
        let ([before, after], operation) = (sort.read_rows(&mut rest, batch)?, sort.operation);
        let log = if self.placed.is_empty() { LogPlace::default() } else { self.place(batch)? };
        let user = (!self.user.is_empty()).then(|| batch.add_text(&self.user));
        let (commit, time, transaction) = self.begun?;
        let position = Position { commit, ordinal };
        let change =
            Change { table, operation, time, transaction, user, position, log, before, after };
        (bytes.len() - rest.len() == length).then_some(change)
    }

    #[inline(never)]
    fn sort(&mut self, table: TableId, code_and_images: [u8; 2]) -> Option<Sort> {
        let [code, images] = code_and_images;
        let &(_, operation) = OPERATIONS.iter().find(|(known, _)| *known == code)?;
        let is_sound = match operation {
            Operation::Insert | Operation::Copy => images == HAS_AFTER,
            Operation::Update => images & !HAS_BEFORE == HAS_AFTER,
            Operation::Delete => images == HAS_BEFORE,
            Operation::Truncate => images == 0,
        };
        let width = *self.widths.get(&table)?;
        self.latest = is_sound.then_some(Sort { table, code_and_images, operation, width });
        self.latest
    }

    fn place(&mut self, batch: &mut ChangeBatch) -> Option<LogPlace> {
        let mut placed = &self.placed[..];
        let (own, row) = (placed.try_get_u64().ok()?, placed.try_get_u32().ok()?);
        let facts = Some(read_cells(&mut placed, batch)?);
        self.placed.clear();
        Some(LogPlace { own, row, facts, last_commit: 0 })
    }
}

#[cold]
fn malformed(kind: Kind) -> Fault {
    Fault::fatal(format!("a {kind:?} frame is malformed, or out of place"))
}

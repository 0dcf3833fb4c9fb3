//! Reads frames as events.
//!
//! Invariant: a change that comes out has the images that its operation needs, and one cell for
//! each column of its table.

use std::sync::Arc;

use bytes::Buf;
use rowcast_change::{Change, ChangeBatch, Event, LogPlace, Operation, Position, Table, TableId};
use rowcast_fault::{Fault, Result};
use rustc_hash::FxHashMap;

use crate::{
    Frame, Kind,
    cells::{read_cells, take},
    writer::{HAS_AFTER, HAS_BEFORE, OPERATIONS},
};

/// Remembers the layouts, and the last `Begin` frame.
#[derive(Debug, Default)]
pub struct FrameDecoder {
    widths: FxHashMap<TableId, usize>,
    /// The last change's table and its width, unless a layout has come since.
    latest: Option<(TableId, usize)>,
    begun: Option<(u64, i64, u64)>,
    user: String,
    /// The body of the frame that places the next change. A read may end between the two.
    placed: Vec<u8>,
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
                return self.change(body, batch).map(|change| Some(Event::Change(change)));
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
            Kind::Begin | Kind::Message => None,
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

    /// The same, for the body of a change's frame.
    // Inlined, so that a change is put together where it will stay.
    #[inline(always)]
    pub fn change(&mut self, body: &[u8], batch: &mut ChangeBatch) -> Result<Change> {
        self.read_change(body, batch).ok_or_else(|| malformed(Kind::Change))
    }

    #[inline(always)]
    fn read_change(&mut self, mut body: &[u8], batch: &mut ChangeBatch) -> Option<Change> {
        let (commit, time, transaction) = self.begun?;
        let (table, ordinal) =
            (u32::from_be_bytes(take(&mut body)?), u64::from_be_bytes(take(&mut body)?));
        let [code, images] = take(&mut body)?;
        let &(_, operation) = OPERATIONS.iter().find(|(known, _)| *known == code)?;
        let is_sound = match operation {
            Operation::Insert | Operation::Copy => images == HAS_AFTER,
            Operation::Update => images & !HAS_BEFORE == HAS_AFTER,
            Operation::Delete => images == HAS_BEFORE,
            Operation::Truncate => images == 0,
        };
        let width = match self.latest {
            _ if !is_sound => return None,
            Some((latest, width)) if latest == table => width,
            _ => self.latest.insert((table, *self.widths.get(&table)?)).1,
        };
        let (mut before, mut after) = (None, None);
        if images & HAS_BEFORE != 0 {
            before = Some(read_cells(&mut body, batch).filter(|row| row.length() == width)?);
        }
        if images & HAS_AFTER != 0 {
            after = Some(read_cells(&mut body, batch).filter(|row| row.length() == width)?);
        }
        let log = if self.placed.is_empty() { LogPlace::default() } else { self.place(batch)? };
        let user = (!self.user.is_empty()).then(|| batch.add_text(&self.user));
        let position = Position { commit, ordinal };
        let change =
            Change { table, operation, time, transaction, user, position, log, before, after };
        body.is_empty().then_some(change)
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

//! Reads frames as events.
//!
//! Invariant: a change that comes out has the images that its operation needs, and one cell for
//! each column of its table.

use std::sync::Arc;

use bytes::Buf;
use rowcast_change::{
    Cell, Change, ChangeBatch, Event, LogPlace, Operation, Position, Table, TableId,
};
use rowcast_fault::{Fault, Result};
use rustc_hash::FxHashMap;

use crate::{
    Frame, Kind,
    cells::read_cells,
    writer::{HAS_AFTER, HAS_BEFORE, OPERATIONS},
};

/// Remembers the layouts, and the last `Begin` frame.
#[derive(Debug, Default)]
pub struct FrameDecoder {
    widths: FxHashMap<TableId, usize>,
    begun: Option<(u64, i64, u64)>,
    user: String,
    /// The body of the frame that places the next change. A read may end between the two.
    placed: Vec<u8>,
    stack: Vec<Cell>,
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
            Kind::Change => self.change(&mut body, batch).map(Event::Change),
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
        let malformed = || Fault::fatal(format!("a {kind:?} frame is malformed, or out of place"));
        event.filter(|_| body.is_empty()).map(Some).ok_or_else(malformed)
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
        Ok(Arc::new(table))
    }

    fn begin(&mut self, mut body: &[u8]) -> Option<()> {
        self.begun =
            Some((body.try_get_u64().ok()?, body.try_get_i64().ok()?, body.try_get_u64().ok()?));
        str::from_utf8(body).ok().map(|user| user.clone_into(&mut self.user))
    }

    fn change(&mut self, body: &mut &[u8], batch: &mut ChangeBatch) -> Option<Change> {
        let (commit, time, transaction) = self.begun?;
        let (table, ordinal) = (body.try_get_u32().ok()?, body.try_get_u64().ok()?);
        let (code, images) = (*body.split_off_first()?, *body.split_off_first()?);
        let (_, operation) = OPERATIONS.into_iter().find(|(known, _)| *known == code)?;
        let is_sound = match operation {
            Operation::Insert | Operation::Copy => images == HAS_AFTER,
            Operation::Update => images & !HAS_BEFORE == HAS_AFTER,
            Operation::Delete => images == HAS_BEFORE,
            Operation::Truncate => images == 0,
        };
        let (width, mut rows) = (*self.widths.get(&table).filter(|_| is_sound)?, [None, None]);
        for (row, flag) in rows.iter_mut().zip([HAS_BEFORE, HAS_AFTER]) {
            if images & flag != 0 {
                let cells = read_cells(body, &mut self.stack, batch);
                *row = Some(cells.filter(|&cells| batch.cells(cells).len() == width)?);
            }
        }
        let (mut log, mut placed) = (LogPlace::default(), &self.placed[..]);
        if !placed.is_empty() {
            (log.own, log.row) = (placed.try_get_u64().ok()?, placed.try_get_u32().ok()?);
            log.facts = Some(read_cells(&mut placed, &mut self.stack, batch)?);
            self.placed.clear();
        }
        let user = (!self.user.is_empty()).then(|| batch.add_text(&self.user));
        let (position, [before, after]) = (Position { commit, ordinal }, rows);
        Some(Change {
            time,
            transaction,
            user,
            position,
            log,
            before,
            after,
            ..Change::new(table, operation)
        })
    }
}

//! Turns MySQL's frames into changes.
//!
//! Invariant: every change of a transaction is counted, wanted or not, and those that are delivered
//! are skipped. A transaction is always read from its start.

mod copied;
mod decimal;
mod json;
mod logged;
mod patches;
mod time;

use std::{ops::Range, sync::Arc};

pub(super) use decimal::decimal_length;
use patches::Patches;
use rowcast_change::{Cell, Change, ChangeBatch, Event, Operation, Position, Span, Table, TableId};
use rowcast_fault::{Fault, Result};
use rustc_hash::FxHashMap;

use super::{
    binlog::{Storage, inflate, is_set},
    client::malformed,
    frames::{Frame, Logged, MysqlFrames, Setting},
    layout::Layout,
    take::Take,
};
use crate::Decode;

/// What one large value may leave behind.
const KEPT_BYTES: usize = 1 << 20;

/// MySQL's decoder.
pub struct MysqlDecoder {
    /// The next change, but for its table, operation and rows.
    next: Change,
    delivered: u64,
    /// The cells of the log's facts, in a batch of their own.
    facts: ([Cell; 5], ChangeBatch),
    announced: FxHashMap<TableId, Arc<Table>>,
    copying: Option<(Arc<Layout>, usize)>,
    patches: Patches,
    cells: Vec<Cell>,
    text: String,
    inflated: Vec<u8>,
}

fn unreadable(table: &Table, column: usize) -> Fault {
    let column = &table.columns[column];
    Fault::fatal(format!(
        "table {}, column {}: the server sent a value that is no {}; repair the row, and pass over the change with `rowcast reset`",
        table.name,
        column.name,
        column.type_name()
    ))
}

fn text(bytes: &[u8], range: Range<usize>) -> Result<&str> {
    str::from_utf8(&bytes[range]).map_err(|_| malformed("name"))
}

impl MysqlDecoder {
    pub(super) fn new() -> Self {
        Self {
            next: Change::new(0, Operation::Copy),
            delivered: 0,
            facts: ([Cell::Null; 5], ChangeBatch::default()),
            announced: FxHashMap::default(),
            copying: None,
            patches: Patches::default(),
            cells: Vec::new(),
            text: String::new(),
            inflated: Vec::new(),
        }
    }

    fn frame(&mut self, frame: Frame, bytes: &[u8], batch: &mut ChangeBatch) -> Result<()> {
        let event = match frame {
            Frame::Begin { setting, cursor, delivered } => {
                (self.next.transaction, self.delivered) = (setting.number, delivered);
                self.settle(setting, bytes)?;
                Event::Cursor(batch.add_text(text(bytes, cursor)?))
            }
            Frame::Rows { table, operation, images, offset, passed } => {
                self.move_to(offset, passed);
                return self.logged(&table, operation, &bytes[images], batch);
            }
            Frame::Truncate { layout, offset, passed } => {
                self.move_to(offset, passed + 1);
                self.announce(&layout.table, batch);
                self.send(layout.table.id, Operation::Truncate, [None; 2], batch);
                return Ok(());
            }
            Frame::Reached { number, cursor } => {
                let cursor = batch.add_text(text(bytes, cursor)?);
                batch.events.push(Event::Cursor(cursor));
                Event::Boundary(Position::at(number))
            }
            Frame::Watch(table) => {
                self.patches = Patches::of(table);
                return Ok(());
            }
            Frame::CopyStarted(id) => Event::CopyStarted(id),
            Frame::Copying { layout, width, setting, offset } => {
                self.next.transaction = 0;
                self.settle(setting, bytes)?;
                self.move_to(offset, 0);
                self.announced.remove(&layout.table.id);
                self.announce(&layout.table, batch);
                self.copying = Some((layout, width));
                return Ok(());
            }
            Frame::Copied(rows) => return self.copied(&bytes[rows], batch),
            Frame::CopyReached(id, place) => Event::CopyReached(id, place),
            Frame::CopyFinished(id) => Event::CopyFinished(id),
        };
        batch.events.push(event);
        Ok(())
    }

    fn settle(&mut self, setting: Setting, bytes: &[u8]) -> Result<()> {
        let (cells, store) = &mut self.facts;
        store.clear();
        let [file, gtid] = [text(bytes, setting.file)?, text(bytes, setting.gtid)?].map(|text| {
            if text.is_empty() { Cell::Null } else { Cell::Text(store.add_text(text)) }
        });
        let [server, session, begin] = setting
            .numbers
            .map(|number| number.map_or(Cell::Null, |number| Cell::Integer(number as i64)));
        *cells = [file, gtid, server, session, begin];
        (self.next.position, self.next.time) = (Position::at(setting.number), setting.time);
        self.next.log.facts = None;
        Ok(())
    }

    fn move_to(&mut self, offset: u64, passed: u64) {
        (self.next.log.own, self.next.log.row) = (offset, 0);
        self.next.position.ordinal += passed;
    }

    fn announce(&mut self, table: &Arc<Table>, batch: &mut ChangeBatch) {
        if !self.announced.get(&table.id).is_some_and(|last| Arc::ptr_eq(last, table)) {
            self.announced.insert(table.id, table.clone());
            batch.events.push(Event::Layout(table.clone()));
        }
    }

    fn send(
        &mut self,
        table: TableId,
        operation: Operation,
        [before, after]: [Option<Span>; 2],
        batch: &mut ChangeBatch,
    ) {
        if operation != Operation::Copy && self.next.position.ordinal <= self.delivered {
            return;
        }
        self.next.log.facts.get_or_insert_with(|| {
            let cells = self.facts.0.map(|cell| batch.copy(cell, &self.facts.1));
            batch.add_cells(&cells)
        });
        batch.events.push(Event::Change(Change { table, operation, before, after, ..self.next }));
    }

    fn logged(
        &mut self,
        logged: &Logged,
        operation: Operation,
        mut images: &[u8],
        batch: &mut ChangeBatch,
    ) -> Result<()> {
        let table = &logged.layout.table;
        self.announce(table, batch);
        while !images.is_empty() {
            let mut image = |is_there: bool| {
                is_there.then(|| self.image(logged, &mut images, batch)).transpose()
            };
            let rows =
                [image(operation != Operation::Insert)?, image(operation != Operation::Delete)?];
            self.patches.note(table, rows, batch);
            self.next.position.ordinal += 1;
            self.send(table.id, operation, rows, batch);
            self.next.log.row += 1;
        }
        Ok(())
    }

    fn image(
        &mut self,
        Logged { layout, storage }: &Logged,
        rest: &mut &[u8],
        batch: &mut ChangeBatch,
    ) -> Result<Span> {
        let broken = || malformed("row").at(format_args!("table {}", layout.table.name));
        let nulls = rest.bytes(storage.len().div_ceil(8)).ok_or_else(broken)?;
        self.cells.clear();
        for (index, stored) in storage.iter().enumerate() {
            let value = if is_set(nulls, index) {
                None
            } else {
                Some(stored.take(rest).ok_or_else(broken)?)
            };
            let Some(kind) = layout.kinds.get(index) else { continue };
            let cell = match (value, stored) {
                (None, _) => Some(Cell::Null),
                (Some(value), Storage::Compressed(_)) => {
                    self.inflated.clear();
                    inflate(value, &mut self.inflated)
                        .and_then(|()| logged::cell(&self.inflated, kind, &mut self.text, batch))
                }
                (Some(value), _) => logged::cell(value, kind, &mut self.text, batch),
            };
            self.cells.push(cell.ok_or_else(|| unreadable(&layout.table, index))?);
        }
        Ok(self.close_row(layout, batch))
    }

    fn close_row(&mut self, layout: &Layout, batch: &mut ChangeBatch) -> Span {
        for &index in &layout.nulled_dates {
            if let Cell::Date(date) | Cell::Timestamp(date, _) | Cell::Instant(date, _) =
                self.cells[index]
                && date.days().is_none()
            {
                self.cells[index] = Cell::Null;
            }
        }
        batch.add_cells(&self.cells)
    }

    fn copied(&mut self, mut rows: &[u8], batch: &mut ChangeBatch) -> Result<()> {
        let (layout, width) = self.copying.clone().ok_or_else(|| malformed("copy"))?;
        while !rows.is_empty() {
            self.cells.clear();
            for index in 0..width {
                let value = rows.field().ok_or_else(|| malformed("copied row"))?;
                let Some(kind) = layout.kinds.get(index) else { continue };
                let cell = value.map_or(Some(Cell::Null), |value| {
                    copied::cell(value, kind, &mut self.text, batch)
                });
                self.cells.push(cell.ok_or_else(|| unreadable(&layout.table, index))?);
            }
            let row = self.close_row(&layout, batch);
            if let Some(row) = self.patches.apply(&layout.table, row, batch) {
                self.send(layout.table.id, Operation::Copy, [None, Some(row)], batch);
            }
        }
        Ok(())
    }
}

impl Decode for MysqlDecoder {
    type Frames = MysqlFrames;

    fn decode(&mut self, frames: &mut MysqlFrames, batch: &mut ChangeBatch) -> Result<()> {
        self.next.log.facts = None;
        frames.frames.drain(..).try_for_each(|frame| self.frame(frame, &frames.bytes, batch))?;
        frames.bytes.clear();
        self.text.clear();
        self.text.shrink_to(KEPT_BYTES);
        self.inflated.clear();
        self.inflated.shrink_to(KEPT_BYTES);
        Ok(())
    }
}

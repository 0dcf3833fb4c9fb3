//! Encodes many changes of one table into one buffer. What they share is then decided once, and a record's
//! bytes have left the processor's queue of stores by the time that they are hashed and copied.
//!
//! Invariant: a change gets the record that [`TableEncoder::encode`] gives it, or is left to that, as every
//! change that fails is.

use rowcast_change::{Cell, Change, ChangeBatch, Operation};

use super::{Scratch, TableEncoder, Writer};
use crate::{Record, UpdateImages, avro::Mould, envelope::Message};

/// So few stay in the processor's nearest cache.
const MOST_BYTES: usize = 16 << 10;

/// Where a record's key starts, where its value does, and where that ends.
pub(super) type Bounds = [usize; 3];

/// The records of changes that give one each.
#[derive(Debug, Clone, Copy)]
pub struct Run<'a> {
    bytes: &'a [u8],
    records: &'a [Bounds],
}

impl<'a> Run<'a> {
    /// How many it has.
    pub fn count(self) -> usize {
        self.records.len()
    }

    /// The size of their values.
    pub fn size(self) -> usize {
        self.records.iter().map(|[_, middle, end]| end - middle).sum()
    }

    /// Each one's key and value in one slice, and the key's length. That is 0 if the table has no key.
    #[inline(always)]
    pub fn joined(self) -> impl Iterator<Item = (&'a [u8], usize)> {
        self.records.iter().map(|&[start, middle, end]| (&self.bytes[start..end], middle - start))
    }

    /// Leaves out the first so many.
    pub fn skip(&mut self, count: usize) {
        self.records = self.records.get(count..).unwrap_or_default();
    }

    /// Takes out the first.
    #[inline(always)]
    pub fn take_first(&mut self) -> Option<Record<'a>> {
        let &[start, middle, end] = self.records.split_off_first()?;
        let key = (middle > start).then(|| &self.bytes[start..middle]);
        Some(Record { key, value: Some(&self.bytes[middle..end]), ..Record::default() })
    }
}

/// Whether two changes' messages can differ only in their rows, users and ordinals.
#[inline(always)]
fn are_alike(one: &Change, other: &Change) -> bool {
    let shared = |change: &Change| {
        let images = (change.before.is_some(), change.after.is_some());
        (change.time, change.transaction, change.position.commit, change.operation, images)
    };
    shared(one) == shared(other)
}

impl TableEncoder {
    /// Takes the first few changes, up to one that does not give exactly one plain record. That may be the first.
    #[inline(never)]
    pub fn encode_run<'a, 'b>(
        &self,
        mut changes: impl Iterator<Item = &'a Change>,
        batch: &ChangeBatch,
        scratch: &'b mut Scratch,
    ) -> Run<'b> {
        scratch.value.clear();
        scratch.records.clear();
        let is_plain = self.key_writer.is_none()
            && !self.shape.style.has_old_columns()
            && !matches!(self.writer, Writer::Raw(_));
        let mut next = changes.next().filter(|_| is_plain);
        let mut tries_moulds = true;
        while let Some(change) = next.filter(|_| scratch.value.len() < MOST_BYTES) {
            next = self.append_alike(change, &mut changes, &mut tries_moulds, batch, scratch);
        }
        Run { bytes: &scratch.value, records: &scratch.records }
    }

    /// Appends a change's record, and perhaps those of the like that follow. Gives the change to go on with.
    #[inline(always)]
    fn append_alike<'a>(
        &self,
        change: &'a Change,
        later: &mut impl Iterator<Item = &'a Change>,
        tries_moulds: &mut bool,
        batch: &ChangeBatch,
        Scratch { clock, head, old_key, value: out, records, .. }: &mut Scratch,
    ) -> Option<&'a Change> {
        let (shape, [before, after]) = (&self.shape, rows(change, batch));
        let shown_before = match (change.operation, shape.style.update_images) {
            (Operation::Truncate, _) => return None,
            (Operation::Update, _) if after.is_none() => return None,
            (Operation::Update, UpdateImages::After | UpdateImages::KeyChange) => None,
            (Operation::Update, UpdateImages::Separate) if before.is_some() => return None,
            _ => before,
        };
        clock.set(change.time, shape.style.lettering).ok()?;
        let operation = Some(change.operation);
        let message =
            Message { shape, change, batch, clock, operation, before: shown_before, after };
        let [start, middle] = self.append_steady_key([before, after], batch, old_key, out)?;
        if !self.prefix.is_empty() {
            out.extend_from_slice(&self.prefix);
        }
        self.writer.append(&message, head, out).ok()?;
        records.push([start, middle, out.len()]);

        let next = later.next()?;
        if let Writer::Avro(writer) = &self.writer
            && *tries_moulds
            && are_alike(change, next)
        {
            if let Some(mould) = writer.mould(&message, out) {
                return self.fill((&mould, &message), next, later, old_key, out, records);
            }
            // The cause is mostly the schema, and each try costs as much as a record.
            *tries_moulds = false;
        }
        Some(next)
    }

    /// Takes changes that are like the model's. Gives the first that it has left.
    #[inline(never)]
    fn fill<'a>(
        &self,
        (mould, model): (&Mould, &Message),
        mut change: &'a Change,
        later: &mut impl Iterator<Item = &'a Change>,
        old_key: &mut Vec<u8>,
        out: &mut Vec<u8>,
        records: &mut Vec<Bounds>,
    ) -> Option<&'a Change> {
        loop {
            let rows @ [before, after] = rows(change, model.batch);
            let [start, middle] = self.append_steady_key(rows, model.batch, old_key, out)?;
            if mould
                .fill([before.unwrap_or_default(), after.unwrap_or_default()], model, out)
                .is_none()
            {
                out.truncate(start);
                return Some(change);
            }
            records.push([start, middle, out.len()]);
            change = later.next().filter(|_| out.len() < MOST_BYTES)?;
            if !are_alike(model.change, change) {
                return Some(change);
            }
        }
    }

    /// Appends a change's key, unless that has changed or was not sent. Gives its bounds.
    #[inline(always)]
    fn append_steady_key(
        &self,
        [before, after]: [Option<&[Cell]>; 2],
        batch: &ChangeBatch,
        old_key: &mut Vec<u8>,
        out: &mut Vec<u8>,
    ) -> Option<[usize; 2]> {
        let start = out.len();
        self.append_key(after.or(before)?, batch, out).ok()?;
        if let Some(old_row) = before.filter(|_| after.is_some()) {
            (self.key(Some(old_row), batch, old_key).ok()?.unwrap_or_default() == &out[start..])
                .then_some(())?;
        }
        Some([start, out.len()])
    }
}

#[inline(always)]
fn rows<'a>(change: &Change, batch: &'a ChangeBatch) -> [Option<&'a [Cell]>; 2] {
    [change.before.map(|row| batch.cells(row)), change.after.map(|row| batch.cells(row))]
}

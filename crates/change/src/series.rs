//! Many changes of one statement, in the room of one. An event for each would be half of a batch's memory.
//!
//! Invariant: it has at least one change, and its changes' rows follow each other with nothing between.

use rowcast_short::prefetch_after;

use crate::{Cell, Change, ChangeBatch, LogPlace, Position, Span, batch::USUAL_ROW};

/// Changes that differ only in their ordinals, which count up, and their rows.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Series {
    first: Change,
    count: u32,
    /// How many cells each has.
    stride: u32,
}

impl Series {
    /// Of one change, if its rows are the batch's last cells, and it has no place in the log of its own.
    #[inline(always)]
    pub fn new(first: Change, batch: &ChangeBatch) -> Option<Self> {
        let stride = [first.before, first.after].map(|row| row.map_or(0, Span::length) as u32);
        let series = Self { first, count: 1, stride: stride[0] + stride[1] };
        let is_last = series.start() + series.stride as usize == batch.cell_count();
        (is_last && series.stride > 0 && first.log == LogPlace::default()).then_some(series)
    }

    /// Adds a change, if the batch has had just its rows since the last one's.
    #[inline(always)]
    pub fn try_grow(&mut self, batch: &ChangeBatch) -> bool {
        let follows =
            self.start() + (self.count() + 1) * self.stride as usize == batch.cell_count();
        self.count += u32::from(follows);
        follows
    }

    #[inline(always)]
    fn start(&self) -> usize {
        self.first.before.or(self.first.after).map_or(0, Span::start)
    }

    /// How many changes it has.
    #[inline(always)]
    pub fn count(&self) -> usize {
        self.count as usize
    }

    /// Its first change, which tells all that they share.
    pub fn first(&self) -> &Change {
        &self.first
    }

    /// The one at this index, which must be below the count.
    #[inline(always)]
    pub fn get(&self, index: usize) -> Change {
        let (first, cells) = (&self.first, index as u32 * self.stride);
        Change {
            position: Position { ordinal: first.position.ordinal + index as u64, ..first.position },
            before: first.before.map(|row| row.later(cells)),
            after: first.after.map(|row| row.later(cells)),
            ..*first
        }
    }

    /// All, in order.
    #[inline(always)]
    pub fn changes(&self) -> impl Iterator<Item = Change> {
        (0..self.count()).map(|index| self.get(index))
    }

    /// The old and the new row of each from this index on. One that it has not is empty.
    #[inline(always)]
    pub fn rows<'a>(
        &self,
        from: usize,
        batch: &'a ChangeBatch,
    ) -> impl Iterator<Item = [&'a [Cell]; 2]> + use<'a> {
        let (stride, old) = (self.stride as usize, self.first.before.map_or(0, Span::length));
        let [start, end] =
            [from.min(self.count()), self.count()].map(|at| self.start() + at * stride);
        let changes = batch.cells(Span::new(start, end)).chunks_exact(stride);
        changes.map(move |cells| {
            prefetch_after::<USUAL_ROW>(cells);
            cells.split_at(old).into()
        })
    }

    /// Those after the first so many, if any are left.
    pub fn after(&self, skipped: usize) -> Option<Self> {
        (skipped < self.count()).then(|| Self {
            first: self.get(skipped),
            count: self.count - skipped as u32,
            ..*self
        })
    }

    /// The first, and more up to so many in all.
    pub fn up_to(&self, most: usize) -> Self {
        Self { count: most.clamp(1, self.count()) as u32, ..*self }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Operation;

    fn add(batch: &mut ChangeBatch, images: [bool; 2], ordinal: u64) -> Change {
        let row = [Cell::Integer(ordinal as i64); 3];
        let [before, after] = images.map(|has| has.then(|| batch.add_cells(&row)));
        let position = Position { commit: 1, ordinal };
        Change { before, after, position, time: 2, ..Change::new(3, Operation::Update) }
    }

    #[test]
    fn it_gives_back_the_changes_whose_rows_it_grew_over() {
        for images in [[true, true], [true, false], [false, true]] {
            let mut batch = ChangeBatch::default();
            add(&mut batch, images, 0);
            let mut changes = vec![add(&mut batch, images, 5)];
            let mut series = Series::new(changes[0], &batch).unwrap();
            for ordinal in 6..9 {
                changes.push(add(&mut batch, images, ordinal));
                assert_eq!([(); 2].map(|()| series.try_grow(&batch)), [true, false]);
            }
            batch.add_cells(&[Cell::Null]);
            add(&mut batch, images, 9);
            assert!(!series.try_grow(&batch));

            let all = |series: Series| Vec::from_iter(series.changes());
            assert_eq!(all(series), changes);
            assert_eq!(all(series.after(1).unwrap().up_to(2)), changes[1..3]);
            assert_eq!([0, 9].map(|most| series.up_to(most).count()), [1, 4]);
            assert_eq!(series.after(4), None);
            let rows = changes[1..].iter().map(|change| {
                [change.before, change.after].map(|row| row.map_or(&[][..], |row| batch.cells(row)))
            });
            assert!(series.rows(1, &batch).eq(rows));
        }
    }

    #[test]
    fn none_starts_with_a_change_that_has_more_than_its_rows_or_has_no_row() {
        let mut batch = ChangeBatch::default();
        assert_eq!(Series::new(add(&mut batch, [false; 2], 1), &batch), None);
        let change = add(&mut batch, [true; 2], 1);
        let log = LogPlace { own: 1, ..change.log };
        assert_eq!(Series::new(Change { log, ..change }, &batch), None);
        batch.add_cells(&[Cell::Null]);
        assert_eq!(Series::new(change, &batch), None);
    }
}

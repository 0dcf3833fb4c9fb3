//! How far a job has come through its source.
//!
//! Invariant: the position never moves back. Both types are stored in checkpoints, so their
//! serialised form is part of that format.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

use crate::{Event, TableId};

/// A point in a source's history.
///
/// Everything that committed before `commit` lies behind it, and so do the first `ordinal`
/// changes of the transaction that commits at `commit`. Rows' own log positions cannot serve:
/// many rows share one, and they are not in commit order.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Position {
    /// A place in the source's log.
    pub commit: u64,
    /// Counts changes before any filter, so that editing the table list does not shift it.
    pub ordinal: u64,
}

impl Position {
    /// Just before whatever commits at `commit`.
    pub const fn at(commit: u64) -> Self {
        Self { commit, ordinal: 0 }
    }
}

/// A position, and the state of the snapshot.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Progress {
    /// `None` until the source has given the job a place in its log.
    pub position: Option<Position>,
    /// The tables that the job follows. One that is selected but missing here is new to the job.
    pub tables: BTreeSet<TableId>,
    /// Those whose existing rows have not all been delivered.
    pub to_copy: BTreeSet<TableId>,
}

impl Progress {
    /// Moves past an event, and tells whether that changed anything.
    pub fn advance(&mut self, event: &Event) -> bool {
        match event {
            Event::Change(change) => self.reach(change.position),
            Event::Boundary(position) => self.reach(*position),
            Event::Layout(table) => self.tables.insert(table.id),
            Event::CopyStarted(table) => self.to_copy.insert(*table),
            Event::CopyFinished(table) => self.to_copy.remove(table),
        }
    }

    fn reach(&mut self, position: Position) -> bool {
        let ahead = Some(position) > self.position;
        if ahead {
            self.position = Some(position);
        }
        ahead
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_idle_position_does_not_undo_part_of_a_transaction() {
        let inside = Some(Position { commit: 70, ordinal: 3 });
        let mut progress = Progress { position: inside, ..Progress::default() };
        assert!(!progress.advance(&Event::Boundary(Position::at(70))));
        assert_eq!(progress.position, inside);
        assert!(progress.advance(&Event::Boundary(Position::at(71))));
        assert_eq!(progress.position, Some(Position::at(71)));
    }
}

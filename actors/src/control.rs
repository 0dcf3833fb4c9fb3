//! How the outside stops a job and sees how it is doing.
//!
//! Invariant: the counts are of committed changes only, so they never include what a recovery
//! does again.

use std::{
    fmt,
    sync::{Arc, Mutex, MutexGuard, PoisonError},
};

use indicatif::HumanCount;
use rowcast_change::Operation;
use tokio::sync::watch;

/// How many changes of each kind.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct Counts {
    /// Rows of snapshots.
    pub copied: u64,
    /// Inserts.
    pub inserts: u64,
    /// Updates; a change of key counts once.
    pub updates: u64,
    /// Deletes.
    pub deletes: u64,
    /// Truncates, one for each table.
    pub truncates: u64,
    /// Those of the above for which no record was written.
    pub skipped: u64,
    /// Bad records, which went to the exception target or the dead-letter topic.
    pub rejected: u64,
}

impl fmt::Display for Counts {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let [copied, inserts, updates, deletes, truncates, skipped] =
            [self.copied, self.inserts, self.updates, self.deletes, self.truncates, self.skipped]
                .map(HumanCount);
        write!(
            formatter,
            "{copied} rows copied, {inserts} inserted, {updates} updated, {deletes} deleted, {truncates} tables truncated"
        )?;
        if self.skipped > 0 {
            write!(formatter, "; {skipped} of these gave no record")?;
        }
        if self.rejected > 0 {
            write!(formatter, "; bad records set aside: {}", HumanCount(self.rejected))?;
        }
        Ok(())
    }
}

impl Counts {
    pub(crate) fn changes(&self) -> u64 {
        self.copied + self.inserts + self.updates + self.deletes + self.truncates
    }

    pub(crate) fn count(&mut self, operation: Operation) {
        *match operation {
            Operation::Copy => &mut self.copied,
            Operation::Insert => &mut self.inserts,
            Operation::Update => &mut self.updates,
            Operation::Delete => &mut self.deletes,
            Operation::Truncate => &mut self.truncates,
        } += 1;
    }
}

/// How far the snapshot has been read.
#[derive(Debug, Clone, Default)]
pub struct CopyProgress {
    /// The table being read; `None` between tables, and when there is no snapshot.
    pub table: Option<String>,
    /// Rows read so far.
    pub rows: u64,
    /// The source's guess at the total.
    pub estimated_rows: u64,
}

#[derive(Debug, Default)]
struct Shared {
    stop: watch::Sender<bool>,
    committed: Mutex<Counts>,
    copy: Mutex<CopyProgress>,
}

/// A handle on one run of a job, for any thread.
#[derive(Debug, Clone, Default)]
pub struct Control(Arc<Shared>);

impl Control {
    /// Asks the job to commit what it has read, and end.
    pub fn stop(&self) {
        self.0.stop.send_replace(true);
    }

    /// What has been committed so far.
    pub fn committed(&self) -> Counts {
        *lock(&self.0.committed)
    }

    /// How far the snapshot has been read.
    pub fn copy_progress(&self) -> CopyProgress {
        lock(&self.0.copy).clone()
    }

    /// Whether it has been asked to stop.
    pub fn is_stopping(&self) -> bool {
        *self.0.stop.borrow()
    }

    pub(crate) async fn stopping(&self) {
        // The sender is ours, so it cannot have gone.
        self.0.stop.subscribe().wait_for(|stop| *stop).await.ok();
    }

    /// Gives the new total.
    pub(crate) fn add_committed(&self, counts: Counts) -> Counts {
        let mut total = lock(&self.0.committed);
        total.copied += counts.copied;
        total.inserts += counts.inserts;
        total.updates += counts.updates;
        total.deletes += counts.deletes;
        total.truncates += counts.truncates;
        total.skipped += counts.skipped;
        total.rejected += counts.rejected;
        *total
    }

    pub(crate) fn copy_progress_mut(&self) -> MutexGuard<'_, CopyProgress> {
        lock(&self.0.copy)
    }
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

//! Where a job's commit stream stands.
//!
//! Invariant: it is in the checkpoint, so its serialised form is part of that format. It holds all
//! that a seal does, so a start can seal what a crash left unsealed.

use rowcast_fault::Result;
use serde::{Deserialize, Serialize};

use crate::{Entry, Listing, Offsets, entry::VERSION};

/// A stream, after its latest commit.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct StreamState {
    /// Where it is.
    pub topic: String,
    /// See [`Entry::stream`].
    pub stream: String,
    commit: u64,
    id: String,
    after: String,
    parts: u32,
    /// Whether that commit ends inside a source transaction.
    pub(crate) unfinished: bool,
    /// Whether its last transaction is a copy.
    pub(crate) snapshot: bool,
}

fn random_id() -> String {
    format!("{:016x}", fastrand::u64(..))
}

impl StreamState {
    /// A new stream.
    pub fn new(topic: &str) -> Self {
        let stream = random_id();
        Self {
            topic: topic.to_owned(),
            id: stream.clone(),
            stream,
            commit: 0,
            after: String::new(),
            parts: 0,
            unfinished: false,
            snapshot: false,
        }
    }

    /// The seal of its latest commit.
    pub fn seal(&self, job: &str) -> Entry {
        let Self { stream, commit, id, after, parts, .. } = self.clone();
        Entry {
            version: VERSION,
            job: job.to_owned(),
            stream,
            commit,
            id,
            after,
            part: None,
            sealed: Some(parts),
        }
    }

    /// Moves on by one commit, and gives its parts, unsealed. With nothing to list it stays.
    pub fn advance(
        &mut self,
        job: &str,
        listing: &Listing,
        offsets: Offsets,
        producer: Option<(i64, i16)>,
        most_bytes: usize,
    ) -> Result<Vec<Entry>> {
        let parts = listing.parts(offsets, most_bytes)?;
        let Some(last) = parts.last().and_then(|part| part.transactions.last()) else {
            return Ok(Vec::new());
        };
        self.after = std::mem::replace(&mut self.id, random_id());
        (self.commit, self.parts, self.unfinished) =
            (self.commit + 1, parts.len() as u32, last.unfinished);
        self.snapshot = last.snapshot;
        Ok(parts
            .into_iter()
            .map(|part| Entry {
                part: Some(crate::Part { producer, ..part }),
                sealed: None,
                ..self.seal(job)
            })
            .collect())
    }
}

//! Reads a commit stream's topic, a commit at a time.
//!
//! Invariant: a start that the topic no longer reaches back to is an error, never a later start.

use std::collections::VecDeque;

use rowcast_commits::{Assembly, Commit, Entry, Wanted};
use rowcast_fault::{Fault, Result};
use rowcast_kafka::{Cluster, Fetching, Partition, ReadTo, Record};

use crate::{ConsumerSettings, Start, outlet::fetch};

/// A clone reads ahead by itself.
#[derive(Clone)]
pub(crate) struct Commits<'a> {
    cluster: &'a Cluster,
    partition: Partition,
    pub stream: u64,
    assembly: Assembly,
    fetched: VecDeque<Record>,
    next_offset: i64,
    end: i64,
}

impl<'a> Commits<'a> {
    pub async fn open(
        cluster: &'a Cluster,
        topic: &str,
        settings: &ConsumerSettings,
    ) -> Result<Self> {
        let partition = Partition { topic: topic.into(), index: 0 };
        let offsets = cluster.offsets(&partition, ReadTo::End).await?;
        let refuse = |fault: Fault| fault.at(format!("commit stream {topic}"));
        let Some(last) = cluster.latest(&partition, None, ReadTo::Stable).await? else {
            return Err(refuse(Fault::fatal(
                "it is empty: its records have expired, or no job has written it; start the job with --commit-stream first",
            )));
        };
        let last = Entry::parse(last.value.as_deref().unwrap_or_default()).map_err(|fault| {
            refuse(fault.with_fix("name the topic that the job logs as its commit stream"))
        })?;
        let stream = u64::from_str_radix(&last.stream, 16).unwrap_or_default();
        let (next_offset, wanted) = match settings.start {
            Start::First if offsets.start > 0 => {
                return Err(refuse(Fault::fatal(
                    "its first records have expired; pass a bookmark or, to do without them, --from oldest or --from latest",
                )));
            }
            Start::First => (0, Wanted::Number(1)),
            Start::Oldest => (offsets.start, Wanted::Any),
            Start::Latest => (offsets.end, Wanted::Any),
            Start::After(bookmark) if bookmark.stream != stream => {
                return Err(refuse(Fault::settings(format!(
                    "the bookmark is from another job, or from before job {:.200} was made anew; pass one from this stream, or none",
                    last.job
                ))));
            }
            Start::After(bookmark) if !(offsets.start..=offsets.end).contains(&bookmark.offset) => {
                return Err(refuse(gone(bookmark.offset)));
            }
            Start::After(bookmark) => (bookmark.offset, Wanted::Number(bookmark.commit)),
        };
        tracing::info!("reading the transactions of job {:.200}", last.job);
        let (assembly, end) = (
            Assembly::new(&last.stream, wanted),
            if settings.until_idle { offsets.end } else { i64::MAX },
        );
        Ok(Self {
            cluster,
            partition,
            stream,
            assembly,
            fetched: VecDeque::new(),
            next_offset,
            end,
        })
    }

    /// `None` at the end, if there is one. `before_waiting` is called before each request.
    pub async fn next(&mut self, mut before_waiting: impl FnMut()) -> Result<Option<Commit>> {
        let place = |fault: Fault| fault.at(format!("commit stream {}", self.partition.topic));
        loop {
            while let Some(record) = self.fetched.pop_front() {
                let commit = Entry::parse(record.value.as_deref().unwrap_or_default())
                    .and_then(|entry| self.assembly.add(record.offset, entry));
                if let Some(commit) =
                    commit.map_err(|fault| place(fault.at(format!("offset {}", record.offset))))?
                {
                    return Ok(Some(commit));
                }
            }
            if self.next_offset >= self.end {
                return Ok(None);
            }
            before_waiting();
            let how = Fetching { wait_milliseconds: 500, ..Fetching::COMMITTED };
            let (records, next) = fetch(self.cluster, &self.partition, self.next_offset, how)
                .await?
                .ok_or_else(|| place(gone(self.next_offset)))?;
            (self.fetched, self.next_offset) = (records.into(), next);
        }
    }
}

fn gone(offset: i64) -> Fault {
    Fault::fatal(format!(
        "it does not have offset {offset}, which has expired or was in an earlier topic of that name; load the consumer's data anew, and raise retention.ms"
    ))
}

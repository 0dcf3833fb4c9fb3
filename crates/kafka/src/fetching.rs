//! Reads partitions.
//!
//! Invariant: an offset that the log does not have is told to the caller, and never skipped.

use std::{ops::Range, sync::Arc};

use rowcast_fault::Result;

use crate::{
    Cluster, Partition, ReadTo, Record,
    code::Code,
    record_reader::committed_records,
    retry::{check_on, retrying},
    wire::{AllTopics, Fetch},
};

/// How to ask for records.
#[derive(Debug, Clone, Copy)]
pub struct Fetching {
    /// Whether to leave out open and aborted transactions.
    pub is_committed: bool,
    /// A first batch that is larger comes all the same.
    pub most_bytes: i32,
    /// How long the broker may wait for a first record.
    pub wait_milliseconds: i32,
}

impl Fetching {
    /// What is committed, without waiting.
    pub const COMMITTED: Self =
        Self { is_committed: true, most_bytes: 1 << 20, wait_milliseconds: 0 };
}

impl Cluster {
    /// Records from an offset on, and the offset to go on from. `None` if it is outside the log.
    pub async fn fetch(
        &self,
        partition: &Partition,
        offset: i64,
        how: Fetching,
    ) -> Result<Option<(Vec<Record>, i64)>> {
        let fetched = retrying(async |repeated| {
            if repeated || self.leader(partition).is_err() {
                self.find_leaders(&partition.topic).await?;
            }
            match self
                .link(&self.leader(partition)?)
                .request(&Fetch { partition, offset, how })
                .await?
            {
                (Code::OFFSET_OUT_OF_RANGE, _) => Ok(None),
                (code, fetched) => check_on(code, "Read", &partition.topic).map(|()| Some(fetched)),
            }
        });
        let read = async {
            let Some(fetched) = fetched.await? else { return Ok(None) };
            let (mut records, next) = committed_records(&fetched)?;
            records.retain(|record| record.offset >= offset);
            Result::Ok(Some((records, next.unwrap_or(offset).max(offset))))
        };
        read.await
            .map_err(|fault: rowcast_fault::Fault| fault.at(format!("cannot read {partition}")))
    }

    /// The offsets that a partition has.
    pub async fn offsets(&self, partition: &Partition, read_to: ReadTo) -> Result<Range<i64>> {
        let found = retrying(async |_| self.bounds(partition, read_to).await);
        found.await.map_err(|fault| fault.at(format!("cannot read {partition}")))
    }

    /// Every topic that we may see, by name, with its number of partitions.
    pub async fn all_topics(&self) -> Result<Vec<(Arc<str>, usize)>> {
        let topics = retrying(async |_| Ok(self.ask_any(&AllTopics).await?.topics)).await?;
        let mut topics = Vec::from_iter(
            topics.into_iter().map(|(name, _, leaders)| (Arc::from(name), leaders.len())),
        );
        topics.sort();
        Ok(topics)
    }
}

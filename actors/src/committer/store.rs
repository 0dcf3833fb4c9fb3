//! Where a job's checkpoint is committed.
//!
//! Invariant: if any target is Kafka, it is in the same transaction as the records. Files follow
//! the checkpoint wherever it is, so a job with both kinds of target still has one position.

use rowcast_fault::Result;
use rowcast_kafka::{Partition, Transactor};

use super::Checkpoint;
use crate::{disk::Disk, runtime::Worker};

pub(crate) const CHECKPOINT_FILE: &str = "checkpoint";

pub(crate) enum Store {
    Kafka(Transactor),
    Folder(Worker<Disk>),
    /// A dry run's.
    Nowhere,
}

impl Store {
    pub(super) async fn admit(mut self, partitions: Vec<Partition>) -> Result<Self> {
        if let Self::Kafka(transactor) = &mut self {
            transactor.add_partitions(partitions).await?;
        }
        Ok(self)
    }

    pub async fn commit(self, checkpoint: Checkpoint) -> Result<Self> {
        match self {
            Self::Kafka(transactor) => checkpoint.commit(transactor).await.map(Self::Kafka),
            Self::Folder(disk) => {
                disk.call(move |disk| {
                    disk.state.write(CHECKPOINT_FILE, checkpoint.to_json().as_bytes())
                })
                .await?;
                Ok(Self::Folder(disk))
            }
            Self::Nowhere => Ok(self),
        }
    }
}

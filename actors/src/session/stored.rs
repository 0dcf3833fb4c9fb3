//! Reads a job's checkpoint from outside.
//!
//! Invariant: the job is not disturbed. So what is read may be out of date at once, and is never
//! resumed from.

use std::{fs, io::ErrorKind, path::Path};

use rowcast_fault::{Fault, Result};
use rowcast_kafka::{Partition, ReadTo};
use rowcast_plan::JobPlan;

use super::brokers::{Brokers, Connected};
use crate::{
    committer::{CHECKPOINT_FILE, Checkpoint},
    disk::{StateFolder, failed},
};

pub(super) fn read_file(path: &Path) -> Result<Option<Vec<u8>>> {
    match fs::read(path) {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
        read => read.map(Some).map_err(failed("read", path)),
    }
}

/// `None` if the checkpoint is not in Kafka.
pub(super) async fn connect_to_checkpoint(plan: &JobPlan) -> Result<Option<Connected>> {
    match plan.has_checkpoint_topic() {
        true => Ok(Some(Brokers::open(plan)?.connect().await?)),
        false => Ok(None),
    }
}

pub(super) async fn stored_checkpoint(
    plan: &JobPlan,
    kafka: Option<&Connected>,
) -> Result<Option<Checkpoint>> {
    let partition = Partition { topic: plan.checkpoint_topic.as_str().into(), index: 0 };
    let stored = match kafka.filter(|_| plan.has_checkpoint_topic()) {
        Some(kafka) if !kafka.writer.topic_exists(&partition.topic).await? => None,
        Some(kafka) => {
            kafka.reader.latest_value(&partition, plan.name.as_bytes(), ReadTo::Stable).await?
        }
        None => read_file(&StateFolder::path_in(&plan.state_folder, &plan.name, CHECKPOINT_FILE))?,
    };
    stored.map(|bytes| Checkpoint::parse(&bytes)).transpose()
}

/// For a command that needs the job to have run.
pub(super) fn never_ran(plan: &JobPlan) -> Fault {
    Fault::settings(format!(
        "job {} has no checkpoint; give the very arguments that it runs with",
        plan.name
    ))
}

//! Removes what a job created: its slot, its publications and its checkpoint.
//!
//! Invariant: the checkpoint goes last, because it is the only record of whose the slot is. So a
//! removal that is interrupted can be run again. Data topics are never touched.

use std::{rc::Rc, sync::Arc};

use rowcast_fault::Result;
use rowcast_kafka::Cluster;
use rowcast_plan::JobPlan;
use rowcast_source::postgres::Remover;

use super::ownership::Ownership;

/// Removes a stopped job, and says what it did, a line each.
pub fn remove(plan: JobPlan) -> Result<Vec<String>> {
    super::on_actor_thread(async || {
        let plan = Rc::new(plan);
        let source = Remover::connect(plan.source.clone()).await?;
        let cluster = Cluster::connect(&plan.target.brokers, &plan.transactional_id).await?;
        let topic: Arc<str> = plan.checkpoint_topic.as_str().into();
        if !cluster.topic_exists(&topic).await? {
            return source.remove(None).await;
        }
        let (transactor, checkpoint) = Ownership::new(plan.clone()).take(&cluster).await?;
        let mut report = source.remove(checkpoint.bookmark.as_ref()).await?;
        // A topic under another name may have come to hold other jobs' checkpoints as well.
        if checkpoint.created_topic && plan.has_own_checkpoint_topic() {
            cluster.delete_topic(&topic).await?;
            report.push(format!("dropped checkpoint topic {topic}"));
        } else {
            transactor.commit(plan.name.as_bytes(), None).await?;
            report.push(format!("dropped the checkpoint, and kept its topic {topic}"));
        }
        Ok(report)
    })
}

//! Moves a stopped job's position, when its owner means to lose what lies between.
//!
//! Invariant: nothing is fenced or changed until the source has found the job stopped and the place
//! good, and the job's name has been repeated.

use std::rc::Rc;

use rowcast_fault::{Fault, Result};
use rowcast_monitor::now;
use rowcast_plan::JobPlan;

use super::{
    ownership::Ownership,
    stored::{connect_to_checkpoint, never_ran, stored_checkpoint},
};
use crate::{
    committer::{Checkpoint, Store},
    disk::{Disk, StateFolder},
    runtime::Worker,
};

/// Gives the old position and the new one, in the source's words.
pub fn reset(plan: JobPlan, to: &str, is_meant: bool) -> Result<[String; 2]> {
    super::on_actor_thread(async || {
        let (kafka, plan) = (connect_to_checkpoint(&plan).await?, Rc::new(plan));
        let stored =
            stored_checkpoint(&plan, kafka.as_ref()).await?.ok_or_else(|| never_ran(&plan))?;
        let mut bookmark = stored.bookmark.ok_or_else(|| never_ran(&plan))?;
        if stored.commit_stream.is_some()
            && bookmark.progress.position.is_some_and(|at| at.ordinal > 0)
        {
            return Err(Fault::settings(
                "the job stopped inside a transaction, whose end its commit stream's consumers wait for; run it once with --end-commit-stream first",
            ));
        }
        let from = plan.source.gauge().read(&bookmark.progress).await?.position;
        let from = from.unwrap_or_else(|| "the start".into());
        let tried = plan.source.reset(&mut bookmark, to, false).await?;
        if !is_meant {
            return Ok([from, tried]);
        }
        let (store, mut checkpoint) = match &kafka {
            Some(kafka) => Ownership::new(plan.clone()).take(kafka).await?,
            None => {
                let state = StateFolder::lock(&plan.state_folder, &plan.name)?;
                let checkpoint = Checkpoint::read_from(&state)?.ok_or_else(|| never_ran(&plan))?;
                (Store::Folder(Worker::start("disk", Disk::new(state))?), checkpoint)
            }
        };
        let bookmark = checkpoint.bookmark.as_mut().ok_or_else(|| never_ran(&plan))?;
        let place = plan.source.reset(bookmark, to, true).await?;
        checkpoint.as_of =
            Some(now()).filter(|_| to.eq_ignore_ascii_case("now")).or(checkpoint.as_of);
        store.commit(checkpoint).await.map(|_| [from, place])
    })
}

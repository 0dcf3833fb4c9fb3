//! `rowcast drop`: removes what a job created.

use rowcast_fault::Result;

use crate::{job_arguments::NamedJob, terminal::say};

pub fn run(job: NamedJob) -> Result<()> {
    let plan = job.plan("drop")?;
    let name = plan.name.clone();
    let report = rowcast_actors::remove(plan)?;
    if report.is_empty() {
        say(format_args!("job {name}: nothing to drop"));
    }
    report.iter().for_each(|line| say(format_args!("job {name}: {line}")));
    Ok(())
}

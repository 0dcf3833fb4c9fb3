//! `rowcast drop`: removes what a job created.

use rowcast_fault::{Fault, Result};
use rowcast_plan::JobPlan;

use crate::terminal::say;

pub fn run(plan: JobPlan) -> Result<()> {
    if plan.dry_run {
        return Err(Fault::settings("drop has no --dry-run; nothing was removed"));
    }
    let name = plan.name.clone();
    let report = rowcast_actors::remove(plan)?;
    if report.is_empty() {
        say(format_args!("job {name}: nothing to drop"));
    }
    report.iter().for_each(|line| say(format_args!("job {name}: {line}")));
    Ok(())
}

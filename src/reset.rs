//! `rowcast reset`: moves a stopped job's position.

use clap::Args;
use rowcast_fault::{Fault, Result};

use crate::{job_arguments::NamedJob, terminal::say};

#[derive(Args)]
pub struct ResetArguments {
    /// `now`, or a log position such as 0/16B3748; for MySQL, FILE:POSITION, a set of GTIDs, or `next` to pass one transaction
    #[arg(long, value_name = "POSITION")]
    to: String,
    /// The job's name again; without it nothing is done
    #[arg(long, value_name = "JOB")]
    confirm: Option<String>,
    #[command(flatten)]
    job: NamedJob,
}

pub fn run(ResetArguments { to, confirm, job }: ResetArguments) -> Result<()> {
    let plan = job.plan("reset")?;
    let (name, is_meant) = (plan.name.clone(), confirm.as_ref() == Some(&plan.name));
    let [from, to] = rowcast_actors::reset(plan, &to, is_meant)?;
    if !is_meant {
        return Err(Fault::settings(format!(
            "this would move job {name} from {from} to {to}, and the changes between would never be sent; if that is meant, add --confirm {name}"
        )));
    }
    say(format_args!(
        "job {name}: moved from {from} to {to}; `rowcast snapshot` would send the tables' rows as they are now"
    ));
    Ok(())
}

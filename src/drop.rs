//! `rowcast drop`: removes what a job created.

use clap::Args;
use rowcast_fault::{Fault, Result};
use rowcast_plan::{Compiled, Given, JobArguments, JobPlan, ScriptArguments};

use crate::{environment, terminal::say};

#[derive(Args)]
pub struct DropArguments {
    /// The job's source, or its script
    #[arg(id = "SOURCE|SCRIPT")]
    first: String,
    /// Its target, or the script's parameters
    #[arg(id = "TARGET|NAME=VALUE")]
    rest: Vec<String>,
    #[command(flatten)]
    options: Given,
}

pub fn run(DropArguments { first, rest, options }: DropArguments) -> Result<()> {
    let plan = match &rest[..] {
        [target] if !target.split('/').next().unwrap_or_default().contains('=') => {
            JobPlan::replicate(
                &JobArguments { source: first, target: target.clone(), options },
                &environment,
            )?
        }
        _ => {
            Compiled::new(
                &ScriptArguments { script: first, parameters: rest, options },
                &environment,
            )?
            .plan
        }
    };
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

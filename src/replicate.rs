//! `rowcast replicate`: runs a job until it ends or a signal stops it, and sums it up.

use std::time::Instant;

use indicatif::HumanCount;
use rowcast_actors::{Control, Counts};
use rowcast_fault::{Fault, Result};
use rowcast_plan::JobPlan;
use signal_hook::{
    consts::{SIGINT, SIGTERM},
    iterator::Signals,
};

use crate::terminal::{Terminal, say};

pub fn run(plan: JobPlan, terminal: &Terminal) -> Result<()> {
    let (control, started) = (Control::default(), Instant::now());
    let (name, dry_run) = (plan.name.clone(), plan.dry_run);
    stop_on_signals(control.clone())?;
    let result = terminal.show_snapshot(&control, dry_run, || rowcast_actors::run(plan, &control));

    let counts = control.committed();
    if result.is_ok() || counts != Counts::default() {
        let Counts { copied, inserts, updates, deletes, truncates } = counts;
        let [copied, inserts, updates, deletes, truncates] =
            [copied, inserts, updates, deletes, truncates].map(HumanCount);
        say(format_args!(
            "job {name} {} in {:.1} s: {copied} rows copied, {inserts} inserted, {updates} updated, \
             {deletes} deleted, {truncates} tables truncated",
            if dry_run { "printed" } else { "committed" },
            started.elapsed().as_secs_f64()
        ));
    }
    result
}

/// The first signal asks for a clean stop. The second ends the process, which loses nothing either.
fn stop_on_signals(control: Control) -> Result<()> {
    let mut signals = Signals::new([SIGINT, SIGTERM])
        .map_err(|error| Fault::fatal(format!("cannot handle signals: {error}")))?;
    std::thread::spawn(move || {
        let mut signals = signals.forever();
        signals.next();
        control.stop();
        tracing::info!("stopping; signal again to stop at once");
        signals.next();
        std::process::exit(1);
    });
    Ok(())
}

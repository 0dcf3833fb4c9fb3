//! The `rowcast` command.
//!
//! Invariant: data goes to standard output and all else to standard error. The status is 0 when
//! done, 1 for a failure while running, and 2 for bad arguments or settings.

mod drop;
mod replicate;
mod terminal;

use std::process::ExitCode;

use clap::{Parser, Subcommand};
use rowcast_fault::{Result, Severity};
use rowcast_plan::{JobArguments, JobPlan};
use terminal::Terminal;

/// Change data capture into Kafka, exactly once
#[derive(Parser)]
#[command(name = "rowcast", version)]
struct CommandLine {
    #[command(subcommand)]
    command: Command,
    /// Also log each table, retry and pause
    #[arg(long, short, global = true)]
    verbose: bool,
}

#[derive(Subcommand)]
enum Command {
    /// Copy a database's tables into Kafka, then follow their changes
    Replicate(JobArguments),
    /// Remove the slot, publications and checkpoint that a job created; takes the job's arguments
    Drop(JobArguments),
}

fn main() -> ExitCode {
    // A panic on any thread ends the process, and with the status of any other failure.
    std::panic::set_hook(Box::new(|panic| {
        terminal::say(format_args!("error: {panic}; this is a bug in Rowcast"));
        std::process::exit(1);
    }));
    let command_line = match CommandLine::try_parse() {
        Ok(command_line) => command_line,
        Err(error) if !error.use_stderr() => error.exit(),
        Err(error) => {
            let arguments = std::env::args_os().map(|word| word.to_string_lossy().into_owned());
            terminal::say(
                rowcast_plan::usage_message(&error, &Vec::from_iter(arguments)).trim_end(),
            );
            return ExitCode::from(2);
        }
    };
    let terminal = Terminal::start(command_line.verbose);
    let result = match command_line.command {
        Command::Replicate(arguments) => {
            plan(&arguments).and_then(|plan| replicate::run(plan, &terminal))
        }
        Command::Drop(arguments) => plan(&arguments).and_then(drop::run),
    };
    match result {
        Ok(()) => ExitCode::SUCCESS,
        Err(fault) => {
            terminal::say(format_args!("error: {fault}"));
            ExitCode::from(if fault.severity == Severity::Settings { 2 } else { 1 })
        }
    }
}

fn plan(arguments: &JobArguments) -> Result<JobPlan> {
    JobPlan::replicate(arguments, |name| std::env::var(name).ok())
}

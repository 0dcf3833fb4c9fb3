//! A job from start to end: set-up, recovery, ownership and removal.

mod brokers;
mod check;
mod checkpoint_topic;
mod inspection;
mod ownership;
mod pipeline;
mod removal;
mod requests;
mod reset;
mod snapshot;
mod standby;
mod status;
mod stored;
mod supervisor;

pub use check::check;
pub use inspection::inspect;
pub use removal::remove;
pub use reset::reset;
use rowcast_fault::{Fault, Result};
use rowcast_source::remote::PublisherSettings;
pub use snapshot::request_snapshot;
pub use status::{Status, status};
pub use supervisor::run;

use crate::Control;

/// Serves subscribers until it is stopped. They go on from their checkpoints at the next start.
pub fn publish(settings: PublisherSettings, control: &Control) -> Result<()> {
    on_actor_thread(async || {
        tokio::select! {
            served = rowcast_source::remote::publish(settings) => served,
            () = control.stopping() => Ok(()),
        }
    })
}

/// Runs on a thread of its own, so that the caller may be inside any runtime or none.
fn on_actor_thread<T: Send, F: Future<Output = Result<T>>>(
    work: impl FnOnce() -> F + Send,
) -> Result<T> {
    std::thread::scope(|scope| {
        let thread = std::thread::Builder::new().name("pipeline".to_owned());
        let thread = thread.spawn_scoped(scope, || actix::System::new().block_on(work()));
        let thread =
            thread.map_err(|error| Fault::fatal(format!("cannot start a thread: {error}")))?;
        thread
            .join()
            .unwrap_or_else(|_| Err(Fault::fatal("the job panicked; this is a bug in Rowcast")))
    })
}

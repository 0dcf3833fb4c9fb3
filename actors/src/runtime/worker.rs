//! A thread for calls that block, so that the actors' thread keeps answering the source.
//!
//! Invariant: one call is outstanding at a time. The thread ends after its owner is dropped, and
//! nobody waits for that, so a call that hangs cannot hold up a stop.

use crossbeam_channel::{Sender, bounded};
use rowcast_fault::{Fault, Result};
use tokio::sync::oneshot;

pub(crate) struct Worker<Request, Reply> {
    name: &'static str,
    requests: Sender<(Request, oneshot::Sender<Reply>)>,
}

impl<Request: Send + 'static, Reply: Send + 'static> Worker<Request, Reply> {
    pub fn start(
        name: &'static str,
        mut work: impl FnMut(Request) -> Reply + Send + 'static,
    ) -> Result<Self> {
        let (requests, queue) = bounded::<(Request, oneshot::Sender<Reply>)>(1);
        let thread = std::thread::Builder::new().name(name.to_owned()).spawn(move || {
            for (request, reply) in queue {
                reply.send(work(request)).ok();
            }
        });
        thread.map_err(|error| Fault::fatal(format!("cannot start the {name} thread: {error}")))?;
        Ok(Self { name, requests })
    }

    pub async fn call(&mut self, request: Request) -> Result<Reply> {
        let (reply, answer) = oneshot::channel();
        // A request that is not taken drops `reply`, which shows below.
        self.requests.try_send((request, reply)).ok();
        answer.await.map_err(|_| Fault::fatal(format!("the {} thread has ended", self.name)))
    }
}

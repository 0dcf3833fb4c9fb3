//! The registry cache: a running job's only caller of the schema registry.
//!
//! Invariant: a layout's schema is settled once in the life of a process. The cache outlives
//! recoveries, so a registry outage holds the job up only when a table's layout changes.

use std::collections::HashMap;

use rowcast_fault::{Fault, Result};
use rowcast_registry::{Agreed, Registry, RegistrySettings, Wanted};
use tokio::sync::oneshot;

use crate::runtime::{Crew, Mailbox, Stage, StageActor, Worker};

struct RegistryCache {
    agreed: HashMap<Wanted, Agreed>,
    registry: Worker<Registry>,
}

impl Stage for RegistryCache {
    const ROLE: &'static str = "registry cache";
    type Input = (Wanted, oneshot::Sender<Result<Agreed>>);

    /// A refusal goes to the asker, whose pipeline it ends.
    async fn handle(&mut self, (wanted, reply): Self::Input) -> Result<()> {
        let layout = Wanted { dropped: Vec::new(), ..wanted.clone() };
        let agreed = match self.agreed.get(&layout) {
            Some(agreed) => Ok(agreed.clone()),
            None => self.registry.call(move |registry| registry.agree(&wanted)).await,
        };
        self.agreed.extend(agreed.as_ref().ok().map(|agreed| (layout, agreed.clone())));
        reply.send(agreed).ok();
        Ok(())
    }
}

/// The way to the cache.
#[derive(Clone)]
pub(crate) struct SchemaIds(Mailbox<StageActor<RegistryCache>>);

impl SchemaIds {
    pub fn start(settings: RegistrySettings, crew: &Crew) -> Result<Self> {
        let registry = Worker::start("registry", Registry::new(settings)?)?;
        Ok(Self(RegistryCache { agreed: HashMap::new(), registry }.start(crew)))
    }

    pub async fn get(&self, wanted: Wanted) -> Result<Agreed> {
        let (reply, agreed) = oneshot::channel();
        self.0.send((wanted, reply)).await;
        agreed.await.unwrap_or_else(|_| Err(Fault::fatal("the registry cache has ended")))
    }
}

//! The registry cache: the only caller of the schema registry.
//!
//! Invariant: a schema is registered once in the life of a process. The cache outlives
//! recoveries, so a registry outage holds the job up only when a table's layout changes.

use std::collections::HashMap;

use rowcast_fault::{Fault, Result};
use rowcast_registry::{Registry, RegistryUrl};
use tokio::sync::oneshot;

use crate::runtime::{Crew, Mailbox, Stage, StageActor, Worker};

/// A subject, and a schema's text.
type Entry = (String, String);

struct RegistryCache {
    ids: HashMap<Entry, i32>,
    registry: Worker<Entry, Result<i32>>,
}

impl Stage for RegistryCache {
    const ROLE: &'static str = "registry cache";
    type Input = (Entry, oneshot::Sender<Result<i32>>);

    /// A refusal goes to the asker, whose pipeline it ends.
    async fn handle(&mut self, (entry, reply): Self::Input) -> Result<()> {
        let id = match self.ids.get(&entry) {
            Some(&id) => Ok(id),
            None => self.registry.call(entry.clone()).await?,
        };
        self.ids.extend(id.as_ref().ok().map(|&id| (entry, id)));
        reply.send(id).ok();
        Ok(())
    }
}

/// The way to the cache.
#[derive(Clone)]
pub(crate) struct SchemaIds(Mailbox<StageActor<RegistryCache>>);

impl SchemaIds {
    pub fn start(url: RegistryUrl, crew: &Crew) -> Result<Self> {
        let registry = Registry::new(url);
        let register = move |(subject, schema): Entry| registry.register(&subject, &schema);
        let registry = Worker::start("registry", register)?;
        Ok(Self(RegistryCache { ids: HashMap::new(), registry }.start(crew)))
    }

    pub async fn get(&self, subject: String, schema: String) -> Result<i32> {
        let (reply, id) = oneshot::channel();
        self.0.send(((subject, schema), reply)).await;
        id.await.unwrap_or_else(|_| Err(Fault::fatal("the registry cache has ended")))
    }
}

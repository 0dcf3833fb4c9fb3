//! Talks to the transaction coordinator.
//!
//! Invariant: after a commit whose reply was lost, this epoch starts no other transaction. The
//! lost request might still arrive, and would commit half of the next one.

use std::{cell::RefCell, rc::Rc, sync::Arc};

use rowcast_fault::{Fault, Result, failpoint};

use crate::{
    Appender, Cluster, Partition, ProducerIdentity, Stamp,
    code::Code,
    link::Link,
    retry::{Setback, check, check_on, retrying},
    wire::{AddPartitions, EndTransaction, FindCoordinator, InitProducer, Request},
};

/// What the coordinator thinks of an epoch.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Standing {
    /// Nobody has fenced it.
    Current,
    /// Another producer fenced it, or its transaction expired.
    Superseded,
}

struct Coordinator {
    cluster: Rc<Cluster>,
    transactional_id: Arc<str>,
    link: RefCell<Option<Rc<Link>>>,
}

impl Coordinator {
    fn new(cluster: &Rc<Cluster>) -> Self {
        let transactional_id = cluster.transactional_id.clone().unwrap_or_default();
        Self { cluster: cluster.clone(), transactional_id, link: RefCell::default() }
    }

    /// Taken, not borrowed: unless [`Self::check`] puts it back, the next attempt looks it up.
    async fn find(&self) -> Result<Rc<Link>, Setback> {
        if let Some(link) = self.link.take() {
            return Ok(link);
        }
        let request = FindCoordinator { transactional_id: &self.transactional_id };
        let (code, address) = self.cluster.ask_any(&request).await?;
        check(code).map(|()| self.cluster.link(&address))
    }

    fn check(&self, link: Rc<Link>, code: Code) -> Result<(), Setback> {
        if matches!(code, Code::NONE | Code::CONCURRENT_TRANSACTIONS) {
            self.link.replace(Some(link));
        }
        check(code)
    }

    async fn ask<R: Request>(&self, request: &R) -> Result<(Rc<Link>, R::Reply), Setback> {
        let link = self.find().await?;
        let reply = link.request(request).await?;
        Ok((link, reply))
    }

    async fn next_epoch(&self) -> Result<ProducerIdentity> {
        let request = InitProducer {
            transactional_id: Some(&self.transactional_id),
            timeout_milliseconds: self.cluster.client.settings.transaction_timeout.as_millis()
                as i32,
        };
        let identity = retrying(async |_| {
            let (link, (code, identity)) = self.ask(&request).await?;
            self.check(link, code).map(|()| identity)
        });
        identity.await.map_err(|fault| {
            let fault = fault.at(format!("cannot take transactional id {}", self.transactional_id));
            match fault.is_transient() {
                true => fault.with_fix(
                    "a cluster of fewer than three brokers needs a lower \
                     transaction.state.log.replication.factor and transaction.state.log.min.isr",
                ),
                false => fault,
            }
        })
    }
}

/// One epoch of the cluster's transactional id.
pub struct Transactor {
    coordinator: Coordinator,
    identity: ProducerIdentity,
    /// Where each transaction's last record goes.
    checkpoint: Appender,
    /// Whether the coordinator has been told of the present transaction.
    begun: bool,
}

impl Transactor {
    /// Shuts out every earlier epoch, and waits until its open transaction has ended.
    pub async fn fence(cluster: &Rc<Cluster>, checkpoint: Partition) -> Result<Self> {
        let coordinator = Coordinator::new(cluster);
        let identity = coordinator.next_epoch().await?;
        failpoint::reach("fenced");
        let checkpoint = Appender::new(cluster, checkpoint, Stamp::Transactional(identity));
        Ok(Self { coordinator, identity, checkpoint, begun: false })
    }

    /// Aborts the open transaction, if any, of an epoch that will not be used again.
    ///
    /// This fences nobody: the coordinator refuses it if the epoch is not the current one.
    pub async fn abort(cluster: &Rc<Cluster>, identity: ProducerIdentity) -> Result<Standing> {
        let coordinator = Coordinator::new(cluster);
        let transactional_id = &coordinator.transactional_id;
        let request = EndTransaction { transactional_id, identity, commit: false };
        retrying(async |_| match coordinator.ask(&request).await? {
            (_, code) if code.is_fenced() => Ok(Standing::Superseded),
            (_, Code::INVALID_TRANSACTION_STATE) => Ok(Standing::Current),
            (link, code) => coordinator.check(link, code).map(|()| Standing::Current),
        })
        .await
    }

    /// What this epoch's batches are stamped with.
    pub fn identity(&self) -> ProducerIdentity {
        self.identity
    }

    /// Adds partitions to the open transaction, opening one if need be.
    pub async fn add_partitions(&mut self, mut partitions: Vec<Partition>) -> Result<()> {
        if !self.begun {
            partitions.push(self.checkpoint.partition.clone());
        }
        partitions.sort();
        let transactional_id = &self.coordinator.transactional_id;
        let request =
            AddPartitions { transactional_id, identity: self.identity, partitions: &partitions };
        retrying(async |_| {
            let (link, topics) = self.coordinator.ask(&request).await?;
            let codes = topics.iter().flat_map(|(topic, partitions)| {
                partitions.iter().map(move |&(_, code)| (topic, code))
            });
            // One bad partition makes the others "not attempted"; its own code is the cause.
            let failures = codes.filter(|&(_, code)| code != Code::NONE);
            match failures.min_by_key(|&(_, code)| code == Code::NOT_ATTEMPTED) {
                Some((topic, code @ Code::TOPIC_NOT_AUTHORIZED)) => check_on(code, "Write", topic),
                Some((topic, code)) => self.coordinator.check(link, code).map_err(|setback| {
                    setback.at(format!("cannot add topic {topic} to the transaction"))
                }),
                None => self.coordinator.check(link, Code::NONE),
            }
        })
        .await?;
        failpoint::reach("partitions-added");
        self.begun = true;
        Ok(())
    }

    /// Writes the checkpoint record and commits. Every other batch must have been acknowledged.
    ///
    /// Takes `self`, so that an epoch with an unclear outcome cannot be used again.
    pub async fn commit(mut self, key: &[u8], value: Option<&[u8]>) -> Result<Self> {
        if !self.begun {
            self.add_partitions(Vec::new()).await?;
        }
        failpoint::reach("records-written");
        self.checkpoint.append(Some(key), value).await?;
        failpoint::reach("checkpoint-written");
        let transactional_id = &self.coordinator.transactional_id;
        let request = EndTransaction { transactional_id, identity: self.identity, commit: true };
        let committed = retrying(async |_| {
            let link = self.coordinator.find().await?;
            let code = link.lease().await?.request_now(&request).await.map_err(Setback::GiveUp)?;
            self.coordinator.check(link, code)
        });
        committed.await.map_err(|fault: Fault| fault.at("cannot commit"))?;
        failpoint::reach("committed");
        self.begun = false;
        Ok(self)
    }
}

impl Cluster {
    /// Those of the ACLs for a checkpoint that are seen to be missing without changing anything.
    pub async fn missing_acls(&self, checkpoint_topic: &Arc<str>) -> Result<Vec<String>> {
        let mut missing = Vec::new();
        if let Some(transactional_id) = &self.transactional_id
            && self.ask_any(&FindCoordinator { transactional_id }).await?.0
                == Code::ID_NOT_AUTHORIZED
        {
            missing.push(format!("Write and Describe on TransactionalId {transactional_id}"));
        }
        let topics = self.metadata(std::slice::from_ref(checkpoint_topic)).await?.topics;
        if topics.iter().any(|(_, code, _)| *code == Code::TOPIC_NOT_AUTHORIZED) {
            missing.push(format!(
                "Read, Write and Describe on Topic {checkpoint_topic}, with Create unless it exists"
            ));
        }
        Ok(missing)
    }
}

#[cfg(test)]
mod model_broker;
#[cfg(test)]
mod tests;

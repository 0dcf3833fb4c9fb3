//! Finds the broker that coordinates a transactional id or a group.
//!
//! Invariant: it is remembered only while its answers show that it still does.

use std::{cell::RefCell, rc::Rc, sync::Arc};

use crate::{
    Cluster,
    code::Code,
    link::Link,
    retry::{Setback, check},
    wire::{FindCoordinator, Request},
};

pub(crate) struct Coordinator {
    pub cluster: Rc<Cluster>,
    /// The transactional id, or the group.
    pub key: Arc<str>,
    is_group: bool,
    link: RefCell<Option<Rc<Link>>>,
}

impl Coordinator {
    /// Of the cluster's own transactional id.
    pub fn new(cluster: &Rc<Cluster>) -> Self {
        Self::of_transactions(cluster, cluster.transactional_id.as_deref().unwrap_or_default())
    }

    pub fn of_transactions(cluster: &Rc<Cluster>, id: &str) -> Self {
        Self { cluster: cluster.clone(), key: id.into(), is_group: false, link: RefCell::default() }
    }

    pub fn of_group(cluster: &Rc<Cluster>, group: &str) -> Self {
        Self { is_group: true, ..Self::of_transactions(cluster, group) }
    }

    /// Taken, not borrowed: unless [`Self::check`] puts it back, the next attempt looks it up.
    pub async fn find(&self) -> Result<Rc<Link>, Setback> {
        if let Some(link) = self.link.take() {
            return Ok(link);
        }
        let request = FindCoordinator { key: &self.key, is_group: self.is_group };
        let (code, address) = self.cluster.ask_any(&request).await?;
        check(code).map(|()| self.cluster.link(&address))
    }

    pub fn check(&self, link: Rc<Link>, code: Code) -> Result<(), Setback> {
        if matches!(code, Code::NONE | Code::CONCURRENT_TRANSACTIONS) || code.ends_generation() {
            self.link.replace(Some(link));
        }
        check(code)
    }

    pub async fn ask<R: Request>(&self, request: &R) -> Result<(Rc<Link>, R::Reply), Setback> {
        let link = self.find().await?;
        let reply = link.request(request).await?;
        Ok((link, reply))
    }
}

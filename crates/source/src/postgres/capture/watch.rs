//! Looks at the catalog now and then, for what the log does not tell: tables and partitions that
//! have come since the survey.
//!
//! Invariant: a table is marked as one to copy before any of its changes is held back, so no
//! checkpoint lies past such a change without the mark. None is held back once one has been sent,
//! since a copy brings no deletes.

use std::{
    collections::{BTreeMap, BTreeSet},
    rc::Rc,
    time::Duration,
};

use rowcast_change::{TableId, TableName};
use rowcast_fault::Result;
use tokio::time::Instant;

use crate::postgres::{
    PostgresSettings,
    client::Connection,
    frames::{Frame, PostgresFrames},
    setup::{Listed, Partitions, Publications, Scope, newcomer},
};

const LEAST_PAUSE: Duration = Duration::from_secs(2);
/// Times what a look took, so that a large catalog costs the stream 2% at most.
const PAUSE_FACTOR: u32 = 50;

pub(crate) struct Watch {
    settings: PostgresSettings,
    scope: Rc<Scope>,
    due: Instant,
    surveyed_partitions: Vec<Partitions>,
    partitions: BTreeSet<TableId>,
    /// Tables that may have had rows which the stream has not sent: they were there at the survey,
    /// or in the log under a name that is not selected.
    older: BTreeSet<TableId>,
    /// New tables that need no copy.
    whole: BTreeSet<TableId>,
    joining: BTreeSet<TableId>,
    sent: BTreeSet<TableId>,
    warned: BTreeSet<TableId>,
    /// Whether the job has to be set up anew.
    pub is_outdated: bool,
}

fn partitions(listed: &BTreeMap<TableId, Listed>) -> BTreeSet<TableId> {
    listed.values().filter(|table| table.root != table.id).map(|table| table.id).collect()
}

impl Watch {
    pub fn new(
        settings: PostgresSettings,
        scope: Rc<Scope>,
        listed: &BTreeMap<TableId, Listed>,
        sent: BTreeSet<TableId>,
    ) -> Self {
        Self {
            due: Instant::now() + LEAST_PAUSE,
            surveyed_partitions: Partitions::all(&scope, listed),
            partitions: partitions(listed),
            older: listed.keys().copied().collect(),
            whole: BTreeSet::new(),
            joining: BTreeSet::new(),
            // The survey has.
            warned: listed.keys().copied().filter(|&id| scope.follows(id).is_some()).collect(),
            is_outdated: false,
            sent,
            settings,
            scope,
        }
    }

    pub async fn look_if_due(
        &mut self,
        sql: &mut Connection,
        frames: &mut PostgresFrames,
    ) -> Result<()> {
        if self.settings.until_idle || self.is_outdated || Instant::now() < self.due {
            return Ok(());
        }
        // Listing a publication locks its tables, and the stream is not to wait for VACUUM FULL.
        sql.run("SET lock_timeout = '100ms'").await?;
        let looked = self.look(sql, frames).await;
        sql.run("SET lock_timeout = 0").await?;
        match looked {
            Err(fault) if fault.is_transient() => self.due = Instant::now() + LEAST_PAUSE,
            other => other?,
        }
        Ok(())
    }

    /// Hears of a table in the log, and tells whether its changes are to be sent.
    pub async fn wants(
        &mut self,
        (id, name): (TableId, &TableName),
        sql: &mut Connection,
        frames: &mut PostgresFrames,
    ) -> Result<bool> {
        let is_known = self.scope.follows(id) == Some(true)
            || [&self.partitions, &self.whole, &self.joining]
                .iter()
                .any(|known| known.contains(&id));
        if !self.settings.tables.contains(name) {
            self.older.insert(id);
            self.whole.remove(&id);
        } else if !is_known {
            self.look(sql, frames).await?;
        }
        let is_held_back = self.joining.contains(&id) && !self.sent.contains(&id);
        let is_wanted = self.scope.wants(id, name) && !is_held_back;
        self.sent.extend(is_wanted.then_some(id));
        Ok(is_wanted)
    }

    async fn look(&mut self, sql: &mut Connection, frames: &mut PostgresFrames) -> Result<()> {
        let (started, listed) = (Instant::now(), Listed::all(sql, &self.settings).await?);
        self.partitions = partitions(&listed);
        self.is_outdated |= Partitions::all(&self.scope, &listed) != self.surveyed_partitions;
        let is_settled = |id| self.whole.contains(id) || self.joining.contains(id);
        let lacked = Vec::from_iter(
            listed.values().filter(|table| self.scope.lacks(table) && !is_settled(&table.id)),
        );
        if !lacked.is_empty() {
            let publications =
                Publications::find(sql, self.settings.publication_names(), &self.settings.job)
                    .await?;
            for table in lacked {
                if self.joins(sql, table, &listed, &publications).await? {
                    tracing::info!("table {} joins the job", table.name());
                    frames.push(Frame::CopyStarted(table.id));
                    self.joining.insert(table.id);
                    self.is_outdated = true;
                }
            }
        }
        self.due = Instant::now() + LEAST_PAUSE.max(started.elapsed() * PAUSE_FACTOR);
        Ok(())
    }

    async fn joins(
        &mut self,
        sql: &mut Connection,
        table: &Listed,
        listed: &BTreeMap<TableId, Listed>,
        publications: &Publications,
    ) -> Result<bool> {
        // SET LOGGED rewrites a table, and its rows from before are in no log.
        let is_as_created = table.logged && (table.partitioned || table.file == table.id);
        let is_published = publications.published(table.id).is_some();
        let is_whole =
            publications.have_all_tables() && is_as_created && !self.older.contains(&table.id);
        if is_whole || (is_published && !self.settings.copies_newcomers) {
            if !is_whole {
                newcomer::log_no_copy(table);
            }
            self.whole.insert(table.id);
            return Ok(false);
        }
        match newcomer::admit(sql, &self.settings, table, listed, publications).await {
            Ok(_) => Ok(is_published || !newcomer::is_locked(sql, table.id).await?),
            Err(fault) if fault.is_transient() => Err(fault),
            Err(fault) => {
                if self.warned.insert(table.id) {
                    let lack = if is_published {
                        "its existing rows cannot be copied"
                    } else {
                        "it cannot be replicated"
                    };
                    tracing::warn!("table {} is new, and {lack} yet: {fault}", table.name());
                }
                Ok(false)
            }
        }
    }
}

//! Gives each table its topic, its schema id and its compiled encoder.
//!
//! Invariant: all three are settled before the first record of a layout, so the path of a row has
//! nothing to wait for.

use std::{collections::HashMap, rc::Rc, sync::Arc};

use rowcast_change::{Change, ChangeBatch, Table, TableId};
use rowcast_fault::{Fault, Result};
use rowcast_format::{AvroSchema, Scratch, TableEncoder};
use rowcast_kafka::{Cluster, Topic};
use rowcast_plan::{JobPlan, Placement};
use rustc_hash::FxHashMap;

use super::outbox::{Destination, Outbox};
use crate::registry_cache::SchemaIds;

pub(crate) struct Router {
    plan: Rc<JobPlan>,
    cluster: Rc<Cluster>,
    schema_ids: Option<SchemaIds>,
    /// The table of a job that has only one.
    sole_table: Option<TableId>,
    /// Each topic, with the outbox's number for it.
    topics: HashMap<Arc<str>, (usize, Topic)>,
    routes: FxHashMap<TableId, (TableEncoder, Destination)>,
    pub(super) outbox: Outbox,
}

impl Router {
    /// Registers the tables' schemas and creates their topics.
    pub async fn new(
        plan: Rc<JobPlan>,
        cluster: Rc<Cluster>,
        schema_ids: Option<SchemaIds>,
        tables: &[Arc<Table>],
        batch_bytes: usize,
    ) -> Result<Self> {
        let mut router = Self {
            plan,
            cluster,
            schema_ids,
            sole_table: if let [table] = tables { Some(table.id) } else { None },
            topics: HashMap::new(),
            routes: FxHashMap::default(),
            outbox: Outbox::new(batch_bytes),
        };
        router.prepare(tables).await?;
        Ok(router)
    }

    /// Says once what the user may not expect.
    pub fn warn_about_order(&self) {
        let scattered = self.plan.target.placement == Placement::Scattered;
        if scattered && self.topics.values().any(|(_, topic)| topic.partitions > 1) {
            tracing::warn!(
                "a row's changes may land on different partitions; end the target in /key to keep their order"
            );
        }
        let keyless =
            self.routes.values().map(|(encoder, _)| encoder.table()).filter(|t| t.key.is_empty());
        for table in keyless.filter(|_| self.plan.target.placement == Placement::Keyed) {
            tracing::warn!(
                "table {} has no key, so its records have none, and share one partition",
                table.name
            );
        }
    }

    pub(super) async fn prepare(&mut self, tables: &[Arc<Table>]) -> Result<()> {
        let is_new = |table: &&Arc<Table>| {
            self.routes.get(&table.id).is_none_or(|(encoder, _)| encoder.table() != &***table)
        };
        let named = tables
            .iter()
            .filter(is_new)
            .map(|table| Ok((table, self.plan.target.topic(&table.name)?.into())));
        let named: Vec<(_, Arc<str>)> = named.collect::<Result<_>>()?;
        let mut encoders = Vec::new();
        for (table, topic) in &named {
            encoders.push(self.compile(table, topic).await?);
        }
        let mut missing: Vec<_> = named.iter().map(|(_, topic)| topic.clone()).collect();
        missing.retain(|topic| !self.topics.contains_key(topic));
        missing.sort();
        missing.dedup();
        if !missing.is_empty() {
            for topic in self.cluster.ensure_topics(&missing, &self.plan.topic_settings).await? {
                self.topics.insert(topic.name.clone(), (self.outbox.add_topic(&topic), topic));
            }
        }
        for ((table, topic), encoder) in named.into_iter().zip(encoders) {
            let ((number, topic), placement) = (&self.topics[&topic], self.plan.target.placement);
            check_compaction(table, topic, placement)?;
            let destination =
                self.outbox.destination(*number, placement, &table.name.to_string())?;
            self.routes.insert(table.id, (encoder, destination));
        }
        Ok(())
    }

    async fn compile(&self, table: &Arc<Table>, topic: &str) -> Result<TableEncoder> {
        let envelope = self.plan.envelope;
        let Some(schema_ids) = &self.schema_ids else {
            return Ok(TableEncoder::json(envelope, table.clone()));
        };
        let AvroSchema { name, text } = AvroSchema::new(envelope, table);
        // Tables that share a topic cannot share a subject: their schemas are no versions of one.
        let shared = self.plan.target.is_fixed() && self.sole_table != Some(table.id);
        let subject = format!("{topic}-{}", if shared { &name } else { "value" });
        let id = schema_ids.get(subject, text).await;
        let id = id.map_err(|fault| match fault.is_transient() {
            true => fault,
            false => fault.at(format!("table {}", table.name)),
        })?;
        Ok(TableEncoder::avro(envelope, table.clone(), id))
    }

    /// Puts a change's records in the outbox, and gives their size.
    pub(super) fn encode(
        &mut self,
        change: &Change,
        batch: &ChangeBatch,
        scratch: &mut Scratch,
    ) -> Result<usize> {
        let route = self.routes.get(&change.table);
        let (encoder, destination) =
            route.ok_or_else(|| Fault::fatal("a change came before its layout"))?;
        let mut bytes = 0;
        encoder.encode(change, batch, scratch, |record| {
            bytes += record.value.len();
            self.outbox.append(*destination, record)
        })?;
        Ok(bytes)
    }
}

fn check_compaction(table: &Table, topic: &Topic, placement: Placement) -> Result<()> {
    let compacted = topic.cleanup_policy.as_ref().is_some_and(|policy| policy.contains("compact"));
    let fix = match placement {
        Placement::Keyed if table.key.is_empty() => "give the table a primary key",
        Placement::Keyed => return Ok(()),
        _ => "end the target in /key",
    };
    match compacted {
        true => Err(Fault::settings(format!(
            "table {}: topic {} is compacted, and takes only records with a key; {fix}",
            table.name, topic.name
        ))),
        false => Ok(()),
    }
}

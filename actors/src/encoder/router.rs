//! Gives each stream its topic or file, its schemas and its compiled encoder.
//!
//! Invariant: all three are settled before the stream's first record, so the path of a row has
//! nothing to wait for.

use std::{collections::HashMap, rc::Rc, sync::Arc};

use rowcast_change::Table;
use rowcast_fault::{Fault, Result};
use rowcast_format::{
    AvroSchema, AvroWriter, Container, Envelope, Fit, Format, Framing, Shape, TableEncoder,
};
use rowcast_kafka::{Cluster, Partitioner, Topic};
use rowcast_plan::{JobPlan, Location, Placement, Routing, Stream};
use rowcast_registry::{Agreed, Wanted};

use super::{
    Mapper,
    outbox::Outbox,
    printer::PrintedAs,
    sinks::{Destination, Route, Sinks},
};
use crate::registry_cache::SchemaIds;

pub(crate) struct Router {
    plan: Rc<JobPlan>,
    /// `None` in a dry run, and for a job that writes only files.
    cluster: Option<Rc<Cluster>>,
    schema_ids: Option<SchemaIds>,
    /// Each topic, with the outbox's number for it.
    topics: HashMap<Arc<str>, (usize, Topic)>,
    pub(super) sinks: Sinks,
}

/// A stream's encoder, and the schemas of its values and keys.
struct Compiled {
    encoder: TableEncoder,
    schemas: [Option<String>; 2],
}

impl Router {
    /// Settles the schemas and creates the topics of all that is known beforehand.
    pub async fn new(
        plan: Rc<JobPlan>,
        cluster: Option<Rc<Cluster>>,
        schema_ids: Option<SchemaIds>,
        mapper: &mut Mapper,
        batch_bytes: usize,
    ) -> Result<Self> {
        let sinks = Sinks::new(Outbox::new(batch_bytes, plan.kafka.producer.clone()));
        let mut router =
            Self { plan: plan.clone(), cluster, schema_ids, topics: HashMap::new(), sinks };
        if let Routing::Script(program) = &plan.routing {
            let mut streams = plan.described_streams();
            for stream in &streams {
                let compiled = router.compile(stream).await?;
                router.file_slot(stream, &compiled)?;
            }
            streams.retain(|stream| !program.redirects(stream.target));
            router.ensure_topics(&streams).await?;
        }
        router.route(mapper).await?;
        Ok(router)
    }

    /// The files that it has routes to.
    pub fn file_paths(&self) -> Vec<String> {
        self.sinks.files.paths()
    }

    pub(super) async fn route(&mut self, mapper: &mut Mapper) -> Result<()> {
        let (numbers, streams): (Vec<_>, Vec<_>) =
            std::mem::take(&mut mapper.unrouted).into_iter().unzip();
        let mut all = Vec::new();
        for stream in &streams {
            all.push(self.compile(stream).await?);
        }
        self.ensure_topics(&streams).await?;
        for ((number, stream), compiled) in numbers.into_iter().zip(&streams).zip(all) {
            let placement = if let Location::Kafka(url) = self.plan.location_of(stream) {
                Some(url.placement)
            } else {
                None
            };
            let is_keyed = placement == Some(Placement::Keyed)
                || self.plan.targets[stream.target].format == Format::Tombstone;
            if is_keyed
                && stream.table.key.is_empty()
                && self.plan.notices.is_new(("keyless", &stream.object_name))
            {
                tracing::warn!(
                    "table {} has no key, so its records have none, and share one partition",
                    stream.object_name
                );
            }
            let destination = self.destination(stream, &compiled, placement, is_keyed)?;
            self.sinks.set_route(
                number,
                Arc::new(compiled.encoder),
                Route { destination, is_keyed },
            );
        }
        Ok(())
    }

    async fn ensure_topics(&mut self, streams: &[Stream]) -> Result<()> {
        let Some(cluster) = &self.cluster else { return Ok(()) };
        let streams = streams
            .iter()
            .filter(|stream| matches!(self.plan.location_of(stream), Location::Kafka(_)));
        let mut missing = streams
            .map(|stream| self.plan.name_of(stream).map(Arc::from))
            .collect::<Result<Vec<Arc<str>>>>()?;
        missing.retain(|topic| !self.topics.contains_key(topic));
        missing.sort();
        missing.dedup();
        if missing.iter().any(|topic| **topic == self.plan.checkpoint_topic) {
            return Err(Fault::settings(format!(
                "records would go to {}, which is the job's checkpoint topic; name another",
                self.plan.checkpoint_topic
            )));
        }
        if !missing.is_empty() {
            for topic in cluster.ensure_topics(&missing, &self.plan.topic_settings).await? {
                self.topics
                    .insert(topic.name.clone(), (self.sinks.outbox.add_topic(&topic), topic));
            }
        }
        Ok(())
    }

    fn file_slot(&mut self, stream: &Stream, compiled: &Compiled) -> Result<Option<Destination>> {
        if self.plan.dry_run || matches!(self.plan.location_of(stream), Location::Kafka(_)) {
            return Ok(None);
        }
        let (path, format) = (self.plan.name_of(stream)?, self.plan.targets[stream.target].format);
        self.sinks
            .files
            .slot(&path, format, stream, compiled.schemas[0].as_deref())
            .map(|slot| Some(Destination::File(slot)))
    }

    fn destination(
        &mut self,
        stream: &Stream,
        compiled: &Compiled,
        placement: Option<Placement>,
        is_keyed: bool,
    ) -> Result<Destination> {
        if let Some(file) = self.file_slot(stream, compiled)? {
            return Ok(file);
        }
        let name = self.plan.name_of(stream)?;
        let Some(((number, topic), placement)) = self.topics.get(&*name).zip(placement) else {
            return PrintedAs::new(&name, &compiled.schemas)
                .map(|printed| Destination::Print(printed.into()));
        };
        if placement == Placement::RootKeyed
            && is_compacted(topic)
            && self.plan.notices.is_new(("compacted", &topic.name))
        {
            tracing::warn!(
                "topic {} is compacted, so under /root_key it keeps only one segment of each database record; end the target in /key",
                topic.name
            );
        }
        let has_own_keys = placement == Placement::RootKeyed
            || matches!(&self.plan.routing, Routing::Script(program) if program.sets_keys(stream.target));
        if !has_own_keys {
            check_compaction(&stream.table, topic, is_keyed)?;
            if !is_keyed
                && placement == Placement::Scattered
                && topic.partitions > 1
                && Some(stream.target) != self.plan.exceptions
                && self.plan.notices.is_new("scattered")
            {
                tracing::warn!(
                    "a row's changes may land on different partitions; end the target in /key to keep their order"
                );
            }
        }
        if is_keyed
            && topic.partitions > 1
            && matches!(
                self.plan.kafka.producer.partitioner,
                Some(Partitioner::Random | Partitioner::RoundRobin)
            )
            && self.plan.notices.is_new("keys ignored")
        {
            tracing::warn!(
                "the partitioner ignores keys, so a row's changes may land on different partitions; choose one that hashes them to keep their order"
            );
        }
        self.sinks
            .outbox
            .destination(*number, placement, &stream.object_name)
            .map(Destination::Topic)
    }

    async fn compile(&self, stream: &Stream) -> Result<Compiled> {
        let (format, shape) =
            (self.plan.targets[stream.target].format, self.plan.shape_of(stream, stream.envelope)?);
        if !format.is_avro() {
            return Ok(Compiled { encoder: TableEncoder::json(shape), schemas: [None, None] });
        }
        let wanted = self.plan.schemas_of(stream)?;
        let (writer, schema) = self.writer(stream, &shape, wanted.value).await?;
        let (key_writer, key_schema) = match wanted.key {
            Some(_) if stream.table.key.is_empty() => {
                return Err(Fault::settings(format!(
                    "table {} has no key, and a tombstone is nothing but its key; give it one, or pass --key",
                    stream.object_name
                )));
            }
            Some(key) => {
                Some(self.writer(stream, &self.plan.shape_of(stream, Envelope::Key)?, key).await?)
                    .unzip()
            }
            None => (None, None),
        };
        Ok(Compiled {
            encoder: TableEncoder::avro(shape, writer, key_writer),
            schemas: [Some(schema), key_schema],
        })
    }

    async fn writer(
        &self,
        stream: &Stream,
        shape: &Shape,
        wanted: Wanted,
    ) -> Result<(AvroWriter, String)> {
        let format = self.plan.targets[stream.target].format;
        let (subject, is_sent) = (wanted.subject.clone(), !self.plan.dry_run);
        let agreed = match (self.plan.pinned(&wanted), &self.schema_ids) {
            (Some(agreed), _) if format.is_registered() => agreed,
            (_, Some(schema_ids)) if format.is_registered() => schema_ids.get(wanted).await?,
            (_, None) if format.is_registered() && is_sent => {
                return Err(Fault::settings(format!(
                    "the .prc holds no schema of subject {subject}; parse the script again, or pass --registry"
                )));
            }
            _ => Agreed { id: 0, schema: AvroSchema::new(shape).text },
        };
        let framing = match (format, self.plan.location_of(stream)) {
            (Format::Confluent | Format::Tombstone, _) if is_sent => Framing::Confluent(agreed.id),
            (Format::Container, Location::Kafka(_)) if is_sent => {
                Framing::Container(Container::new(&[&agreed.schema]))
            }
            _ => Framing::Plain,
        };
        let writer = Fit::new(shape, &agreed.schema).and_then(|fit| fit.writer(framing));
        Ok((
            writer.map_err(|fault| {
                fault.at(format!("table {}, subject {subject}", stream.object_name))
            })?,
            agreed.schema,
        ))
    }
}

fn is_compacted(topic: &Topic) -> bool {
    topic.cleanup_policy.as_ref().is_some_and(|policy| policy.contains("compact"))
}

fn check_compaction(table: &Table, topic: &Topic, is_keyed: bool) -> Result<()> {
    let fix = match is_keyed {
        true if table.key.is_empty() => "give the table a primary key",
        true => return Ok(()),
        false => "end the target in /key",
    };
    match is_compacted(topic) {
        true => Err(Fault::settings(format!(
            "table {}: topic {} is compacted, and takes only records with a key; {fix}",
            table.name, topic.name
        ))),
        false => Ok(()),
    }
}

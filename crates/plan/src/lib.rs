//! The job plan: everything that the pipeline needs to know, however the job was written.
//!
//! Invariant: a plan that exists is free of every mistake that shows without a server.

mod options;
mod target;

use std::time::Duration;

pub use options::{JobArguments, ReplicateOptions, usage_message};
use rowcast_change::{TablePattern, TableSelection};
use rowcast_fault::{Fault, Result, redact};
use rowcast_format::{Envelope, Format};
use rowcast_kafka::{TopicSettings, check_topic_name};
use rowcast_registry::RegistryUrl;
use rowcast_source::postgres::{PostgresSettings, PostgresUrl};
pub use target::{Placement, Target};

const LONGEST_JOB_NAME: usize = 200;

/// A job, ready to run.
#[derive(Debug, Clone)]
pub struct JobPlan {
    /// It alone names the slot, the checkpoint and the transactional id, unless they are given.
    pub name: String,
    /// Where changes come from.
    pub source: PostgresSettings,
    /// Where they go.
    pub target: Target,
    /// The shape of a message.
    pub envelope: Envelope,
    /// How it is written.
    pub format: Format,
    /// Present for Avro, unless this is a dry run.
    pub registry: Option<RegistryUrl>,
    /// For the data topics that the job creates.
    pub topic_settings: TopicSettings,
    /// Where the checkpoint is kept.
    pub checkpoint_topic: String,
    /// What one instance fences another by.
    pub transactional_id: String,
    /// The least time from one Kafka transaction to the next.
    pub commit_interval: Duration,
    /// Whether to print records rather than send them.
    pub dry_run: bool,
}

impl JobPlan {
    /// Plans `rowcast replicate`. `variable` looks up the environment.
    pub fn replicate(
        arguments: &JobArguments,
        variable: impl Fn(&str) -> Option<String>,
    ) -> Result<Self> {
        let options = &arguments.options;
        let url = PostgresUrl::parse(&arguments.source, variable)?;
        let target = Target::parse(&arguments.target)?;
        if target.brokers.is_empty() && !options.dry_run {
            return Err(Fault::settings(
                "the target names no broker; write kafka://host:9092/topic",
            ));
        }
        let name = match &options.job {
            Some(name) => checked_name(name)?,
            None => derived_name(&url.database, target.topic_template()),
        };
        let registry = options.registry.as_deref().map(RegistryUrl::parse).transpose()?;
        match (options.format(), &registry) {
            (Format::Avro, None) if !options.dry_run => {
                return Err(Fault::settings(
                    "--format avro needs a schema registry; pass --registry URL",
                ));
            }
            (Format::Json, Some(_)) => {
                return Err(Fault::settings(
                    "--registry is for Avro; add --format avro, or leave it out",
                ));
            }
            _ => {}
        }
        let checkpoint_topic =
            options.checkpoint_topic.clone().unwrap_or_else(|| own_checkpoint_topic(&name));
        check_topic_name(&checkpoint_topic).map_err(|fault| fault.at("--checkpoint-topic"))?;
        if checkpoint_topic == target.topic_template() {
            return Err(Fault::settings("--checkpoint-topic is the data topic; choose another"));
        }
        let transactional_id =
            options.transactional_id.clone().unwrap_or_else(|| format!("rowcast-{name}"));
        if !(1..=1000).contains(&transactional_id.len()) {
            return Err(Fault::settings("--transactional-id takes 1 to 1000 bytes"));
        }
        let source = PostgresSettings {
            url,
            job: name.clone(),
            tables: TableSelection {
                include: patterns("--tables", &options.tables)?,
                exclude: patterns("--exclude-tables", &options.exclude_tables)?,
            },
            inserts_only: patterns("--inserts-only", &options.inserts_only)?,
            slot: options.slot.clone(),
            publication: options.publication.clone(),
            snapshot: !options.no_snapshot,
            arrays_as_text: options.arrays_as_text,
            until_idle: options.until_idle,
            dry_run: options.dry_run,
        };
        source.check()?;
        Ok(Self {
            name,
            source,
            target,
            envelope: options.envelope(),
            format: options.format(),
            registry,
            topic_settings: TopicSettings {
                partitions: options.partitions,
                replication_factor: options.replication_factor,
                configs: options
                    .topic_config
                    .iter()
                    .map(|text| setting(text))
                    .collect::<Result<_>>()?,
            },
            checkpoint_topic,
            transactional_id,
            commit_interval: Duration::from_millis(options.commit_interval),
            dry_run: options.dry_run,
        })
    }

    /// Whether the checkpoint topic is named after the job, and so is no other job's.
    pub fn has_own_checkpoint_topic(&self) -> bool {
        self.checkpoint_topic == own_checkpoint_topic(&self.name)
    }
}

fn own_checkpoint_topic(job: &str) -> String {
    format!("rowcast-checkpoint-{job}")
}

fn checked_name(name: &str) -> Result<String> {
    if name.len() > LONGEST_JOB_NAME || check_topic_name(name).is_err() {
        return Err(Fault::settings(format!(
            "--job takes 1 to {LONGEST_JOB_NAME} of a-z, A-Z, 0-9, `.`, `_` and `-`"
        )));
    }
    Ok(name.to_owned())
}

/// Readable words, then a checksum that keeps `shop.*` and `shop_*` apart. Jobs find their
/// checkpoints by this name, so it can never change.
fn derived_name(database: &str, topic: &str) -> String {
    let whole = format!("{database}\0{topic}");
    let words =
        whole.split(|letter: char| !letter.is_ascii_alphanumeric()).filter(|w| !w.is_empty());
    let mut stem: String = words.map(|word| word.to_ascii_lowercase() + "_").collect();
    stem.truncate(38);
    format!("{stem}{:08x}", crc32fast::hash(whole.as_bytes()))
}

fn patterns(option: &str, lists: &[String]) -> Result<Vec<TablePattern>> {
    let patterns = TablePattern::parse_list(&lists.join(",")).map_err(|fault| fault.at(option))?;
    // An unset shell variable must not come to mean every table.
    if patterns.is_empty() && !lists.is_empty() {
        return Err(Fault::settings(format!("{option} is empty; name a table, or leave it out")));
    }
    Ok(patterns)
}

fn setting(text: &str) -> Result<(String, String)> {
    let (name, value) = text.split_once('=').ok_or_else(|| {
        let text = redact(text);
        Fault::settings(format!("--topic-config {text}: write NAME=VALUE, as in retention.ms=-1"))
    })?;
    Ok((name.trim().to_owned(), value.trim().to_owned()))
}

#[cfg(test)]
mod tests {
    use clap::Parser;

    use super::*;

    fn plan(line: &str) -> Result<JobPlan> {
        let arguments = JobArguments::parse_from(["replicate"].into_iter().chain(line.split(' ')));
        JobPlan::replicate(&arguments, |_| None)
    }

    #[test]
    fn the_name_depends_on_database_and_topic_alone() {
        let name = |line| plan(line).unwrap().name;
        assert_eq!(name("postgres://a@x/pagila kafka://k/shop.*/key"), "pagila_shop_378068e9");
        assert_eq!(
            name("postgres://b:pw@y/pagila kafka://j/shop.* --tables t"),
            "pagila_shop_378068e9"
        );
        assert_ne!(name("postgres://a@x/pagila kafka://k/shop_*/key"), "pagila_shop_378068e9");
    }

    #[test]
    fn mistakes_are_found_without_a_server() {
        for (rest, cause) in [
            ("kafka:///t", "no broker"),
            ("kafka://k/t --format AVRO", "--registry URL"),
            ("kafka://k/t --registry http://r", "--format avro"),
            ("kafka://k/t --job a/b", "--job takes"),
            ("kafka://k/t --slot Upper", "a slot's name"),
            ("kafka://k/t --tables ,", "--tables is empty"),
            ("kafka://k/t --topic-config compact", "NAME=VALUE"),
            ("kafka://k/t --checkpoint-topic t", "is the data topic"),
        ] {
            let message = plan(&format!("postgres://a@x/d {rest}")).unwrap_err().to_string();
            assert!(message.contains(cause), "{message}");
        }
    }
}

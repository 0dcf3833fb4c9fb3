//! A job's side of Kafka: which property files it has, and how it delivers.
//!
//! Invariant: the job's own options win over a property file, and delivery is exactly once unless
//! one of them says otherwise in so many words.

use std::{
    collections::HashSet,
    path::{Path, PathBuf},
};

use rowcast_fault::{Fault, Result};
use rowcast_kafka::ClientSettings;
use rowcast_network::Address;
use rowcast_properties::{ProducerProperties, Properties, RegistryProperties};
use rowcast_registry::RegistrySettings;

use crate::{
    Environment, SubjectStrategy,
    options::{DeliveryName, JobOptions},
};

const PRODUCER_FILES: [&str; 2] = ["sqdata_kafka_producer.conf", "kafkaproducer.properties"];
const CONSUMER_FILE: &str = "kafkaconsumer.properties";

/// How often a consumer sees a change.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub enum Delivery {
    /// In transactions.
    #[default]
    ExactlyOnce,
    /// Without them.
    AtLeastOnce {
        /// The setting that asks for it.
        because: &'static str,
        /// Whether the checkpoint is in the state folder, and not in its topic.
        uses_folder: bool,
    },
}

/// The one cluster of all Kafka targets.
#[derive(Debug, Clone, Default)]
pub struct KafkaPlan {
    /// How it is reached.
    pub client: ClientSettings,
    /// How it is reached to read the checkpoint, if that has a file of its own.
    pub reader: Option<ClientSettings>,
    /// How records are sent.
    pub producer: ProducerProperties,
    /// With what promise.
    pub delivery: Delivery,
}

impl KafkaPlan {
    /// `brokers` are those of the target URLs.
    pub(crate) fn read(
        options: &JobOptions,
        brokers: Vec<Address>,
        environment: Environment,
    ) -> Result<(Self, RegistryProperties)> {
        let path = producer_file(options)?;
        let Properties { mut client, producer, registry, .. } =
            path.as_deref().map(|path| read(path, environment)).transpose()?.unwrap_or_default();
        let beside = path
            .iter()
            .map(|path| path.with_file_name(CONSUMER_FILE))
            .chain([CONSUMER_FILE.into()]);
        let consumer_path =
            options.consumer_conf.clone().or_else(|| beside.into_iter().find(|path| path.exists()));
        let consumer = consumer_path.as_deref().map(|path| read(path, environment)).transpose()?;
        if consumer.iter().flat_map(|consumer| &consumer.settings).any(|setting| {
            ["schema.registry.", "basic.auth.", "bearer.auth."]
                .iter()
                .any(|start| setting.name.starts_with(start))
        }) {
            tracing::warn!(
                "the registry settings in the consumer's properties have no effect; those in the producer's hold"
            );
        }
        // A file that says nothing of how to connect must not come to mean plaintext.
        let mut reader = consumer.map(|consumer| consumer.client).filter(|client| {
            !client.brokers.is_empty() || client.tls.is_some() || client.sasl.is_some()
        });

        let listed = client.brokers.clone();
        if !brokers.is_empty() {
            client.brokers = brokers;
        }
        if let Some((reader, consumer_path)) = reader.as_mut().zip(consumer_path) {
            let is_same = |others: &[Address]| {
                HashSet::<&Address>::from_iter(others) == HashSet::from_iter(&reader.brokers)
            };
            match reader.brokers.is_empty() || is_same(&listed) || is_same(&client.brokers) {
                true => reader.brokers.clone_from(&client.brokers),
                false => tracing::warn!(
                    "the bootstrap.servers of {} and of {} do not match; each uses its own",
                    path.map_or("the target".into(), |path| path.display().to_string()),
                    consumer_path.display()
                ),
            }
        }
        let delivery = Delivery::of(options, producer.forbids_idempotence);
        Ok((Self { client, reader, producer, delivery }, registry))
    }

    pub(crate) fn transactional_id(&self, job: &str) -> String {
        let prefix = self.producer.transactional_prefix.as_deref().unwrap_or("rowcast");
        format!("{prefix}{}{job}", if prefix.ends_with(['-', '.', '_']) { "" } else { "-" })
    }
}

impl Delivery {
    fn of(options: &JobOptions, forbids_idempotence: bool) -> Self {
        let at_least_once =
            |because| Self::AtLeastOnce { because, uses_folder: options.state_dir.is_some() };
        match (options.delivery, forbids_idempotence) {
            (Some(DeliveryName::AtLeastOnce), _) => at_least_once("--delivery at-least-once"),
            (None, true) => at_least_once("enable.idempotence=false"),
            (Some(DeliveryName::ExactlyOnce), true) => {
                tracing::warn!("--delivery exactly-once overrides enable.idempotence=false");
                Self::ExactlyOnce
            }
            (_, false) => Self::ExactlyOnce,
        }
    }
}

fn producer_file(options: &JobOptions) -> Result<Option<PathBuf>> {
    match (
        &options.producer_conf,
        &Vec::from_iter(PRODUCER_FILES.into_iter().filter(|name| Path::new(name).exists()))[..],
    ) {
        (Some(path), _) => Ok(Some(path.clone())),
        (None, [one, other]) => Err(Fault::settings(format!(
            "both {one} and {other} are here; name the one to follow with --producer-conf"
        ))),
        (None, found) => Ok(found.first().map(PathBuf::from)),
    }
}

fn read(path: &Path, environment: Environment) -> Result<Properties> {
    let properties = Properties::read(path, environment)?;
    properties.warnings.iter().for_each(|warning| tracing::warn!("{warning}"));
    if !properties.without_effect.is_empty() {
        tracing::info!(
            "{}: accepted, with no effect here: {}",
            path.display(),
            properties.without_effect.join(", ")
        );
    }
    Ok(properties)
}

/// The job's registry, or else the file's, with the file's way of reaching it.
pub(crate) fn registry(
    own: Option<RegistrySettings>,
    file: RegistryProperties,
    options: &JobOptions,
) -> (Option<RegistrySettings>, Option<SubjectStrategy>) {
    let strategy = file.subject_strategy.map(|class| match &*class {
        "RecordNameStrategy" => SubjectStrategy::Record,
        "TopicRecordNameStrategy" => SubjectStrategy::TopicRecord,
        _ => SubjectStrategy::Topic,
    });
    let auto_register = !options.no_auto_register && !file.forbids_registering;
    let urls = own.map(|own| own.urls).or(file.urls);
    (
        urls.map(|urls| RegistrySettings { urls, auto_register, access: file.access }),
        options.subject_strategy.or(strategy),
    )
}

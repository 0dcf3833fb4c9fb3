//! The table of options. The parser and `--help` come from it, and a test holds the manual to it.

use clap::{Args, Parser, ValueEnum, value_parser};
use rowcast_fault::redact;
use rowcast_format::{Envelope, Format};

/// A job, as written on a command line. It has no `Debug`, since it holds passwords.
#[derive(Clone, Parser)]
pub struct JobArguments {
    /// postgres://user[:password]@host[:port]/database; the PG* variables fill in what is missing
    #[allow(rustdoc::broken_intra_doc_links)]
    pub source: String,
    /// kafka://host[:port][,host…]/TOPIC[/key | /N]; a * in TOPIC stands for schema.table
    #[allow(rustdoc::broken_intra_doc_links)]
    pub target: String,
    /// The rest.
    #[command(flatten)]
    pub options: ReplicateOptions,
}

#[derive(Clone, Copy, ValueEnum)]
enum FormatName {
    Json,
    Avro,
}

#[derive(Clone, Copy, ValueEnum)]
enum EnvelopeName {
    Sqdata,
}

/// Every option of a job.
#[derive(Clone, Args)]
pub struct ReplicateOptions {
    /// Names the slot, the checkpoint and the transactional id [default: from database and topic]
    #[arg(long, value_name = "NAME")]
    pub(crate) job: Option<String>,
    /// Stop, with status 0, once everything that the source held at the start is committed
    #[arg(long)]
    pub(crate) until_idle: bool,
    /// Print the records as JSON lines; needs no Kafka or registry, and moves no position
    #[arg(long)]
    pub(crate) dry_run: bool,

    /// Tables to replicate, such as 'public.*,sales.orders' [default: all]
    #[arg(long, value_name = "LIST", help_heading = "Source")]
    pub(crate) tables: Vec<String>,
    /// Tables to leave out
    #[arg(long, value_name = "LIST", help_heading = "Source")]
    pub(crate) exclude_tables: Vec<String>,
    /// Tables that may lack a replica identity: only their inserts and truncates are published
    #[arg(long, value_name = "LIST", help_heading = "Source")]
    pub(crate) inserts_only: Vec<String>,
    /// Do not copy existing rows
    #[arg(long, help_heading = "Source")]
    pub(crate) no_snapshot: bool,
    /// Adopt this replication slot and go on from its position, or create it
    #[arg(long, value_name = "NAME", help_heading = "Source")]
    pub(crate) slot: Option<String>,
    /// Adopt this publication as it is, or create it
    #[arg(long, value_name = "NAME", help_heading = "Source")]
    pub(crate) publication: Option<String>,

    /// How values are written; avro means Confluent's framing
    #[arg(long, default_value = "json", ignore_case = true, help_heading = "Messages")]
    format: FormatName,
    /// The shape of a message
    #[arg(long, default_value = "sqdata", ignore_case = true, help_heading = "Messages")]
    envelope: EnvelopeName,
    /// The schema registry, for Avro
    #[arg(long, value_name = "URL", help_heading = "Messages")]
    pub(crate) registry: Option<String>,
    /// Send arrays as PostgreSQL's text, which keeps dimensions and bounds
    #[arg(long, help_heading = "Messages")]
    pub(crate) arrays_as_text: bool,

    /// Partitions of each topic that the job creates [default: the broker's]
    #[arg(long, value_name = "N", value_parser = value_parser!(i32).range(1..=10_000), help_heading = "Kafka")]
    pub(crate) partitions: Option<i32>,
    /// Replicas of each topic that the job creates [default: the broker's]
    #[arg(long, value_name = "N", value_parser = value_parser!(i16).range(1..), help_heading = "Kafka")]
    pub(crate) replication_factor: Option<i16>,
    /// A setting of each data topic that the job creates; may be repeated
    #[arg(long, value_name = "NAME=VALUE", help_heading = "Kafka")]
    pub(crate) topic_config: Vec<String>,
    /// The least time between two commits, in milliseconds
    #[arg(long, value_name = "MS", default_value_t = 100, value_parser = value_parser!(u64).range(..=10_000), help_heading = "Kafka")]
    pub(crate) commit_interval: u64,
    /// Where the position is kept [default: rowcast-checkpoint-JOB]
    #[arg(long, value_name = "TOPIC", help_heading = "Kafka")]
    pub(crate) checkpoint_topic: Option<String>,
    /// Kafka's transactional id [default: rowcast-JOB]
    #[arg(long, value_name = "ID", help_heading = "Kafka")]
    pub(crate) transactional_id: Option<String>,
}

impl ReplicateOptions {
    pub(crate) fn format(&self) -> Format {
        match self.format {
            FormatName::Json => Format::Json,
            FormatName::Avro => Format::Avro,
        }
    }

    pub(crate) fn envelope(&self) -> Envelope {
        match self.envelope {
            EnvelopeName::Sqdata => Envelope::Sqdata,
        }
    }
}

/// The parser's message, which repeats arguments, with their passwords hidden.
pub fn usage_message(error: &clap::Error, arguments: &[String]) -> String {
    // The parser shows `--name=value` whole, or either half.
    let pieces = arguments.iter().flat_map(|argument| {
        let value = argument.split_once('=').filter(|_| argument.starts_with('-'));
        [Some(argument.as_str()), value.map(|(_, value)| value)].into_iter().flatten()
    });
    pieces.fold(error.to_string(), |message, piece| message.replace(piece, &redact(piece)))
}

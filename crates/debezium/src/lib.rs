//! Writes changes as Debezium does on Kafka Connect: its schemas, converters and transforms.
//!
//! Invariant: a key has the very bytes that Debezium gives it, since they choose its partition.
//! Transforms change a table's outline once, and never touch a record. Nothing here does I/O.

mod avro_schema;
mod config;
mod defaults;
mod dialects;
mod encoder;
mod events;
mod java;
mod node;
mod outline;
mod output;
mod schema;
mod settings;
mod transactions;
mod transforms;
mod types;
mod values;

pub use config::Config;
pub use encoder::{Buffers, Encoder};
pub use events::{Event, Half};
pub use outline::Outline;
pub use settings::{Converter, Settings};
pub use transactions::Transaction;

#[cfg(test)]
mod tests;

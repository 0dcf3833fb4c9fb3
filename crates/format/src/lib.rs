//! Turns changes into record keys and values.
//!
//! Invariant: an envelope is only a list of fields, so each works with every format. Nothing here
//! does I/O, and nothing allocates for a row.

mod avro;
mod encoder;
mod envelope;
mod json;
mod text;

pub use avro::{AvroReader, AvroSchema};
pub use encoder::{Format, Record, Scratch, TableEncoder};
pub use envelope::Envelope;

#[cfg(test)]
mod tests;

//! Turns changes into record keys and values.
//!
//! Invariant: an envelope is only a list of fields, so each works with every format. Nothing here
//! does I/O, and nothing allocates for a row.

mod avro;
mod clock;
mod encoder;
mod envelope;
mod json;
mod style;
mod text;

pub use avro::{AvroReader, AvroSchema, AvroWriter, Container, Fit, Framing};
pub use clock::Clock;
pub use encoder::{Record, Scratch, TableEncoder};
pub use envelope::{Envelope, Header, Shape, Titles};
pub use style::{Format, Lettering, Style};
pub use text::write_text;

#[cfg(test)]
mod tests;

//! Avro: our own schemas, the fit of a table to anybody's, and the bytes.

mod columns;
mod container;
mod evolve;
mod fit;
mod head;
mod json;
mod mould;
mod reader;
mod schema;
mod value;
mod writer;

pub use container::Container;
pub use fit::Fit;
pub(crate) use head::Head;
pub(crate) use json::AvroJsonWriter;
pub(crate) use mould::Mould;
pub use reader::{AvroReader, decimal_text};
pub use schema::AvroSchema;
pub use value::{write_bytes, write_long, write_sized};
pub use writer::{AvroWriter, Framing};

//! Avro in Confluent's framing: a zero byte, the schema id, the datum.

mod reader;
mod schema;
mod writer;

pub use reader::AvroReader;
pub use schema::AvroSchema;
pub(crate) use writer::AvroWriter;

const FRAME_LENGTH: usize = 5;

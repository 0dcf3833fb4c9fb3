//! Changes that are written in JSON, whose tables are worked out from their values.
//!
//! Invariant: files and topics are read by the same rules.

mod inference;
mod line;
mod rows;

pub(crate) use inference::Inference;
pub(crate) use line::{Fields, Line};
pub(crate) use rowcast_format::{Members, Text};

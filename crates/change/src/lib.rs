//! The one model of change that every source produces and every format consumes.
//!
//! Invariant: nothing here knows a database's protocol or a message format, and nothing does I/O.

mod batch;
mod cell;
mod pattern;
mod progress;
mod table;

pub use batch::{Change, ChangeBatch, Event, Operation};
pub use cell::{Cell, Date, NotFinite, Span};
pub use pattern::{TablePattern, TableSelection};
pub use progress::{Position, Progress};
pub use table::{Column, ColumnType, Table, TableId, TableName};

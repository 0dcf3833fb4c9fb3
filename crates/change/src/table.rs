//! What a table looks like at one moment.
//!
//! Invariant: a row has exactly one cell for each column of the layout announced before it.

use std::fmt;

/// The source's own number for a table. It survives a rename.
pub type TableId = u32;

/// A table's name, in the source's spelling.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct TableName {
    /// The schema or qualifier.
    pub schema: String,
    /// The name within it.
    pub table: String,
}

impl fmt::Display for TableName {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{}.{}", self.schema, self.table)
    }
}

/// A table's layout.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Table {
    /// How changes refer to it.
    pub id: TableId,
    /// Its name.
    pub name: TableName,
    /// Its columns, in row order.
    pub columns: Vec<Column>,
    /// Indexes into `columns`, in key order. Empty if the table has no key.
    pub key: Vec<usize>,
}

/// One column.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Column {
    /// In the source's spelling.
    pub name: String,
    /// Which cells it holds.
    pub column_type: ColumnType,
}

/// The kinds of value that formats tell apart.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum ColumnType {
    /// True or false.
    Boolean,
    /// An integer that fits 32 signed bits.
    Integer32,
    /// An integer that fits 64 signed bits.
    Integer64,
    /// IEEE single precision.
    Float32,
    /// IEEE double precision.
    Float64,
    /// An exact number of any size.
    Decimal,
    /// Text, and any type that has no closer match.
    Text,
    /// Bytes.
    Bytes,
    /// A calendar date.
    Date,
    /// A time of day.
    Time,
    /// A date and time in no particular zone.
    Timestamp,
    /// An instant, as a date and time in UTC.
    Instant,
    /// A list, whose elements may be NULL.
    Array(Box<ColumnType>),
}

#[doc(hidden)]
impl Table {
    /// A table for tests, in schema `shop`.
    pub fn sample(name: &str, columns: &[(&str, ColumnType)], key: &[usize]) -> Self {
        let column = |(name, column_type): &(&str, ColumnType)| Column {
            name: (*name).to_owned(),
            column_type: column_type.clone(),
        };
        Self {
            id: 1,
            name: TableName { schema: "shop".to_owned(), table: name.to_owned() },
            columns: columns.iter().map(column).collect(),
            key: key.to_vec(),
        }
    }
}

//! Record layouts, from the definitions that users keep.
//!
//! Invariant: whatever in a definition bears on a table's columns or key is followed or reported.
//! Nothing here does I/O.

mod sql;

use rowcast_change::{Column, TableName};
pub use sql::read_sql;

/// One table's definition.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Layout {
    /// As it is spelled.
    pub name: TableName,
    /// As Db2 would store it: in upper case, but for what is quoted.
    pub folded_name: TableName,
    /// In row order.
    pub fields: Vec<Field>,
    /// The primary key, as indexes into `fields`.
    pub key: Vec<usize>,
}

/// One column's definition.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Field {
    /// Its name, and the kind of its values.
    pub column: Column,
    /// Its type as declared, such as `DECIMAL(9,2)`.
    pub declared: String,
    /// The most characters or bytes, if declared.
    pub length: Option<u64>,
    /// Whether it may be NULL.
    pub nullable: bool,
}

impl Layout {
    /// A field's index, by its exact name or else in any letter case.
    pub fn find(&self, name: &str) -> Option<usize> {
        let names = || self.fields.iter().map(|field| &field.column.name);
        let upper = name.to_uppercase();
        names()
            .position(|own| own == name)
            .or_else(|| names().position(|own| own.to_uppercase() == upper))
    }
}

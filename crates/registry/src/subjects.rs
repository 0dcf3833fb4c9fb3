//! What a job asks of a registry, whoever made it.
//!
//! Invariant: "not there" is `None`, and only when the registry itself says so.

use rowcast_fault::Result;

use crate::{Agreed, Registry, SchemaKey, Vendor, confluent::Confluent, hortonworks::Hortonworks};

/// Why a schema was not added, in the registry's words.
pub(crate) enum Refusal {
    Incompatible(String),
    Forbidden(String),
}

pub(crate) trait Subjects {
    /// `None` for the version means the latest.
    fn version(&mut self, subject: &str, version: Option<i64>) -> Result<Option<Agreed>>;
    fn versions(&mut self, subject: &str) -> Result<Vec<i64>>;
    fn by_key(&mut self, key: SchemaKey) -> Result<Option<Agreed>>;
    fn look_up(&mut self, subject: &str, schema: &str) -> Result<Option<Agreed>>;
    /// Doing it again gives the same id.
    fn register(&mut self, subject: &str, schema: &str) -> Result<Result<Agreed, Refusal>>;
    /// Whether that would succeed; `None` if the registry cannot be asked.
    fn is_compatible(&mut self, _subject: &str, _schema: &str) -> Result<Option<bool>> {
        Ok(None)
    }
}

impl Registry {
    pub(crate) fn subjects(&mut self) -> Result<Box<dyn Subjects + '_>> {
        Ok(match self.vendor()? {
            Vendor::Confluent => Box::new(Confluent(self)),
            Vendor::Hortonworks => Box::new(Hortonworks(self)),
        })
    }

    /// The schema that a record's header names.
    pub fn schema(&mut self, key: SchemaKey) -> Result<Option<String>> {
        Ok(self.subjects()?.by_key(key)?.map(|agreed| agreed.schema))
    }
}

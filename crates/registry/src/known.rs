//! What a reader of records has made of the schemas that it has met.
//!
//! Invariant: it is bounded. Keys that are not Avro may start as if they were, each with another id.

use std::collections::HashMap;

use crate::SchemaKey;

const MOST_SCHEMAS: usize = 10_000;

/// By the key that records carry.
#[derive(Debug)]
pub struct KnownSchemas<T>(HashMap<SchemaKey, T>);

impl<T> KnownSchemas<T> {
    /// With none yet.
    pub fn empty() -> Self {
        Self(HashMap::new())
    }

    /// What [`Self::add`] was given, unless that has been forgotten.
    pub fn get(&self, key: SchemaKey) -> Option<&T> {
        self.0.get(&key)
    }

    /// Forgets all others if there are too many.
    pub fn add(&mut self, key: SchemaKey, made: T) -> &T {
        if self.0.len() >= MOST_SCHEMAS {
            self.0.clear();
        }
        self.0.entry(key).insert_entry(made).into_mut()
    }
}

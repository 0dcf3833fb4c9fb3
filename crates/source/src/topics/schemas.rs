//! Gives a record's key or value as JSON, whether it is that or a registry's Avro.
//!
//! Invariant: a schema is fetched once.

use std::{
    borrow::Cow,
    rc::Rc,
    sync::{Arc, Mutex, PoisonError},
};

use rowcast_fault::{Fault, Result};
use rowcast_format::AvroReader;
use rowcast_registry::{KnownSchemas, Registry, RegistrySettings, SchemaKey};

use super::types::Types;
use crate::decoded::off_thread;

/// Knows the schemas that it has met.
pub struct Schemas {
    registry: Option<Arc<Mutex<Registry>>>,
    known: KnownSchemas<(AvroReader, Rc<Types>)>,
}

impl Schemas {
    /// Without a registry, Avro is refused.
    pub fn new(registry: Option<RegistrySettings>) -> Result<Self> {
        let registry = registry.map(Registry::new).transpose()?;
        Ok(Self {
            registry: registry.map(|registry| Arc::new(registry.into())),
            known: KnownSchemas::empty(),
        })
    }

    /// The bytes as text, which is JSON if they were Avro.
    pub async fn text<'a>(&mut self, bytes: &'a [u8]) -> Result<Cow<'a, str>> {
        Ok(self.read(bytes).await?.0)
    }

    /// Also gives the types that an Avro schema names.
    pub(super) async fn read<'a>(
        &mut self,
        bytes: &'a [u8],
    ) -> Result<(Cow<'a, str>, Option<Rc<Types>>)> {
        let Some((key, datum)) = SchemaKey::split(bytes) else {
            let text =
                str::from_utf8(bytes).map_err(|_| Fault::fatal("it is neither text nor Avro"))?;
            return Ok((text.into(), None));
        };
        let (reader, types) = match self.known.get(key) {
            Some(known) => known,
            None => {
                let schema = self.fetch(key).await?;
                self.known.add(key, (AvroReader::new(&schema)?, Types::of(&schema).into()))
            }
        };
        Ok((reader.to_json(datum)?.to_string().into(), Some(types.clone())))
    }

    async fn fetch(&self, key: SchemaKey) -> Result<String> {
        let registry = self.registry.clone().ok_or_else(|| {
            Fault::settings("it looks like Avro; pass --registry, or in a script add OPTIONS CONFLUENT REPOSITORY")
        })?;
        let fetch = move || registry.lock().unwrap_or_else(PoisonError::into_inner).schema(key);
        off_thread(fetch).await??.ok_or_else(|| {
            Fault::fatal("the registry does not have the schema that it names; check --registry")
        })
    }
}

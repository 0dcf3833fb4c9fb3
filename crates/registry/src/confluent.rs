//! Confluent's API.
//!
//! Invariant: a refusal goes by its HTTP status, since registries disagree on `error_code`.

use rowcast_fault::Result;
use serde_json::{Value, json};

use crate::{
    Agreed, Registry, SchemaKey, Vendor,
    client::{Answer, path_segment},
    subjects::{Refusal, Subjects},
    wire,
};

pub(crate) const MEDIA_TYPE: &str = "application/vnd.schemaregistry.v1+json";

pub(crate) struct Confluent<'a>(pub &'a mut Registry);

impl Confluent<'_> {
    fn call(&mut self, subject: &str, rest: &str, schema: Option<&str>) -> Result<Answer> {
        let path = format!("subjects/{}{rest}", path_segment(subject));
        self.0.call_as(Vendor::Confluent, &path, schema.map(|schema| json!({"schema": schema})))
    }
}

/// What the caller already knows need not be in the answer.
fn agreed(answer: &Answer, id: Option<i64>, schema: Option<&str>) -> Result<Agreed> {
    let id = id.or(answer.body["id"].as_i64()).and_then(|id| i32::try_from(id).ok());
    match (answer.status, id, schema.or(answer.body["schema"].as_str())) {
        (200..300, Some(id), Some(schema)) => Ok(Agreed {
            id: id.into(),
            header: wire::short_header(0, id),
            schema: schema.to_owned(),
        }),
        _ => Err(answer.unexpected(Vendor::Confluent)),
    }
}

fn found(answer: Answer, id: Option<i64>, schema: Option<&str>) -> Result<Option<Agreed>> {
    (!answer.is_not_found()).then(|| agreed(&answer, id, schema)).transpose()
}

impl Subjects for Confluent<'_> {
    fn version(&mut self, subject: &str, version: Option<i64>) -> Result<Option<Agreed>> {
        let version = version.map_or("latest".into(), |version| version.to_string());
        found(self.call(subject, &format!("/versions/{version}"), None)?, None, None)
    }

    fn versions(&mut self, subject: &str) -> Result<Vec<i64>> {
        let answer = self.call(subject, "/versions", None)?;
        match answer.body.as_array() {
            Some(versions) => Ok(versions.iter().filter_map(Value::as_i64).collect()),
            None if answer.is_not_found() => Ok(Vec::new()),
            None => Err(answer.unexpected(Vendor::Confluent)),
        }
    }

    fn by_key(&mut self, key: SchemaKey) -> Result<Option<Agreed>> {
        let SchemaKey::Id(id) = key else { return Ok(None) };
        found(
            self.0.call_as(Vendor::Confluent, &format!("schemas/ids/{id}"), None)?,
            Some(id),
            None,
        )
    }

    fn look_up(&mut self, subject: &str, schema: &str) -> Result<Option<Agreed>> {
        found(self.call(subject, "", Some(schema))?, None, Some(schema))
    }

    fn is_compatible(&mut self, subject: &str, schema: &str) -> Result<Option<bool>> {
        let path = format!("compatibility/subjects/{}/versions/latest", path_segment(subject));
        let answer = self.0.call_as(Vendor::Confluent, &path, Some(json!({"schema": schema})))?;
        match answer.body["is_compatible"].as_bool() {
            None if answer.is_not_found() => Ok(Some(true)),
            None => Err(answer.unexpected(Vendor::Confluent)),
            known => Ok(known),
        }
    }

    fn register(&mut self, subject: &str, schema: &str) -> Result<Result<Agreed, Refusal>> {
        let answer = self.call(subject, "/versions", Some(schema))?;
        Ok(match answer.status {
            409 => Err(Refusal::Incompatible(answer.words())),
            403 | 405 | 422 => Err(Refusal::Forbidden(answer.words())),
            _ => Ok(agreed(&answer, None, Some(schema))?),
        })
    }
}

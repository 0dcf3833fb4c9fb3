//! The registry's calls.
//!
//! Invariant: an answer goes by its HTTP status, since registries disagree on `error_code`. Only
//! an outage moves on to the next URL.

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use rowcast_fault::{Fault, Result};
use serde_json::{Value, json};

use crate::{Access, Agreed, RegistryUrl, access::Caller};

const CREDENTIALS: &str = "check the user and password in its URL or in basic.auth.user.info, or the bearer.auth.* or sasl.kerberos.* settings";
const PATH_SEGMENT: &AsciiSet = &NON_ALPHANUMERIC.remove(b'.').remove(b'-').remove(b'_');

/// What a job is told about its registry.
#[derive(Debug, Clone)]
pub struct RegistrySettings {
    /// Servers of one registry, to be tried in turn.
    pub urls: Vec<RegistryUrl>,
    /// Whether the job may add schemas.
    pub auto_register: bool,
    /// TLS, and who we are.
    pub access: Access,
}

/// A registry.
#[derive(Debug)]
pub struct Registry {
    pub(crate) settings: RegistrySettings,
    caller: Caller,
}

pub(crate) struct Answer {
    pub status: u16,
    body: Value,
}

impl Registry {
    /// Reads its keys and certificates, and connects on first use.
    pub fn new(settings: RegistrySettings) -> Result<Self> {
        Ok(Self { caller: Caller::new(&settings.access, &settings.urls)?, settings })
    }

    pub(crate) fn latest(&mut self, subject: &str) -> Result<Option<Agreed>> {
        self.call(&subject_path(subject, "/versions/latest"), None)?.found(None, None)
    }

    /// The newest first.
    pub(crate) fn versions(&mut self, subject: &str) -> Result<Vec<i64>> {
        let answer = self.call(&subject_path(subject, "/versions"), None)?;
        let mut versions: Vec<_> =
            answer.body.as_array().into_iter().flatten().filter_map(Value::as_i64).collect();
        versions.sort_by(|one, other| other.cmp(one));
        Ok(versions)
    }

    pub(crate) fn version(&mut self, subject: &str, version: i64) -> Result<Option<Agreed>> {
        self.call(&subject_path(subject, &format!("/versions/{version}")), None)?.found(None, None)
    }

    pub(crate) fn by_id(&mut self, id: i32) -> Result<Option<Agreed>> {
        self.call(&format!("schemas/ids/{id}"), None)?.found(Some(id), None)
    }

    pub(crate) fn look_up(&mut self, subject: &str, schema: &str) -> Result<Option<Agreed>> {
        self.call(&subject_path(subject, ""), Some(schema))?.found(None, Some(schema))
    }

    /// Doing it again gives the same id.
    pub(crate) fn register(&mut self, subject: &str, schema: &str) -> Result<Answer> {
        self.call(&subject_path(subject, "/versions"), Some(schema))
    }

    /// The URL that answers is left first.
    fn call(&mut self, path: &str, schema: Option<&str>) -> Result<Answer> {
        let (mut outages, body) =
            (Vec::new(), schema.map(|schema| json!({"schema": schema}).to_string()));
        for _ in 0..self.settings.urls.len() {
            let url = &self.settings.urls[0];
            let answer = self.caller.call(url, path, body.as_deref()).map(|reply| Answer {
                status: reply.status().as_u16(),
                body: serde_json::from_slice(reply.body()).unwrap_or_default(),
            });
            match answer {
                Ok(Answer { status: 401, .. }) => {
                    return Err(Fault::settings(
                        "HTTP 401: it does not accept the job's credentials, or got none",
                    )
                    .with_fix(CREDENTIALS));
                }
                Err(fault) if !fault.is_transient() => return Err(fault),
                Ok(answer) if !matches!(answer.status, 408 | 429 | 500 | 502..=504) => {
                    return Ok(answer);
                }
                Ok(answer) => outages.push(format!("{url}: {}", answer.words())),
                Err(error) => outages.push(format!("{url}: {error}")),
            }
            self.settings.urls.rotate_left(1);
        }
        Err(Fault::transient(format!(
            "cannot reach the schema registry at {}; check --registry or CONFLUENT REPOSITORY, and that \
             the registry is up",
            outages.join(", or at ")
        )))
    }
}

fn subject_path(subject: &str, rest: &str) -> String {
    format!("subjects/{}{rest}", utf8_percent_encode(subject, PATH_SEGMENT))
}

impl Answer {
    /// What the caller already knows need not be in the answer.
    pub fn agreed(&self, id: Option<i32>, schema: Option<&str>) -> Result<Agreed> {
        let id = id.or_else(|| self.body["id"].as_i64()?.try_into().ok());
        match (self.status, id, schema.or(self.body["schema"].as_str())) {
            (200..300, Some(id), Some(schema)) => Ok(Agreed { id, schema: schema.to_owned() }),
            (403, ..) => Err(Fault::settings(self.words()).with_fix(CREDENTIALS)),
            _ => Err(Fault::settings(self.words()).with_fix(
                "its URL must be the root of a Confluent-compatible API, which on Apicurio ends in /apis/ccompat/v6",
            )),
        }
    }

    /// A wrong URL also gives 404, but not with an error code.
    fn found(self, id: Option<i32>, schema: Option<&str>) -> Result<Option<Agreed>> {
        match self.status == 404 && self.body["error_code"].is_number() {
            true => Ok(None),
            false => self.agreed(id, schema).map(Some),
        }
    }

    pub fn words(&self) -> String {
        let words = self.body["message"].as_str().unwrap_or("no reason given").split_whitespace();
        let words: String = words.collect::<Vec<_>>().join(" ").chars().take(160).collect();
        format!("HTTP {} ({words})", self.status)
    }
}

//! A client of Confluent's Schema Registry and of registries that speak its API.
//!
//! Invariant: credentials in the URL reach the registry and nothing else; messages use the URL
//! without them. Calls block, so they belong on a thread of their own.

use std::{fmt, time::Duration};

use base64::{Engine, prelude::BASE64_STANDARD};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, percent_decode_str, utf8_percent_encode};
use rowcast_fault::{Fault, Result};
use serde_json::{Value, json};
use ureq::{Agent, http::Uri};

const MEDIA_TYPE: &str = "application/vnd.schemaregistry.v1+json";
const TIMEOUT: Duration = Duration::from_secs(15);
const LARGEST_REPLY: u64 = 4 << 20;
const PATH_SEGMENT: &AsciiSet = &NON_ALPHANUMERIC.remove(b'.').remove(b'-').remove(b'_');

/// Where a registry is.
#[derive(Clone)]
pub struct RegistryUrl {
    base: String,
    authorization: Option<String>,
}

impl RegistryUrl {
    /// Reads `http://[user:password@]host[:port][/path]`.
    pub fn parse(text: &str) -> Result<Self> {
        let refuse = |cause: &str| {
            Fault::settings(format!("--registry {cause}; write it as http://host:8081"))
        };
        let (scheme, rest) = text.trim().split_once("://").ok_or_else(|| refuse("is no URL"))?;
        match scheme.to_ascii_lowercase().as_str() {
            "http" => {}
            "https" => return Err(refuse("asks for TLS, which this version does not have")),
            _ => return Err(refuse("is no HTTP URL")),
        }
        let (credentials, rest) = rest.rsplit_once('@').map_or((None, rest), |(c, r)| (Some(c), r));
        let base = format!("http://{}", rest.trim_end_matches('/'));
        let sound = |uri: Uri| {
            let port_is_sound =
                uri.port().is_some() || uri.authority().map(|a| a.as_str()) == uri.host();
            port_is_sound && uri.query().is_none() && !base.contains(',')
        };
        if !base.parse().is_ok_and(sound) {
            return Err(refuse("is malformed"));
        }
        let authorization = credentials.map(|credentials| {
            let credentials: Vec<u8> = percent_decode_str(credentials).collect();
            format!("Basic {}", BASE64_STANDARD.encode(credentials))
        });
        Ok(Self { base, authorization })
    }
}

impl fmt::Display for RegistryUrl {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(&self.base)
    }
}

impl fmt::Debug for RegistryUrl {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, formatter)
    }
}

/// A registry.
#[derive(Debug)]
pub struct Registry {
    url: RegistryUrl,
    agent: Agent,
}

impl Registry {
    /// Connects on first use.
    pub fn new(url: RegistryUrl) -> Self {
        let config = Agent::config_builder()
            .timeout_global(Some(TIMEOUT))
            .http_status_as_error(false)
            .max_redirects(0)
            .user_agent("rowcast");
        Self { url, agent: config.build().into() }
    }

    /// Registers a schema, and gives its id. Doing it again gives the same id.
    pub fn register(&self, subject: &str, schema: &str) -> Result<i32> {
        let url = format!(
            "{}/subjects/{}/versions",
            self.url,
            utf8_percent_encode(subject, PATH_SEGMENT)
        );
        let mut request = self.agent.post(url).content_type(MEDIA_TYPE);
        if let Some(authorization) = &self.url.authorization {
            request = request.header("Authorization", authorization);
        }
        let reply = request.send(json!({"schema": schema}).to_string()).and_then(|mut reply| {
            let body = reply.body_mut().with_config().limit(LARGEST_REPLY).read_to_vec()?;
            Ok((reply.status().as_u16(), body))
        });
        let (status, body) = reply.map_err(|error| {
            Fault::transient(format!(
                "cannot reach the schema registry at {}: {error}; \
                 check --registry, and that the registry is up",
                self.url
            ))
        })?;
        schema_id(status, &body).map_err(|fault| {
            fault.at(format!("schema registry at {}, subject {subject}", self.url))
        })
    }
}

/// Goes by the HTTP status, since registries disagree on `error_code`.
fn schema_id(status: u16, body: &[u8]) -> Result<i32> {
    let body: Value = serde_json::from_slice(body).unwrap_or_default();
    if let (200..300, Some(Ok(id))) = (status, body["id"].as_i64().map(i32::try_from)) {
        return Ok(id);
    }
    let words = body["message"].as_str().unwrap_or("no reason given").split_whitespace();
    let words: String = words.collect::<Vec<_>>().join(" ").chars().take(300).collect();
    let answer = format!("HTTP {status} ({words})");
    Err(match status {
        408 | 429 | 500 | 502..=504 => Fault::transient(answer),
        401 | 403 => Fault::settings(answer).with_fix("check the user and password in --registry"),
        409 => {
            Fault::fatal(format!("the table's schema is incompatible with the subject's: {answer}"))
                .with_fix("relax the subject's compatibility level, or delete the subject")
        }
        422 => Fault::fatal(answer).with_fix("check the registry's mode and size limit"),
        _ => Fault::settings(answer).with_fix(
            "--registry must be the root of a Confluent-compatible API, \
             which on Apicurio ends in /apis/ccompat/v6",
        ),
    })
}

#[cfg(test)]
mod tests {
    use rowcast_fault::Severity::*;

    use super::*;

    #[test]
    fn credentials_leave_the_url() {
        let url = RegistryUrl::parse("HTTP://ann:s%40cret@host:8081/api/").unwrap();
        assert_eq!(format!("{url:?}"), "http://host:8081/api");
        assert_eq!(url.authorization.unwrap(), "Basic YW5uOnNAY3JldA==");
        for text in ["host:8081", "https://host", "http://a b", "http://ann:secret", "http://"] {
            let message = RegistryUrl::parse(text).unwrap_err().to_string();
            assert!(message.starts_with("--registry") && !message.contains("secret"), "{message}");
        }
    }

    #[test]
    fn only_outages_are_retried() {
        assert_eq!(schema_id(200, br#"{"id":7}"#), Ok(7));
        for (status, severity) in
            [(200, Settings), (401, Settings), (404, Settings), (409, Fatal), (503, Transient)]
        {
            assert_eq!(schema_id(status, b"<html>").unwrap_err().severity, severity, "{status}");
        }
    }
}

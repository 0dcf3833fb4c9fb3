//! Where a registry is.
//!
//! Invariant: credentials in the URL reach the registry and nothing else; messages use the URL
//! without them.

use std::fmt;

use base64::{Engine, prelude::BASE64_STANDARD};
use percent_encoding::percent_decode_str;
use rowcast_fault::{Fault, Result};
use ureq::http::Uri;

/// Where a registry is.
#[derive(Clone)]
pub struct RegistryUrl {
    base: String,
    pub(crate) authorization: Option<String>,
}

impl RegistryUrl {
    /// Reads URLs separated by commas, each `http://[user:password@]host[:port][/path]`.
    pub fn parse_list(text: &str) -> Result<Vec<Self>> {
        text.trim().trim_end_matches(',').split(',').map(Self::parse).collect()
    }

    fn parse(text: &str) -> Result<Self> {
        let refuse = |cause: &str| {
            Fault::settings(format!("the registry's address {cause}; write it as http://host:8081"))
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
            port_is_sound && uri.query().is_none()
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn credentials_leave_the_url() {
        let mut urls =
            RegistryUrl::parse_list("HTTP://ann:s%40cret@host:8081/api/, http://b").unwrap();
        assert_eq!(format!("{urls:?}"), "[http://host:8081/api, http://b]");
        assert_eq!(urls.remove(0).authorization.unwrap(), "Basic YW5uOnNAY3JldA==");
        for text in ["host:8081", "https://host", "http://a b", "http://ann:secret", "http://"] {
            let message = RegistryUrl::parse_list(text).unwrap_err().to_string();
            assert!(
                message.starts_with("the registry's") && !message.contains("secret"),
                "{message}"
            );
        }
    }
}

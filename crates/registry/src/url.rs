//! Where a registry is.
//!
//! Invariant: credentials in the URL reach the registry and nothing else; messages use the URL
//! without them.

use std::fmt;

use percent_encoding::percent_decode_str;
use rowcast_fault::{Fault, Result};
use rowcast_security::{Secret, basic_authorization, check_url};

/// Where a registry is.
#[derive(Clone)]
pub struct RegistryUrl {
    base: String,
    pub(crate) authorization: Option<Secret>,
}

impl RegistryUrl {
    /// Reads URLs separated by commas, each `http[s]://[user:password@]host[:port][/path]`.
    pub fn parse_list(text: &str) -> Result<Vec<Self>> {
        text.trim().trim_end_matches(',').split(',').map(Self::parse).collect()
    }

    pub(crate) fn is_secure(&self) -> bool {
        self.base.starts_with("https:")
    }

    fn parse(text: &str) -> Result<Self> {
        let refuse = |cause: &str| {
            Fault::settings(format!(
                "the registry's address {cause}; write it as https://host:8081, or http://"
            ))
        };
        let (scheme, rest) = text.trim().split_once("://").ok_or_else(|| refuse("is no URL"))?;
        let scheme = scheme.to_ascii_lowercase();
        if !matches!(&*scheme, "http" | "https") {
            return Err(refuse("is no HTTP URL"));
        }
        let (credentials, rest) = rest.rsplit_once('@').map_or((None, rest), |(c, r)| (Some(c), r));
        let base = format!("{scheme}://{}", rest.trim_end_matches('/'));
        if !check_url(&base) || base.contains('?') {
            return Err(refuse("is malformed"));
        }
        let authorization = credentials.map(|credentials| {
            basic_authorization(&Vec::from_iter(percent_decode_str(credentials)))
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
        assert_eq!(urls.remove(0).authorization.unwrap().expose(), "Basic YW5uOnNAY3JldA==");
        for text in ["host:8081", "ftp://host", "http://a b", "http://ann:secret", "http://"] {
            let message = RegistryUrl::parse_list(text).unwrap_err().to_string();
            assert!(
                message.starts_with("the registry's") && !message.contains("secret"),
                "{message}"
            );
        }
    }
}

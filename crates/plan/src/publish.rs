//! The arguments of `rowcast publish`.
//!
//! Invariant: each subscription is a job of its own to the source, named after the subscription.

use std::path::PathBuf;

use clap::Args;
use rowcast_fault::{Fault, Result};
use rowcast_security::TlsServer;
use rowcast_source::{
    SourceSettings,
    remote::{Publication, PublisherSettings, PublisherUrl},
};

use crate::{Environment, job_name, options::SourceOptions, source::Origin};

/// A publisher, as written on a command line. It has no `Debug`, since it holds passwords.
#[derive(Clone, Args)]
#[allow(rustdoc::broken_intra_doc_links)]
pub struct PublishArguments {
    /// What to serve: any source that `replicate` takes
    source: String,
    /// cdc[s]://[host][:port]/publisher/subscription; several may share one host and port
    #[arg(required = true, value_name = "URL")]
    urls: Vec<String>,
    /// For cdcs://: a PEM file with the publisher's certificate
    #[arg(long, value_name = "FILE")]
    tls_certificate: Option<PathBuf>,
    /// For cdcs://: a PEM file with its private key
    #[arg(long, value_name = "FILE")]
    tls_key: Option<PathBuf>,
    /// For cdcs://: a PEM file of those who may sign a subscriber's certificate
    #[arg(long, value_name = "FILE")]
    tls_client_ca: Option<PathBuf>,
    #[command(flatten)]
    from: SourceOptions,
}

impl PublishArguments {
    /// Checks them as far as that needs no server.
    pub fn plan(&self, environment: Environment) -> Result<PublisherSettings> {
        let mut publications: Vec<Publication> = Vec::new();
        for url in &self.urls {
            let url = PublisherUrl::parse(url)?;
            job_name::check(&url.subscription)?;
            if publications.iter().any(|other| {
                (&other.url.address, other.url.is_secure) != (&url.address, url.is_secure)
            }) {
                return Err(Fault::settings(
                    "one publisher has one scheme, host and port; start another for the others",
                ));
            }
            if publications
                .iter()
                .any(|other| other.url.subscription.eq_ignore_ascii_case(&url.subscription))
            {
                return Err(Fault::settings(format!(
                    "subscription {} is named twice; give each its own name",
                    url.subscription
                )));
            }
            let source = Origin::parse(&self.source, environment)?.settings(
                &url.subscription,
                &self.from,
                (false, false),
            )?;
            let selects = !(self.from.tables.is_empty() && self.from.exclude_tables.is_empty());
            if selects && !matches!(source, SourceSettings::Postgres(_)) {
                return Err(Fault::settings(
                    "a file or another publisher is served whole; give --tables to the engine",
                ));
            }
            publications.push(Publication { url, source });
        }
        if publications.len() > 1 && (self.from.slot.is_some() || self.from.publication.is_some()) {
            return Err(Fault::settings(
                "subscriptions cannot share --slot or --publication; start a publisher for each",
            ));
        }
        let is_secure = publications.iter().any(|publication| publication.url.is_secure);
        let tls = match (is_secure, &self.tls_certificate, &self.tls_key, &self.tls_client_ca) {
            (true, Some(certificate), Some(key), Some(clients)) => {
                Some(TlsServer::new(certificate, key, clients)?)
            }
            (false, None, None, None) => None,
            _ => {
                return Err(Fault::settings(
                    "cdcs://, --tls-certificate, --tls-key and --tls-client-ca go together; give all four, or none",
                ));
            }
        };
        Ok(PublisherSettings { publications, tls })
    }
}

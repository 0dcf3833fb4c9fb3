//! Reads the brokers from `sqdata_kafka_producer.conf`.
//!
//! Invariant: no line is passed over. A property that is not followed stops the job, since it may
//! be one that asks for encryption.

use std::path::Path;

use rowcast_fault::{Fault, Result};
use rowcast_network::Address;

use crate::{read_text, target::brokers};

const USUAL_NAME: &str = "sqdata_kafka_producer.conf";

pub(crate) fn read(named: Option<&Path>) -> Result<Vec<Address>> {
    let Some(path) = named.or(Some(Path::new(USUAL_NAME)).filter(|path| path.exists())) else {
        return Ok(Vec::new());
    };
    let mut found = Vec::new();
    for (line, number) in read_text(path)?
        .lines()
        .map(str::trim)
        .zip(1..)
        .filter(|(line, _)| !line.is_empty() && !line.starts_with('#'))
    {
        let at = |fault: Fault| fault.at(format!("{}:{number}", path.display()));
        let (name, value) = line.split_once('=').ok_or_else(|| {
            at(Fault::settings("this is no name=value; put a `#` before a remark"))
        })?;
        match (
            &*name.trim().to_ascii_lowercase(),
            value.split("<--").next().unwrap_or_default().trim(),
        ) {
            ("metadata.broker.list" | "bootstrap.servers", list) => {
                found = brokers(list).map_err(at)?
            }
            ("security.protocol", protocol) if protocol.eq_ignore_ascii_case("plaintext") => {}
            (name, _) => {
                return Err(at(Fault::settings(format!(
                    "this version of Rowcast cannot follow {name}; it takes only the list of brokers from this file"
                ))));
            }
        }
    }
    Ok(found)
}

//! Whether a server can be read at all, and how far its log goes.

use rowcast_fault::{Fault, Result};
use serde::Deserialize;

use super::slot::WAYS_OUT;
use crate::postgres::{
    PostgresUrl,
    client::{Connection, lsn_text, parse_lsn},
};

#[derive(Deserialize)]
struct Server {
    version: u32,
    wal_level: String,
    standby: bool,
}

pub(crate) async fn check(connection: &mut Connection, url: &PostgresUrl) -> Result<()> {
    let query = "SELECT current_setting('server_version_num')::int AS version,
        current_setting('wal_level') AS wal_level, pg_is_in_recovery() AS standby";
    let server: Server = connection.select_one(query).await?;
    let fault = if server.version < 14_00_00 {
        Fault::settings(format!(
            "it is version {}; Rowcast needs 14 or later",
            server.version / 10_000
        ))
    } else if server.standby {
        Fault::transient("it is a standby; connect to the primary")
    } else if server.wal_level != "logical" {
        Fault::settings(format!(
            "wal_level is {}, and change capture needs logical; run \
             ALTER SYSTEM SET wal_level = logical, then restart the server",
            server.wal_level
        ))
    } else {
        return Ok(());
    };
    Err(fault.at(url))
}

/// The number that `initdb` gave the cluster. Needs a replication connection.
pub(crate) async fn system_identifier(connection: &mut Connection) -> Result<String> {
    Ok(connection.field("IDENTIFY_SYSTEM", 0).await?)
}

/// A server that was restored, or a standby that lagged, keeps its identity. It would skip its new
/// commits without a word until they passed the checkpoint. Needs a replication connection.
pub(crate) async fn check_reaches(connection: &mut Connection, checkpoint: u64) -> Result<()> {
    let end = parse_lsn(&connection.field("IDENTIFY_SYSTEM", 2).await?)?;
    if end < checkpoint {
        return Err(Fault::fatal(format!(
            "the server's log ends at {}, before the checkpoint at {}, so it has been restored \
             from an older state; {WAYS_OUT}",
            lsn_text(end),
            lsn_text(checkpoint)
        )));
    }
    Ok(())
}

/// A position past every commit so far, which a slot is sure to reach soon.
///
/// The flushed position would miss asynchronous commits. The insert position may lie in log that
/// nothing is about to flush, so a transaction id is taken: its commit has the server flush.
pub(crate) async fn end_of_log(connection: &mut Connection) -> Result<u64> {
    let query = "SELECT lsn, CASE WHEN lsn > pg_current_wal_flush_lsn() THEN txid_current() END
        FROM pg_current_wal_insert_lsn() lsn";
    parse_lsn(&connection.field(query, 0).await?)
}

//! A stretch of log, written once and read many times.
//!
//! Invariant: every run gets its own copy of one slot, so all of them read the same bytes.

use std::process::Command;

use anyhow::Result;
use xtask::{
    programs,
    services::{Postgres, sql},
};

pub const PUBLICATION: &str = "bench";
const TABLE: &str =
    "CREATE TABLE orders (id bigint PRIMARY KEY, customer int, sku text, quantity smallint,
    price numeric(10, 2), paid boolean, placed timestamptz, due date, city text, note text)";
const ROW: &str =
    "n, n % 50000, 'SKU-' || n % 9973, n % 20, n % 100000 / 100.0, n % 2 = 0, clock_timestamp(),
    date '2025-01-01' + n % 365, 'City ' || n % 400, CASE WHEN n % 4 > 0 THEN md5(n::text) END";

pub struct Workload {
    pub url: String,
    pub changes: u64,
    /// Also its database's name.
    slot: String,
    end: String,
}

impl Workload {
    /// Six inserts to three updates to one delete.
    pub fn mixed(postgres: &Postgres, changes: u64, per_transaction: u64) -> Result<Self> {
        Self::mix(postgres, changes, per_transaction, "DEFAULT")
    }

    /// The same, with each update's and delete's whole old row.
    pub fn with_whole_rows(
        postgres: &Postgres,
        changes: u64,
        per_transaction: u64,
    ) -> Result<Self> {
        Self::mix(postgres, changes, per_transaction, "FULL")
    }

    fn mix(
        postgres: &Postgres,
        changes: u64,
        per_transaction: u64,
        identity: &str,
    ) -> Result<Self> {
        let statements = [
            (6, format!("INSERT INTO orders SELECT {ROW} FROM generate_series(low, high) n")),
            (
                3,
                "UPDATE orders SET paid = true, price = price + 1 WHERE id BETWEEN low AND high"
                    .into(),
            ),
            (1, "DELETE FROM orders WHERE id BETWEEN low AND high".into()),
        ];
        let loops = statements.map(|(tenths, statement)| {
            format!(
                "FOR low IN 1..{} BY {per_transaction} LOOP
                    high := low + {per_transaction} - 1; {statement}; COMMIT;
                END LOOP;",
                changes * tenths / 10
            )
        });
        Self::write(
            postgres,
            changes,
            &format!(
                "DO $$ DECLARE high int; BEGIN ALTER TABLE orders REPLICA IDENTITY {identity}; COMMIT; {} END $$",
                loops.concat()
            ),
        )
    }

    /// One transaction.
    pub fn inserts(postgres: &Postgres, rows: u64) -> Result<Self> {
        Self::write(
            postgres,
            rows,
            &format!("INSERT INTO orders SELECT {ROW} FROM generate_series(1, {rows}) n"),
        )
    }

    fn write(postgres: &Postgres, changes: u64, statement: &str) -> Result<Self> {
        let slot = format!("bench_{:08x}", fastrand::u32(..));
        let url = Postgres::create_database(&postgres.url, &slot)?;
        sql(&url, &format!("{TABLE}; CREATE PUBLICATION {PUBLICATION} FOR TABLE orders"))?;
        sql(&url, &format!("SELECT pg_create_logical_replication_slot('{slot}', 'pgoutput')"))?;
        sql(&url, statement)?;
        sql(&url, "CHECKPOINT")?;
        Ok(Self { end: sql(&url, "SELECT pg_current_wal_lsn()")?, url, changes, slot })
    }

    pub fn with_slot<T>(&self, work: impl FnOnce(&str) -> Result<T>) -> Result<T> {
        let copy = format!("run_{:08x}", fastrand::u32(..));
        sql(
            &self.url,
            &format!("SELECT pg_copy_logical_replication_slot('{}', '{copy}')", self.slot),
        )?;
        work(&copy)
    }

    pub fn has_moved(&self, copy: &str) -> Result<bool> {
        let query = format!(
            "SELECT count(DISTINCT confirmed_flush_lsn) FROM pg_replication_slots
            WHERE slot_name IN ('{}', '{copy}')",
            self.slot
        );
        Ok(sql(&self.url, &query)? == "2")
    }

    /// With the options that Rowcast uses, and no syncing.
    pub fn recvlogical(&self, slot: &str) -> Result<Command> {
        let mut command = programs::postgres("pg_recvlogical")?;
        command.args([
            "--dbname",
            &self.url,
            "--slot",
            slot,
            "--start",
            "--no-loop",
            "--endpos",
            &self.end,
        ]);
        command.args([
            "--file",
            "/dev/null",
            "--fsync-interval",
            "0",
            "--option",
            "proto_version=1",
        ]);
        command.args(["--option", &format!("publication_names={PUBLICATION}")]);
        Ok(command)
    }
}

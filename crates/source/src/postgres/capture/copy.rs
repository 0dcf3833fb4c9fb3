//! Copies tables as they were at a slot's starting point.
//!
//! Invariant: a table is copied whole, or the copy fails. TRUNCATE and a rewriting ALTER make a
//! table look empty to an older snapshot, so its files are checked once it is locked. Only the
//! table being read is locked, so the application's DDL on the others is not held up.

use std::{
    collections::VecDeque,
    time::{SystemTime, UNIX_EPOCH},
};

use rowcast_change::TableId;
use rowcast_fault::{Fault, Result};
use serde::de::IgnoredAny;

use crate::{
    Flow, READ_WAIT,
    postgres::{
        catalog::Catalog,
        client::{Connection, Error, identifier, malformed, qualified},
        frames::{Frame, PostgresFrames},
        setup::Published,
    },
};

/// One table to copy.
#[derive(Debug)]
pub(crate) struct TableCopy {
    pub id: TableId,
    pub partitioned: bool,
    pub estimated_rows: u64,
    /// The copy follows the publication's column list and row filter, as the log does.
    pub published: Published,
}

pub(crate) struct Copy {
    /// In the transaction that has the snapshot.
    connection: Connection,
    point: u64,
    /// The slot that was made only to get the snapshot, if any.
    temporary_slot: Option<String>,
    waiting: VecDeque<TableCopy>,
    reading: bool,
}

impl Copy {
    pub fn new(
        connection: Connection,
        point: u64,
        temporary_slot: Option<String>,
        tables: Vec<TableCopy>,
    ) -> Self {
        Self { connection, point, temporary_slot, waiting: tables.into(), reading: false }
    }

    pub fn estimated_rows(&self) -> u64 {
        self.waiting.iter().map(|table| table.estimated_rows).sum()
    }

    pub async fn read(
        &mut self,
        frames: &mut PostgresFrames,
        catalog: &mut Catalog,
    ) -> Result<Flow> {
        if !self.reading {
            let Some(table) = self.waiting.pop_front() else { return Ok(Flow::Finished) };
            frames.push(Frame::Reached(self.point));
            self.begin(table, frames, catalog).await.map_err(after_ddl)?;
            self.reading = true;
        }
        if self.connection.peek()?.is_none() {
            self.connection.fill(READ_WAIT).await?;
        }
        while let Some((tag, body)) = self.connection.peek()? {
            match tag {
                b'd' => frames.push_bytes(Frame::Row, body),
                b'c' => {
                    // The statement can still fail after its last row.
                    self.connection.finish().await?;
                    self.connection.run("ROLLBACK TO one_table; RELEASE one_table").await?;
                    frames.push(Frame::CopyFinished);
                    self.reading = false;
                    return Ok(Flow::Between);
                }
                _ if self.connection.aside(tag, body)? => {}
                _ => return Err(malformed("copy")),
            }
            self.connection.skip();
        }
        Ok(Flow::Inside)
    }

    async fn begin(
        &mut self,
        copy: TableCopy,
        frames: &mut PostgresFrames,
        catalog: &mut Catalog,
    ) -> Result<(), Error> {
        let connection = &mut self.connection;
        let described = Catalog::describe(connection, &[copy.id]).await?.pop();
        let described =
            described.ok_or_else(|| Fault::transient("a table was dropped before its copy"))?;
        let table = catalog
            .current_layout(connection, described, copy.published.columns.as_deref())
            .await?;

        let name = qualified(&table.name);
        let columns: Vec<_> = table.columns.iter().map(|column| identifier(&column.name)).collect();
        // ONLY, because tables that inherit from it are published under their own names.
        let only = if copy.partitioned { "" } else { "ONLY " };
        let select = format!("SELECT {} FROM {only}{name}", columns.join(", "));
        // Planning it locks the table and its partitions, and needs no more than SELECT does.
        connection.run(&format!("SAVEPOINT one_table; {select} LIMIT 0")).await?;
        // `pg_class` is read as of the snapshot; the two functions see the present.
        let rewritten = format!(
            "WITH RECURSIVE tree (id) AS (SELECT {id}::oid UNION SELECT inhrelid FROM tree
                JOIN pg_inherits ON inhparent = id AND {partitioned})
            SELECT FROM tree JOIN pg_class ON oid = id
            WHERE nullif(relfilenode, 0) IS DISTINCT FROM pg_relation_filenode(oid)
                OR to_regclass({name}) IS DISTINCT FROM {id}::oid",
            id = copy.id,
            partitioned = copy.partitioned,
            name = crate::postgres::client::literal(&name),
        );
        if !connection.select::<IgnoredAny>(&rewritten).await?.is_empty() {
            let message =
                format!("table {} was rewritten or truncated before its copy", table.name);
            return Err(Fault::transient(message).into());
        }

        let filter =
            copy.published.filter.map_or(String::new(), |filter| format!(" WHERE {filter}"));
        connection.start(&format!("COPY ({select}{filter}) TO STDOUT")).await?;
        if connection.receive().await?.0 != b'H' {
            return Err(malformed("answer to COPY").into());
        }
        tracing::debug!("copying {}", table.name);
        let now = SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default();
        frames.push(Frame::CopyStarted(table, now.as_micros() as i64));
        Ok(())
    }

    /// Gives the connection back, with the point from which to stream.
    pub async fn finish(mut self) -> Result<(Connection, u64)> {
        self.connection.run("COMMIT").await?;
        if let Some(slot) = &self.temporary_slot {
            self.connection.run(&format!("DROP_REPLICATION_SLOT {}", identifier(slot))).await?;
        }
        Ok((self.connection, self.point))
    }
}

/// A table or column that has gone since the snapshot is no reason to stop: the next has it right.
fn after_ddl(error: Error) -> Fault {
    match error.state() {
        "42P01" | "42703" | "3F000" => Fault::transient(Fault::from(error).to_string()),
        _ => error.into(),
    }
}

//! Reads a slot, and tells the server how far it may forget.
//!
//! Invariant: the flush position that we report is only ever one from a committed checkpoint. A
//! keep-alive's position goes down the pipeline like any commit, and comes back that way.

use std::{
    collections::BTreeSet,
    rc::Rc,
    time::{Duration, SystemTime, UNIX_EPOCH},
};

use bytes::{Buf, BufMut};
use rowcast_change::{Position, TableId};
use rowcast_fault::{Fault, Result, failpoint};
use tokio::time::{Instant, timeout};

use crate::{
    Flow, READ_WAIT,
    postgres::{
        catalog::{Catalog, Relation},
        client::{Connection, identifier, lsn_text, malformed},
        decode::message::{self, MICROSECONDS_FROM_1970_TO_2000, Message},
        frames::{Frame, PostgresFrames},
        setup::Scope,
    },
};

/// Well within any `wal_sender_timeout` that people use.
const STATUS_INTERVAL: Duration = Duration::from_millis(500);
const GOODBYE_TIMEOUT: Duration = Duration::from_secs(2);
/// XLogData's two positions and its time, before the message.
const LOG_HEADER: usize = 24;

/// What to stream.
#[derive(Debug, Clone)]
pub(crate) struct Subscription {
    pub slot: String,
    pub publications: Vec<String>,
}

/// Turns the log's Relation messages into layouts.
pub(crate) struct Layouts {
    /// A second connection, since a streaming one takes no queries.
    pub connection: Connection,
    pub catalog: Catalog,
    pub scope: Rc<Scope>,
    /// Tables that are new to the job. They join at their copy, which holds their earlier changes.
    pub not_yet: BTreeSet<TableId>,
}

impl Layouts {
    async fn frame(&mut self, relation: Relation) -> Result<Frame> {
        let id = relation.id;
        if self.not_yet.contains(&id) || !self.scope.wants(id, &relation.name) {
            return Ok(Frame::Layout(id, None));
        }
        Ok(Frame::Layout(
            id,
            Some(self.catalog.logged_layout(&mut self.connection, relation).await?),
        ))
    }
}

pub(crate) struct Stream {
    connection: Connection,
    /// Transactions that commit here or later are left unread.
    end: Option<u64>,
    /// Everything that commits before this has been read.
    reached: u64,
    in_transaction: bool,
    /// The flush position last reported, and when the next report is due.
    reported: u64,
    report_due: Instant,
}

impl Stream {
    pub async fn start(
        mut connection: Connection,
        subscription: &Subscription,
        from: u64,
        end: Option<u64>,
    ) -> Result<Self> {
        let names: Vec<_> = subscription.publications.iter().map(|name| identifier(name)).collect();
        // Replication commands have no backslash escapes, so SQL's literal quoting would be wrong.
        let command = format!(
            "START_REPLICATION SLOT {} LOGICAL {} (proto_version '1', publication_names '{}')",
            identifier(&subscription.slot),
            lsn_text(from),
            names.join(",").replace('\'', "''")
        );
        connection.start(&command).await?;
        if connection.receive().await?.0 != b'W' {
            return Err(malformed("answer to START_REPLICATION"));
        }
        tracing::info!("following slot {} from {}", subscription.slot, lsn_text(from));
        let now = Instant::now();
        Ok(Self {
            connection,
            end,
            reached: from,
            in_transaction: false,
            reported: 0,
            report_due: now,
        })
    }

    fn finished(&self) -> bool {
        self.end.is_some_and(|end| self.reached >= end)
    }

    pub async fn read(
        &mut self,
        frames: &mut PostgresFrames,
        layouts: &mut Layouts,
    ) -> Result<Flow> {
        if !self.finished() && self.connection.peek()?.is_none() {
            self.connection.fill(READ_WAIT).await?;
        }
        while !self.finished() {
            let Some((tag, body)) = self.connection.peek()? else {
                return Ok(if self.in_transaction { Flow::Inside } else { Flow::Between });
            };
            match (tag, body) {
                (b'd', [b'w', rest @ ..]) => {
                    let bytes = rest.get(LOG_HEADER..).ok_or_else(|| malformed("log message"))?;
                    match message::parse(bytes)? {
                        Message::Relation(relation) => frames.push(layouts.frame(relation).await?),
                        Message::Begin { commit, .. }
                            if self.end.is_some_and(|end| commit >= end) =>
                        {
                            self.reached = self.end.unwrap_or(commit);
                            frames.push(Frame::Reached(self.reached));
                        }
                        message => {
                            self.in_transaction = !matches!(message, Message::Commit { .. });
                            if let Message::Commit { end } = message {
                                self.reached = end;
                            }
                            frames.push_bytes(Frame::Log, bytes);
                        }
                    }
                }
                (b'd', [b'k', rest @ ..]) => {
                    let sent = (&rest[..]).try_get_u64().map_err(|_| malformed("keep-alive"))?;
                    // A copy that follows is at the end, and its position must not be behind.
                    let sent = self.end.map_or(sent, |end| sent.min(end));
                    if !self.in_transaction && sent > self.reached {
                        self.reached = sent;
                        frames.push(Frame::Reached(sent));
                    }
                }
                (b'c' | b'C', _) => return Err(Fault::transient("PostgreSQL is shutting down")),
                _ if self.connection.aside(tag, body)? => {}
                _ => return Err(malformed("replication message")),
            }
            self.connection.skip();
        }
        Ok(Flow::Finished)
    }

    pub async fn keep_alive(&mut self, committed: Option<Position>) -> Result<()> {
        // Zero means "no position" to the server. Inside a transaction, `commit` is where its
        // commit record starts, and the server sends that transaction again.
        let flushed = committed.map_or(0, |position| position.commit);
        let due = Instant::now() >= self.report_due;
        if !due && flushed == self.reported {
            return Ok(());
        }
        let now = SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default();
        let mut status = vec![b'r'];
        let (written, applied) = (self.reached, flushed);
        [written, flushed, applied].into_iter().for_each(|position| status.put_u64(position));
        status.put_i64(now.as_micros() as i64 - MICROSECONDS_FROM_1970_TO_2000);
        // The answer shows that the server lives, and how far it has read.
        status.put_u8(due.into());
        (self.reported, self.report_due) = (flushed, Instant::now() + STATUS_INTERVAL);
        self.connection.send(b'd', &status).await.inspect(|()| failpoint::reach("confirmed"))
    }

    /// Waits for the server's goodbye: it has then read our last report and let the slot go.
    pub async fn close(mut self) -> Result<()> {
        self.connection.send(b'c', &[]).await?;
        // It first sends the rest of a transaction, which may be long. The checkpoint is safe anyway.
        if timeout(GOODBYE_TIMEOUT, self.connection.finish()).await.is_ok() {
            self.connection.close().await;
        }
        Ok(())
    }
}

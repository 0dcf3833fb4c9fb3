//! Reads PostgreSQL: the log up to the snapshot's point, then the copy, then the log again.
//!
//! Invariant: no key goes backwards. A snapshot dies with its connection, so a copy that was
//! interrupted goes on from a later one. Were the slot's older changes sent after that, they would
//! land on newer rows; hence the log is first read up to the point of the new snapshot. On a first
//! start the slot begins at that very point, and there is nothing to catch up.

mod copy;
mod stream;

pub(super) use copy::{Copy, TableCopy};
use rowcast_change::Position;
use rowcast_fault::Result;
pub(super) use stream::{Layouts, Stream, Subscription};

use super::{
    decode::PostgresDecoder,
    frames::{Frame, PostgresFrames},
};
use crate::{Capture, Flow};

/// An open PostgreSQL source.
pub struct PostgresCapture {
    pub(super) resumed: Position,
    pub(super) layouts: Layouts,
    /// Before the copy it ends at the copy's point; after it, at `end`.
    pub(super) stream: Option<Stream>,
    pub(super) copy: Option<Copy>,
    /// What to read after the copy, if anything.
    pub(super) subscription: Option<Subscription>,
    pub(super) end: Option<u64>,
}

impl Capture for PostgresCapture {
    type Decoder = PostgresDecoder;

    fn decoder(&self) -> PostgresDecoder {
        PostgresDecoder::new(self.resumed)
    }

    fn rows_to_copy(&self) -> u64 {
        self.copy.as_ref().map_or(0, Copy::estimated_rows)
    }

    async fn read(&mut self, frames: &mut PostgresFrames) -> Result<Flow> {
        if let Some(stream) = &mut self.stream {
            let flow = stream.read(frames, &mut self.layouts).await?;
            let Some(caught_up) =
                self.stream.take_if(|_| flow == Flow::Finished && self.copy.is_some())
            else {
                return Ok(flow);
            };
            caught_up.close().await?;
        } else if let Some(copy) = &mut self.copy {
            let flow = copy.read(frames, &mut self.layouts.catalog).await?;
            let Some(copy) = self.copy.take_if(|_| flow == Flow::Finished) else { return Ok(flow) };
            let (connection, point) = copy.finish().await?;
            frames.push(Frame::Reached(point));
            self.layouts.not_yet.clear();
            match &self.subscription {
                Some(subscription) => {
                    self.stream =
                        Some(Stream::start(connection, subscription, point, self.end).await?);
                }
                None => connection.close().await,
            }
        } else {
            return Ok(Flow::Finished);
        }
        Ok(Flow::Between)
    }

    async fn keep_alive(&mut self, committed: Option<Position>) -> Result<()> {
        match &mut self.stream {
            Some(stream) => stream.keep_alive(committed).await,
            None => Ok(()),
        }
    }

    async fn close(self) -> Result<()> {
        self.layouts.connection.close().await;
        match self.stream {
            Some(stream) => stream.close().await,
            None => Ok(()),
        }
    }
}

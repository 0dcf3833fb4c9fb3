//! The encoder: turns changes into records, in their partitions' batches.
//!
//! Invariant: a barrier follows every batch of its transaction, and carries the progress of
//! exactly those batches. It falls between changes, so all records of one change commit together.

mod cutter;
mod outbox;
mod router;

use std::collections::hash_map::Entry;

use cutter::Cutter;
pub(crate) use router::Router;
use rowcast_change::{ChangeBatch, Event, Progress};
use rowcast_fault::Result;
use rowcast_format::Scratch;
use rustc_hash::FxHashMap;

use crate::{
    Counts,
    committer::{Barrier, Committer, ToCommitter},
    decoder::Decoded,
    producer::{Batch, Producer, ProducerSupplies},
    runtime::{Budget, Charge, Mailbox, Pool, Stage},
};

pub(crate) struct Encoder {
    router: Router,
    scratch: Scratch,
    cutter: Cutter,
    progress: Progress,
    /// The number of the Kafka transaction being filled, and what it has so far.
    transaction: u64,
    batches_sent: u64,
    counts: Counts,
    /// By the outbox's number for the partition; each is started with its first batch.
    producers: FxHashMap<usize, Mailbox<Producer>>,
    supplies: ProducerSupplies,
    budget: Budget,
    open_batches: Charge,
    pool: Pool<ChangeBatch>,
}

impl Stage for Encoder {
    const ROLE: &'static str = "encoder";
    type Input = Decoded;

    async fn handle(&mut self, input: Decoded) -> Result<()> {
        match input {
            Decoded::Changes(batch, _charge) => {
                self.encode(&batch).await?;
                self.scratch.shrink();
                let footprint = batch.footprint();
                self.pool.give(batch, footprint);
            }
            Decoded::BarrierWanted => self.cutter.want(),
            Decoded::Tick => self.cutter.tick(self.budget.is_spent()),
            Decoded::End => {
                if self.cutter.finish() {
                    self.barrier().await;
                }
                self.committer().send(ToCommitter::Finish).await;
                return Ok(());
            }
        }
        if self.cutter.is_due() {
            self.barrier().await;
        }
        // Open batches are never acknowledged, so they alone must not be able to spend the budget.
        if self.router.outbox.footprint() > self.budget.limit() / 2 {
            self.router.outbox.close_all();
        }
        self.send_closed().await;
        Ok(())
    }
}

impl Encoder {
    pub fn new(
        router: Router,
        progress: Progress,
        supplies: ProducerSupplies,
        budget: Budget,
        pool: Pool<ChangeBatch>,
    ) -> Self {
        Self {
            router,
            scratch: Scratch::default(),
            cutter: Cutter::default(),
            progress,
            transaction: 0,
            batches_sent: 0,
            counts: Counts::default(),
            producers: FxHashMap::default(),
            supplies,
            open_batches: budget.charge(0),
            budget,
            pool,
        }
    }

    fn committer(&self) -> &Mailbox<Committer> {
        &self.supplies.committer
    }

    async fn encode(&mut self, batch: &ChangeBatch) -> Result<()> {
        let last_boundary =
            batch.events.iter().rposition(|event| matches!(event, Event::Boundary(_)));
        for (index, event) in batch.events.iter().enumerate() {
            match event {
                Event::Change(change) => {
                    self.cutter.change(self.router.encode(change, batch, &mut self.scratch)?);
                    self.counts.count(change.operation);
                }
                Event::Boundary(_) => self.cutter.boundary(),
                Event::Layout(table) => {
                    let known = [&self.progress.tables, &self.progress.to_copy];
                    if !known.iter().any(|tables| tables.contains(&table.id)) {
                        tracing::warn!(
                            "table {} joins the job now; rows that it already had are not copied",
                            table.name
                        );
                    }
                    self.router.prepare(std::slice::from_ref(table)).await?;
                }
                Event::CopyStarted(_) | Event::CopyFinished(_) => {}
            }
            if self.progress.advance(event) {
                self.cutter.moved();
            }
            if Some(index) == last_boundary && self.cutter.is_due() {
                self.barrier().await;
            }
        }
        Ok(())
    }

    async fn barrier(&mut self) {
        self.router.outbox.close_all();
        self.send_closed().await;
        let barrier = Barrier {
            batches: std::mem::take(&mut self.batches_sent),
            progress: self.progress.clone(),
            counts: std::mem::take(&mut self.counts),
            splits: self.cutter.is_inside(),
        };
        self.committer().send(ToCommitter::Barrier(barrier)).await;
        self.transaction += 1;
        self.cutter.cut();
    }

    async fn send_closed(&mut self) {
        while let Some((number, records)) = self.router.outbox.pop_closed() {
            let producer = match self.producers.entry(number) {
                Entry::Occupied(started) => started.into_mut(),
                Entry::Vacant(free) => {
                    free.insert(self.supplies.start(self.router.outbox.partition(number).clone()))
                }
            };
            let charge = self.budget.charge(records.footprint());
            producer.send(Batch { records, transaction: self.transaction, charge }).await;
            self.batches_sent += 1;
        }
        self.open_batches = self.budget.charge(self.router.outbox.footprint());
    }
}

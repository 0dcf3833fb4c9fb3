//! Starts the actors and connects them.
//!
//! Invariant: a pipeline shares nothing that changes with the one before it, but for the size of
//! its batches. All that it knows of the past is the checkpoint.

use std::{cell::Cell, rc::Rc};

use rowcast_change::{ChangeBatch, Position};
use rowcast_fault::Result;
use rowcast_kafka::{Cluster, Transactor};
use rowcast_plan::JobPlan;
use rowcast_source::Capture;
use tokio::{sync::watch, time::Instant};

use crate::{
    Control, CopyProgress,
    committer::{self, Checkpoint, Committer},
    decoder::{Decoded, Decoder},
    encoder::{Encoder, Router},
    printer::Printer,
    producer::ProducerSupplies,
    reader::{Delivered, Reader},
    runtime::{Budget, Crew, Mailbox, Pool, Stage, StageActor},
};

/// The Kafka side, fenced and with its first checkpoint committed.
pub(super) struct Delivery {
    pub cluster: Rc<Cluster>,
    pub router: Router,
    pub transactor: Transactor,
    pub checkpoint: Checkpoint,
    pub batch_bytes: Rc<Cell<usize>>,
}

pub(super) struct Pipeline {
    plan: Rc<JobPlan>,
    control: Control,
    crew: Crew,
    budget: Budget,
    batches: Pool<ChangeBatch>,
    delivered: watch::Sender<Delivered>,
}

impl Pipeline {
    pub fn new(
        plan: Rc<JobPlan>,
        control: Control,
        budget: Budget,
        committed: Option<Position>,
    ) -> Self {
        let delivered = watch::Sender::new(Delivered { position: committed, finished: false });
        Self { plan, control, crew: Crew::default(), budget, batches: Pool::new(), delivered }
    }

    pub fn deliver(self, capture: impl Capture + 'static, delivery: Delivery) -> Crew {
        let Delivery { cluster, router, transactor, checkpoint, batch_bytes } = delivery;
        let progress = checkpoint.bookmark.as_ref().map(|b| b.progress.clone()).unwrap_or_default();
        // The encoder and the committer write to each other, so one is made inside the other.
        self.crew.start("committer", committer::CAPACITY, |committer| {
            let supplies = ProducerSupplies {
                crew: self.crew.clone(),
                cluster,
                identity: transactor.identity(),
                committer: committer.clone(),
                batch_bytes,
            };
            let encoder =
                Encoder::new(router, progress, supplies, self.budget.clone(), self.batches.clone());
            let encoder = encoder.start(&self.crew);
            self.feed(capture, encoder.clone());
            Committer {
                ledger: committer::Ledger::new(),
                transactor: Some(transactor),
                checkpoint,
                interval: self.plan.commit_interval,
                barrier_came: Instant::now(),
                encoder,
                delivered: self.delivered.clone(),
                budget: self.budget.clone(),
                control: self.control.clone(),
                crew: self.crew.clone(),
            }
        });
        self.crew
    }

    pub fn print(self, capture: impl Capture + 'static) -> Result<Crew> {
        let printer = Printer::new(
            self.plan.clone(),
            self.batches.clone(),
            self.delivered.clone(),
            self.control.clone(),
        )?;
        self.feed(capture, printer.start(&self.crew));
        Ok(self.crew)
    }

    fn feed<Next: Stage<Input = Decoded>>(
        &self,
        capture: impl Capture + 'static,
        next: Mailbox<StageActor<Next>>,
    ) {
        let estimated_rows = capture.rows_to_copy();
        *self.control.copy_progress_mut() =
            CopyProgress { estimated_rows, ..CopyProgress::default() };
        let (pool, budget, control) = (Pool::new(), self.budget.clone(), self.control.clone());
        let decoder = Decoder {
            source: capture.decoder(),
            next,
            frames: pool.clone(),
            batches: self.batches.clone(),
            budget: budget.clone(),
            control: control.clone(),
        };
        let (decoder, delivered) = (decoder.start(&self.crew), self.delivered.subscribe());
        Reader { capture, decoder, pool, budget, delivered, control }.start(&self.crew);
    }
}

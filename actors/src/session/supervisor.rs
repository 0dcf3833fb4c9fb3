//! Runs a job: starts a pipeline, and after any unclear outcome tears it down and starts another.
//!
//! Invariant: there is one way in. A first start and a recovery both fence, read the checkpoint
//! and resume from it, so the path that recovers is the one that every run has tried.

use std::{cell::Cell, rc::Rc, time::Duration};

use rowcast_fault::{Fault, Result};
use rowcast_kafka::{Cluster, Standing};
use rowcast_network::{Address, Backoff};
use rowcast_plan::JobPlan;
use rowcast_source::{Source, postgres::PostgresSource};
use tokio::time::{Instant, sleep, timeout};

use super::{
    ownership::Ownership,
    pipeline::{Delivery, Pipeline},
};
use crate::{
    Control,
    encoder::Router,
    registry_cache::SchemaIds,
    runtime::{Budget, Crew},
};

const BATCH_BYTES: usize = 256 << 10;
const RECOVERY_BACKOFF: Backoff = Backoff::new(Duration::from_millis(100), Duration::from_secs(3));
/// A pipeline that ran this long was sound, so the next recovery starts without delay.
const SOUND_AFTER: Duration = Duration::from_secs(10);
/// A start can lose a race for the fence or the slot, so it gets a few tries from there on.
const TRIES_AT_START: u32 = 3;
/// How long a stop waits for the last commit, and then for tidying up.
const STOP_TIMEOUT: Duration = Duration::from_secs(6);
const TIDY_TIMEOUT: Duration = Duration::from_secs(3);

/// Runs a job until it is stopped, finishes or fails for good.
pub fn run(plan: JobPlan, control: &Control) -> Result<()> {
    super::on_actor_thread(async || {
        let lasting = Crew::default();
        let registry = plan.registry.clone().filter(|_| !plan.dry_run);
        let plan = Rc::new(plan);
        let mut supervisor = Supervisor {
            source: PostgresSource::new(plan.source.clone()),
            ownership: Ownership::new(plan.clone()),
            brokers: plan.target.brokers.clone(),
            schema_ids: registry.map(|url| SchemaIds::start(url, &lasting)).transpose()?,
            batch_bytes: Rc::new(Cell::new(BATCH_BYTES)),
            has_run: false,
            control: control.clone(),
            plan,
        };
        let result = supervisor.supervise().await;
        let result = supervisor.tidy_up(result).await;
        lasting.dismiss().await;
        result
    })
}

struct Supervisor<S> {
    plan: Rc<JobPlan>,
    control: Control,
    source: S,
    ownership: Ownership,
    /// All that the job has heard of, since those in the URL may be the ones that are down.
    brokers: Vec<Address>,
    schema_ids: Option<SchemaIds>,
    batch_bytes: Rc<Cell<usize>>,
    /// Until a pipeline has started, an outage is more likely a wrong address, and ends the job.
    has_run: bool,
}

impl<S: Source> Supervisor<S> {
    async fn supervise(&mut self) -> Result<()> {
        let (control, mut backoff, mut last_fault) = (self.control.clone(), RECOVERY_BACKOFF, None);
        for tries in 1.. {
            let started = tokio::select! {
                started = self.start() => started,
                () = control.stopping() => break,
            };
            let ended = match started {
                Ok(crew) => {
                    if last_fault.take().is_some() {
                        tracing::info!("recovered from the checkpoint");
                    }
                    self.has_run = true;
                    let began = Instant::now();
                    let ended = self.watch(crew).await;
                    if began.elapsed() > SOUND_AFTER {
                        backoff = RECOVERY_BACKOFF;
                    }
                    ended
                }
                Err(fault) => Err(fault),
            };
            let may_retry = self.ownership.has_fenced() && (self.has_run || tries < TRIES_AT_START);
            match ended {
                Err(fault) if fault.is_transient() && may_retry => {
                    if self.has_run && last_fault.replace(fault.clone()).as_ref() != Some(&fault) {
                        tracing::warn!("{fault}; retrying from the checkpoint");
                    }
                }
                ended => return ended,
            }
            if timeout(backoff.next_pause(), control.stopping()).await.is_ok() {
                break;
            }
        }
        Ok(())
    }

    async fn connect(&mut self) -> Result<Rc<Cluster>> {
        let cluster = Cluster::connect(&self.brokers, &self.plan.transactional_id).await?;
        self.brokers = cluster.addresses();
        Ok(cluster)
    }

    /// What changes nothing comes first, so that a start with wrong settings disturbs nobody.
    async fn start(&mut self) -> Result<Crew> {
        if self.ownership.has_fenced() {
            let cluster = self.connect().await?;
            self.ownership.check_not_replaced(&cluster).await?;
        }
        let (plan, control) = (self.plan.clone(), self.control.clone());
        let (mut survey, tables) = self.source.survey().await?;
        tables.iter().try_for_each(|table| plan.target.topic(&table.name).map(drop))?;
        if plan.dry_run {
            let bookmark = self.source.resume(&mut survey, None).await?;
            let capture = self.source.open(survey, &bookmark).await?;
            return Pipeline::new(plan, control, Budget::new(), None).print(capture);
        }

        let (cluster, batch_bytes) = (self.connect().await?, self.batch_bytes.clone());
        let schema_ids = self.schema_ids.clone();
        let router =
            Router::new(plan.clone(), cluster.clone(), schema_ids, &tables, batch_bytes.get())
                .await?;
        let (transactor, mut checkpoint) = self.ownership.take(&cluster).await?;
        let bookmark = self.source.resume(&mut survey, checkpoint.bookmark.take()).await?;
        checkpoint.bookmark = Some(bookmark.clone());
        let transactor = checkpoint.commit(transactor).await?;
        if !self.has_run {
            tracing::info!(
                "job {}: exactly once, for consumers with isolation.level=read_committed",
                plan.name
            );
            router.warn_about_order();
        }
        let capture = self.source.open(survey, &bookmark).await?;
        let delivery = Delivery { cluster, router, transactor, checkpoint, batch_bytes };
        let budget = if self.has_run { Budget::least() } else { Budget::new() };
        Ok(Pipeline::new(plan, control, budget, bookmark.progress.position)
            .deliver(capture, delivery))
    }

    async fn watch(&self, crew: Crew) -> Result<()> {
        let overdue = async {
            self.control.stopping().await;
            sleep(STOP_TIMEOUT).await;
        };
        let ended = tokio::select! {
            ended = crew.ended() => ended,
            () = overdue => {
                tracing::warn!("stopping without a last commit; the next start goes on from the checkpoint");
                Ok(())
            }
        };
        crew.dismiss().await;
        ended
    }

    /// An open transaction would hold consumers up until it expired, so it is aborted if Kafka can
    /// be reached. And being replaced can show as some other fault, such as a slot that has moved.
    async fn tidy_up(&mut self, result: Result<()>) -> Result<()> {
        let failed = result.is_err();
        let tidying = async {
            if let Err(fault) = self.source.clean_up().await {
                tracing::warn!(
                    "cannot remove the dry run's publications, the next one will: {fault}"
                );
            }
            if self.ownership.has_fenced() {
                let cluster = self.connect().await?;
                if self.ownership.abort(&cluster).await? == Standing::Superseded && failed {
                    self.ownership.check_not_replaced(&cluster).await?;
                }
            }
            Ok::<_, Fault>(())
        };
        match timeout(TIDY_TIMEOUT, tidying).await {
            Ok(Err(fault)) if failed && !fault.is_transient() => Err(fault),
            _ => result,
        }
    }
}

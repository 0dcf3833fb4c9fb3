//! Runs a job: starts a pipeline, and after any unclear outcome tears it down and starts another.
//!
//! Invariant: there is one way in. A first start and a recovery both fence, read the checkpoint
//! and resume from it, so the path that recovers is the one that every run has tried.

use std::{cell::Cell, rc::Rc, time::Duration};

use rowcast_commits::Listing;
use rowcast_fault::{Fault, Result, failpoint};
use rowcast_kafka::{Stamp, Standing};
use rowcast_monitor::{Phase, Server};
use rowcast_network::Backoff;
use rowcast_plan::{Delivery, Group, JobPlan};
use rowcast_source::{Source, SourceUser, topics::Share};
use tokio::{
    sync::watch,
    time::{Instant, sleep, timeout},
};

use super::{
    brokers::{Brokers, Connected},
    ownership::{Ownership, slot_id},
    pipeline::Pipeline,
    requests::Requests,
    standby::Election,
    status::show_backlog,
};
use crate::{
    Control,
    committer::{Checkpoint, Desk, Owner, Store, StreamTopic},
    disk::{Disk, StateFolder},
    encoder::{Mapper, Router},
    reader::Delivered,
    registry_cache::SchemaIds,
    runtime::{Budget, Crew, Worker},
    transport::{Proxy, Transport},
};

const BATCH_BYTES: usize = 256 << 10;
const RECOVERY_BACKOFF: Backoff = Backoff::new(Duration::from_millis(100), Duration::from_secs(3));
/// A pipeline that ran this long was sound, so the next recovery starts without delay.
const SOUND_AFTER: Duration = Duration::from_secs(10);
/// A start can lose a race for the fence or the slot, so it gets a few tries from there on.
const TRIES_AT_START: u32 = 3;
/// A member that has no partitions after this long shows as standing by.
const SHARING_TIME: Duration = Duration::from_secs(5);
/// How long a stop waits for the last commit, and then for tidying up.
const STOP_TIMEOUT: Duration = Duration::from_secs(6);
const TIDY_TIMEOUT: Duration = Duration::from_secs(3);

/// Runs a job until it is stopped, finishes or fails for good.
pub fn run(plan: JobPlan, control: &Control) -> Result<()> {
    plan.check_runnable()?;
    let listener = plan.listen.as_ref().map(Server::bind).transpose()?;
    let server =
        listener.map(|listener| Server::start(listener, &plan.name, control.board.clone()));
    let _server = server.transpose()?;
    plan.listen
        .iter()
        .for_each(|address| tracing::info!("the status page is at http://{address}/"));
    super::on_actor_thread(async || plan.source.clone().hand_to(Job(plan, control.clone())).await)
}

struct Job(JobPlan, Control);

impl SourceUser for Job {
    async fn use_source(self, source: impl Source) -> Result<()> {
        let (plan, lasting) = (Rc::new(self.0), Crew::default());
        let registry = plan.registry.clone().filter(|_| !plan.dry_run);
        let disk = (plan.has_state() && !plan.dry_run).then(|| {
            Worker::start("disk", Disk::new(StateFolder::lock(&plan.state_folder, &plan.name)?))
        });
        let mut supervisor = Supervisor {
            source,
            ownership: Ownership::new(plan.clone()),
            proxy: plan
                .kafka
                .proxy
                .as_ref()
                .filter(|_| !plan.dry_run)
                .map(Proxy::open)
                .transpose()?,
            brokers: (plan.has_topics() && !plan.dry_run && plan.kafka.proxy.is_none())
                .then(|| Brokers::open(&plan))
                .transpose()?,
            schema_ids: registry
                .map(|settings| SchemaIds::start(settings, &lasting))
                .transpose()?,
            disk: disk.transpose()?,
            batch_bytes: Rc::new(Cell::new(
                plan.kafka.producer.batch_bytes.unwrap_or(BATCH_BYTES).min(BATCH_BYTES),
            )),
            has_run: false,
            has_place: false,
            election: None,
            is_deposed: Cell::new(false),
            delivered: watch::Sender::default(),
            is_outdated: Rc::default(),
            control: self.1.clone(),
            plan: plan.clone(),
        };
        let delivered = supervisor.delivered.subscribe();
        let working = async {
            match &plan.standby {
                Some(group) => supervisor.stand_by(group).await,
                None => supervisor.supervise().await,
            }
        };
        let result = tokio::select! {
            result = working => result,
            () = show_backlog(&plan, &self.1, delivered), if plan.listen.is_some() => Ok(()),
        };
        let result = supervisor.tidy_up(result).await;
        if let Some(election) = supervisor.election.take() {
            timeout(TIDY_TIMEOUT, election.leave()).await.ok();
        }
        lasting.dismiss().await;
        result
    }
}

struct Supervisor<S> {
    plan: Rc<JobPlan>,
    control: Control,
    source: S,
    ownership: Ownership,
    brokers: Option<Brokers>,
    proxy: Option<Proxy>,
    schema_ids: Option<SchemaIds>,
    disk: Option<Worker<Disk>>,
    batch_bytes: Rc<Cell<usize>>,
    /// Until a pipeline has started, an outage is more likely a wrong address, and ends the job.
    has_run: bool,
    /// Whether a group has given it work, which shows as much.
    has_place: bool,
    election: Option<Election>,
    /// Whether the election has gone to another.
    is_deposed: Cell<bool>,
    is_outdated: Rc<Cell<bool>>,
    delivered: watch::Sender<Delivered>,
}

/// A pipeline, and where to look for what it is asked meanwhile.
struct Running {
    crew: Crew,
    requests: Option<Requests>,
}

impl<S: Source> Supervisor<S> {
    /// Works whenever it is elected, each time as a new instance would.
    async fn stand_by(&mut self, group: &Group) -> Result<()> {
        let (plan, control, mut replaced) = (self.plan.clone(), self.control.clone(), None);
        loop {
            let turn = async {
                if self.election.is_none() {
                    // So that wrong settings show now, and not on the day that it is needed.
                    Mapper::new(plan.clone(), &self.source.survey().await?.1).await?;
                    self.election = Some(Election::join(&plan, group).await?);
                }
                let Some(election) = &self.election else { return Ok(()) };
                election.wait_for_turn(&plan, &control.board, replaced.take()).await
            };
            tokio::select! {
                turn = turn => turn?,
                () = control.stopping() => return Ok(()),
            }
            tracing::info!("job {}: this instance is elected", plan.name);
            control.board.readings().enter(Phase::Starting);
            self.has_place = true;
            // A table may have gained a key, or come or gone, while another instance worked.
            self.source.forget();
            let ended = self.supervise().await;
            match self.tidy_up(ended).await {
                Err(fault) if self.ownership.is_replaced.get() => replaced = Some(fault),
                Ok(()) if self.is_deposed.take() => {}
                ended => return ended,
            }
            tracing::warn!("job {}: another instance has taken over", plan.name);
            self.ownership = Ownership::new(plan.clone());
        }
    }

    async fn supervise(&mut self) -> Result<()> {
        let (control, mut backoff, mut last_fault) = (self.control.clone(), RECOVERY_BACKOFF, None);
        for tries in 1.. {
            let started = tokio::select! {
                started = self.start() => started,
                () = control.stopping() => break,
            };
            let ended = match started {
                Ok(None) => break,
                Ok(Some(running)) => {
                    if last_fault.take().is_some() {
                        tracing::info!("recovered from the checkpoint");
                    }
                    self.has_run = true;
                    let began = Instant::now();
                    let ended = self.watch(running).await;
                    if began.elapsed() > SOUND_AFTER {
                        backoff = RECOVERY_BACKOFF;
                    }
                    ended
                }
                Err(fault) => Err(fault),
            };
            // A dry run has no checkpoint to go on from.
            let may_retry = !self.plan.dry_run
                && (self.has_run
                    || self.has_place
                    || (self.ownership.has_fenced() && tries < TRIES_AT_START));
            let is_outdated =
                self.is_outdated.take() && !control.is_stopping() && !self.is_deposed.get();
            match ended {
                Ok(()) if is_outdated => continue,
                Err(fault) if fault.is_transient() && may_retry => {
                    control.board.readings().set_back(&fault);
                    if (self.has_run || self.has_place)
                        && last_fault.replace(fault.clone()).as_ref() != Some(&fault)
                    {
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

    /// `None` for a job that calls no broker.
    async fn connect(&mut self) -> Result<Option<Connected>> {
        match &mut self.brokers {
            Some(brokers) => brokers.connect().await.map(Some),
            None => Ok(None),
        }
    }

    /// What changes nothing comes first, so that a start with wrong settings disturbs nobody.
    /// `None` if it is no longer elected.
    async fn start(&mut self) -> Result<Option<Running>> {
        if let Some(election) = &self.election
            && !election.is_won().await?
        {
            self.is_deposed.set(true);
            return Ok(None);
        }
        if self.ownership.has_fenced()
            && let Some(kafka) = self.connect().await?
        {
            self.ownership.check_not_replaced(&kafka).await?;
        }
        let (plan, batch_bytes) = (self.plan.clone(), self.batch_bytes.clone());
        let (mut survey, tables) = self.source.survey().await?;
        let mut mapper = Mapper::new(plan.clone(), &tables).await?;
        let share = self.share(&mut survey).await?;
        let kafka = self.connect().await?;
        let transports = match (&kafka, &self.proxy) {
            (Some(kafka), _) => Some(
                [&kafka.writer, &kafka.reader].map(|cluster| Transport::Brokers(cluster.clone())),
            ),
            (None, Some(proxy)) => {
                proxy.settled().await;
                Some([proxy; 2].map(|proxy| Transport::Proxy(proxy.clone())))
            }
            (None, None) => None,
        };
        let stream_topic = match plan.commit_stream.as_ref().zip(transports.as_ref()) {
            Some((name, [writer, reader])) => {
                Some(StreamTopic::find(&plan, name, writer, reader).await?)
            }
            None => None,
        };
        let transport = transports.map(|[writer, _]| writer);
        let mut router = Router::new(
            plan.clone(),
            transport.clone(),
            self.schema_ids.clone(),
            &mut mapper,
            batch_bytes.get(),
            self.control.board.clone(),
        )
        .await?;

        let (store, mut checkpoint) = match share.zip(kafka.as_ref()) {
            Some((share, kafka)) => self.ownership.take_share(kafka, share).await?,
            None => self.take(kafka.as_ref()).await?,
        };
        if matches!(store, Store::Group(..))
            && mapper.carries_any()
            && plan.notices.is_new("carried")
        {
            tracing::warn!(
                "the script has variables that last from record to record; each member has its own, and they start again whenever the members change"
            );
        }
        let (mut stored, stream) = (checkpoint.bookmark.take(), checkpoint.commit_stream.take());
        // Ending it by mistake would leave its consumers waiting for ever.
        if let Some(stream) = stream.as_ref().filter(|stream| {
            plan.commit_stream.as_ref() != Some(&stream.topic) && !plan.may_end_commit_stream
        }) {
            return Err(Fault::settings(format!(
                "job {} has commit stream {}, which this run would end for good; pass --commit-stream-topic {1}, or if that is meant, --end-commit-stream",
                plan.name, stream.topic
            )));
        }
        checkpoint.commit_stream =
            stream_topic.as_ref().map(|topic| topic.state(stream)).transpose()?;
        let reached = stored.as_ref().map(|stored| stored.progress.clone()).unwrap_or_default();
        // Changes from before the table was altered may be waiting, and they do suit its description.
        match (mapper.misfit.take(), reached.position) {
            (Some(fault), Some(_)) => tracing::warn!(
                "the job will stop at the first change of which this is true: {fault}"
            ),
            (Some(fault), None) => return Err(fault),
            (None, _) => {}
        }
        let listing = checkpoint
            .commit_stream
            .as_ref()
            .map(|state| Listing::new(state, !reached.to_copy.is_empty()));
        router.resume(listing, reached.position.is_some_and(|position| position.ordinal > 0));
        mapper.resume(&checkpoint.outputs.variables);
        if let Some(disk) = &self.disk {
            let (marks, paths) =
                (stored.is_some().then(|| checkpoint.outputs.files.clone()), router.file_paths());
            disk.call(move |disk| disk.restore(marks, &paths)).await?;
        }
        let requests = Requests::of(&plan, kafka.as_ref());
        if let Some(requests) = &requests {
            requests.take(&mut checkpoint.requests_read_to, stored.as_mut()).await?;
        }
        let bookmark = self.source.resume(&mut survey, stored).await?;
        checkpoint.bookmark = Some(bookmark.clone());
        let store = store.commit(checkpoint.clone()).await?;
        failpoint::reach("owner-recorded");
        let stamp = self.stamp(&store, kafka.as_ref()).await?;
        let scribe = match stream_topic {
            Some(topic) => Some(topic.open(&checkpoint, stamp).await?),
            None => None,
        };
        if !self.has_run && !plan.dry_run {
            tracing::info!("job {}: {}", plan.name, promise(&plan));
            plan.commit_stream
                .iter()
                .for_each(|topic| tracing::info!("its commit stream is topic {topic}"));
        }
        let capture = self.source.open(survey, &bookmark).await?;
        let (control, disk) = (self.control.clone(), self.disk.clone());
        let budget = if self.has_run { Budget::least() } else { Budget::new() };
        let requests_read_to =
            requests.as_ref().map(|requests| requests.read_to.clone()).unwrap_or_default();
        let pipeline = Pipeline {
            plan,
            control,
            budget,
            transport: transport.map(|transport| (transport, stamp)),
            disk,
            mapper,
            router,
            desk: Desk { store, scribe, checkpoint, requests_read_to },
            batch_bytes,
            is_outdated: self.is_outdated.clone(),
            delivered: self.delivered.clone(),
        };
        Ok(Some(Running { crew: pipeline.start(capture)?, requests }))
    }

    /// Waits for a part of a source that is shared, and takes the transactional id that goes with it.
    async fn share(&mut self, survey: &mut S::Survey) -> Result<Option<Share>> {
        let mut sharing = std::pin::pin!(self.source.share(survey));
        let share = match timeout(SHARING_TIME, &mut sharing).await {
            Ok(share) => share?,
            Err(_) => {
                if self.control.board.readings().phase() != Phase::Recovering {
                    self.control.board.readings().enter(Phase::Standby);
                }
                sharing.await?
            }
        };
        let slot = share.as_ref().and_then(|share| share.term.assignment.slots.first());
        if let Some((brokers, &slot)) = self.brokers.as_mut().zip(slot) {
            brokers.use_id(slot_id(&self.plan, slot));
            self.has_place = true;
        }
        Ok(share)
    }

    /// Makes the job this instance's, and reads its checkpoint.
    async fn take(&mut self, kafka: Option<&Connected>) -> Result<(Store, Checkpoint)> {
        let first = Checkpoint::new(&self.plan.name, Owner::default(), false);
        Ok(match (kafka.filter(|_| self.plan.has_checkpoint_topic()), &self.disk) {
            (Some(kafka), _) => self.ownership.take(kafka).await?,
            (None, Some(disk)) => (
                Store::Folder(disk.clone()),
                disk.call(|disk| Checkpoint::read_from(&disk.state)).await?.unwrap_or(first),
            ),
            (None, None) => (Store::Nowhere, first),
        })
    }

    async fn stamp(&self, store: &Store, kafka: Option<&Connected>) -> Result<Stamp> {
        match (store, kafka) {
            (Store::Kafka(transactor) | Store::Group(transactor, _), _) => {
                Ok(Stamp::Transactional(transactor.identity()))
            }
            (_, Some(kafka)) if !self.plan.kafka.producer.forbids_idempotence => {
                kafka.writer.idempotent_stamp().await
            }
            _ => Ok(Stamp::Anonymous),
        }
    }

    async fn watch(&self, Running { crew, requests }: Running) -> Result<()> {
        let listening = async {
            if let Some(requests) = requests {
                requests.wait_for_one().await;
                self.is_outdated.set(true);
            }
            std::future::pending().await
        };
        let overdue = async {
            self.control.stopping().await;
            sleep(STOP_TIMEOUT).await;
        };
        let deposed = async {
            let Some(election) = &self.election else { return std::future::pending().await };
            election.until_lost().await.map(|()| self.is_deposed.set(true))
        };
        let ended = tokio::select! {
            ended = deposed => ended,
            ended = crew.ended() => ended,
            never = listening => never,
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
            let aborted = async {
                if self.ownership.has_epoch()
                    && let Some(kafka) = self.connect().await?
                    && self.ownership.abort(&kafka.writer).await? == Standing::Superseded
                    && failed
                {
                    self.ownership.check_not_replaced(&kafka).await?;
                }
                Ok::<_, Fault>(())
            };
            let aborted = aborted.await;
            if let Err(fault) = self.source.clean_up().await {
                tracing::warn!(
                    "cannot remove the dry run's publications, the next one will: {fault}"
                );
            }
            aborted
        };
        match timeout(TIDY_TIMEOUT, tidying).await {
            Ok(Err(fault)) if failed && !fault.is_transient() => Err(fault),
            _ => result,
        }
    }
}

fn promise(plan: &JobPlan) -> String {
    let folder = plan.state_folder.display();
    match plan.kafka.delivery {
        _ if !plan.has_topics() => format!("exactly once, with its position in {folder}"),
        Delivery::ExactlyOnce => {
            "exactly once, for consumers with isolation.level=read_committed".into()
        }
        Delivery::AtLeastOnce { because, uses_folder: true } => {
            format!("at least once, because of {because}, with its position in {folder}")
        }
        Delivery::AtLeastOnce { because, .. } => format!("at least once, because of {because}"),
    }
}

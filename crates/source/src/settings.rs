//! Which source a job has.
//!
//! Invariant: this is the only place that lists the kinds of source.

use rowcast_fault::Result;

use crate::{
    Bookmark, Source,
    compare::{CompareSettings, CompareSource},
    file::{FileSettings, FileSource},
    postgres::{PostgresSettings, PostgresSource, Remover},
    remote::{Subscriber, SubscriberSettings},
};

/// A source's settings.
#[derive(Debug, Clone)]
pub enum SourceSettings {
    /// A database.
    Postgres(PostgresSettings),
    /// A capture file.
    File(FileSettings),
    /// Unloads.
    Compare(CompareSettings),
    /// A publisher.
    Remote(SubscriberSettings),
}

/// What is to be done with a source, of whatever kind.
pub trait SourceUser {
    /// Does it.
    async fn use_source(self, source: impl Source) -> Result<()>;
}

/// A source that is ready to have a stopped job's traces removed.
pub enum Removal {
    /// A database.
    Postgres(Box<Remover>),
    /// A file, which keeps none.
    File,
    /// Unloads.
    Compare(CompareSettings),
    /// A publisher.
    Remote(Subscriber),
}

impl SourceSettings {
    /// Makes the source, and hands it over.
    pub async fn hand_to(self, user: impl SourceUser) -> Result<()> {
        match self {
            Self::Postgres(settings) => user.use_source(PostgresSource::new(settings)).await,
            Self::File(settings) => user.use_source(FileSource::new(settings)).await,
            Self::Compare(settings) => user.use_source(CompareSource::new(settings)).await,
            Self::Remote(settings) => user.use_source(Subscriber::new(settings)).await,
        }
    }

    /// Says how far a run goes, and whether it may leave a trace.
    pub(crate) fn for_run(mut self, until_idle: bool, dry_run: bool) -> Self {
        match &mut self {
            Self::Postgres(settings) => {
                (settings.until_idle, settings.dry_run) = (until_idle, dry_run)
            }
            Self::Remote(settings) => {
                (settings.until_idle, settings.dry_run) = (until_idle, dry_run)
            }
            Self::Compare(settings) => {
                (settings.until_idle, settings.dry_run) = (until_idle, dry_run)
            }
            Self::File(_) => {}
        }
        self
    }

    /// Refuses if the job is running.
    pub async fn start_removal(self) -> Result<Removal> {
        Ok(match self {
            Self::Postgres(settings) => Removal::Postgres(Remover::connect(settings).await?.into()),
            Self::File(_) => Removal::File,
            Self::Compare(settings) => Removal::Compare(settings),
            Self::Remote(settings) => {
                let subscriber = Subscriber::new(settings);
                subscriber.check_stopped().await?;
                Removal::Remote(subscriber)
            }
        })
    }
}

impl Removal {
    /// Removes what the job created, and says what it did, a line each.
    pub async fn finish(self, bookmark: Option<&Bookmark>) -> Result<Vec<String>> {
        match self {
            Self::Postgres(remover) => remover.remove(bookmark).await,
            Self::File => Ok(Vec::new()),
            Self::Compare(settings) => settings.remove_state(),
            Self::Remote(subscriber) => subscriber.remove(bookmark).await,
        }
    }

    /// Refuses a bookmark that names what is not this job's, since it came from another host.
    pub(crate) fn check_own(&self, bookmark: Option<&Bookmark>) -> Result<()> {
        match (self, bookmark) {
            (Self::Postgres(remover), Some(bookmark)) => remover.check_own(bookmark),
            _ => Ok(()),
        }
    }
}

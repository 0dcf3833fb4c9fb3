//! The three steps that take a job from a URL to a stream of frames.
//!
//! Invariant: a new job's cursor is committed before anything is read, and whatever is copied later
//! is brought up to the stream. So no change can fall between the two.

use std::{collections::BTreeSet, rc::Rc, sync::Arc};

use rowcast_change::{Progress, Table, TableId, TableName};
use rowcast_fault::{Fault, Result};

use super::{
    MysqlSettings,
    capture::{MysqlCapture, Stream, Tables},
    catalog,
    client::literal,
    cursor::{Cursor, Rank, State},
    history::{self, Head},
    scope::some_names,
    server::Server,
    snapshot::{Reach, Snapshot, TableCopy},
};
use crate::{Bookmark, Source};

/// A MySQL or MariaDB server, as one job's source.
pub struct MysqlSource {
    settings: Rc<MysqlSettings>,
    has_warned: bool,
    /// Where `--until-idle` stops, and on which server.
    end: Option<(String, Rank)>,
}

/// A connection to the server, and what it found.
pub struct Survey {
    pub(super) tables: Tables,
    /// The job's tables, each with a guess at its rows.
    pub(super) found: Vec<(Arc<Table>, u64)>,
}

impl Survey {
    pub(super) async fn of(mut tables: Tables) -> Result<Self> {
        let Tables { settings, server, sql, repertoire, roll, .. } = &mut tables;
        let (head, mut listed) = (Head::of(server, sql).await?, catalog::list(None, sql).await?);
        settings.check_choice(&listed)?;
        listed.retain(|table| !table.is_sequence && settings.follows(&table.name));
        listed.iter().try_for_each(|table| roll.admit(&table.name, Some(table)))?;
        if let Some(table) = listed.iter().find(|table| !head.logs(&table.name.schema)) {
            return Err(Fault::settings(format!(
                "{} keeps database {} out of its binlog; change binlog_do_db or binlog_ignore_db in its option file, and restart it",
                server.url, table.name.schema
            )));
        }
        let names = Vec::from_iter(listed.iter().map(|table| table.name.clone()));
        let described = catalog::describe(&names, (repertoire, server.is_mariadb()), sql).await?;
        let found = listed.iter().filter_map(|table| {
            let layout = tables.layout(&table.name, described.get(&table.name)?);
            Some(layout.map(|layout| (layout.table, table.estimated_rows)))
        });
        Ok(Self { found: found.collect::<Result<_>>()?, tables })
    }

    pub(super) fn names(&self) -> Vec<TableName> {
        self.found.iter().map(|(table, _)| table.name.clone()).collect()
    }

    /// What to tell of tables whose rows change without an event.
    pub(super) async fn cascades(&mut self) -> Result<Option<String>> {
        let tables = catalog::cascading(&self.names(), &mut self.tables.sql).await?;
        Ok((!tables.is_empty()).then(|| format!(
            "the binlog lacks the changes that cascading foreign keys make to {}; have the application or a trigger make them",
            some_names(&tables)
        )))
    }

    pub(super) fn to_copy(&self, progress: &Progress) -> impl Iterator<Item = &(Arc<Table>, u64)> {
        self.found.iter().filter(|(table, _)| progress.to_copy.contains(&table.id))
    }

    /// The progress to go on with.
    pub(super) async fn progress(&mut self, stored: Option<&Bookmark>) -> Result<Progress> {
        let Tables { settings, server, sql, .. } = &mut self.tables;
        let ids: BTreeSet<TableId> = self.found.iter().map(|(table, _)| table.id).collect();
        let (mut progress, mut copies) = (Progress::default(), settings.snapshot);
        match stored {
            None => {
                let place = settings.start_at.as_deref();
                let cursor = history::locate(place.unwrap_or("now"), server, sql).await;
                cursor
                    .map_err(|fault| if place.is_some() { fault.at("--start-at") } else { fault })?
                    .store(&mut progress);
                copies &= place.is_none();
            }
            Some(stored) => {
                let State::Mysql { no_snapshot } = State::of(stored)?;
                progress = stored.progress.clone();
                let mut cursor = Cursor::of(&progress)?.unwrap_or_default();
                history::check_reaches(&cursor, server, sql).await?;
                let renamed = std::mem::take(&mut cursor.renamed);
                cursor.store(&mut progress);
                // A table that has been out of the job has a gap, so it is new when it comes back.
                progress.tables.retain(|id| ids.contains(id) && !renamed.contains(id));
                progress.keep_copies(|id| ids.contains(&id) && (settings.snapshot || no_snapshot));
                copies &= settings.copies_newcomers;
            }
        }
        for (table, _) in &self.found {
            if copies && !progress.tables.contains(&table.id) {
                progress.copy_again(table.id);
            }
            // A consumer could not tell that a row without a key had come twice, so such a table joins at its copy.
            if !table.key.is_empty() || !progress.to_copy.contains(&table.id) {
                progress.tables.insert(table.id);
            }
        }
        Ok(progress)
    }

    /// Refuses a copy that the user may not make.
    pub(super) async fn check_grants(&mut self, progress: &Progress) -> Result<()> {
        let names = Vec::from_iter(self.to_copy(progress).map(|(table, _)| table.name.clone()));
        for name in &names {
            self.tables.check_readable(name).await?;
        }
        let Tables { server, sql, .. } = &mut self.tables;
        let has_gtids = server.has_gtids()
            && Cursor::of(progress)?.is_some_and(|cursor| cursor.gtids.is_some());
        if !names.is_empty() && !has_gtids {
            // Without the privilege, the list of sessions is short and not refused. This view is.
            let tried = sql.run("SELECT COUNT(*) FROM information_schema.INNODB_TRX").await;
            tried.map_err(|error| {
                let user = literal(&server.url.user);
                error.fixed(&[1227], format!("without GTIDs, a copy must see who is committing; run: GRANT PROCESS ON *.* TO {user}"))
            })?;
        }
        Ok(())
    }
}

impl MysqlSource {
    /// Connects to nothing yet.
    pub fn new(settings: MysqlSettings) -> Self {
        Self { settings: settings.into(), has_warned: false, end: None }
    }
}

impl Source for MysqlSource {
    type Survey = Survey;
    type Capture = MysqlCapture;

    async fn survey(&mut self) -> Result<(Survey, Vec<Arc<Table>>)> {
        let (server, sql) = Server::find(&self.settings.url).await?;
        server.check()?;
        let mut survey = Survey::of(Tables::new(self.settings.clone(), server, sql)).await?;
        if !std::mem::replace(&mut self.has_warned, true) {
            survey.cascades().await?.iter().for_each(|warning| tracing::warn!("{warning}"));
        }
        let tables = survey.found.iter().map(|(table, _)| table.clone()).collect();
        Ok((survey, tables))
    }

    async fn resume(&mut self, survey: &mut Survey, stored: Option<Bookmark>) -> Result<Bookmark> {
        let progress = survey.progress(stored.as_ref()).await?;
        survey.check_grants(&progress).await?;
        Ok(Bookmark {
            source: serde_json::json!(State::Mysql { no_snapshot: !self.settings.snapshot }),
            progress,
        })
    }

    async fn open(
        &mut self,
        mut survey: Survey,
        Bookmark { progress, .. }: &Bookmark,
    ) -> Result<MysqlCapture> {
        let copies =
            Vec::from_iter(survey.to_copy(progress).map(|(table, estimated_rows)| TableCopy {
                name: table.name.clone(),
                estimated_rows: *estimated_rows,
                reach: progress.place(table.id).and_then(Reach::parse),
                is_withheld: !progress.tables.contains(&table.id),
            }));
        let Tables { server, sql, .. } = &mut survey.tables;
        if self.settings.until_idle
            && self.end.as_ref().is_none_or(|(of, _)| of != server.identity())
        {
            self.end =
                Some((server.identity().to_owned(), Head::of(server, sql).await?.place.rank()));
        }
        let mut snapshot = None;
        if !copies.is_empty() {
            tracing::info!("tables to copy: {}", copies.len());
            snapshot = Some(Snapshot::new(copies, server).await?);
        }
        let (cursor, position) =
            (Cursor::of(progress)?.unwrap_or_default(), progress.position.unwrap_or_default());
        let stream = Stream::start(cursor, position, survey.tables, snapshot).await?;
        Ok(MysqlCapture::new(stream, self.end.as_ref().map(|(_, end)| *end)))
    }

    async fn clean_up(&mut self) -> Result<()> {
        Ok(())
    }
}

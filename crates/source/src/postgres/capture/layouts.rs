//! Turns the log's Relation messages into layouts, and decides whose changes are sent.
//!
//! Invariant: a table's changes are held back only while a copy that will hold them is owed.

use std::rc::Rc;

use rowcast_fault::Result;

use super::Watch;
use crate::postgres::{
    catalog::{Catalog, Relation},
    client::Connection,
    frames::{Frame, PostgresFrames},
    setup::Scope,
    snapshot::Snapshot,
};

pub(crate) struct Layouts {
    /// A second connection, since a streaming one takes no queries.
    pub connection: Connection,
    pub catalog: Catalog,
    pub scope: Rc<Scope>,
    /// A dry run has none.
    pub watch: Option<Watch>,
    pub snapshot: Option<Snapshot>,
}

impl Layouts {
    pub(super) async fn announce(
        &mut self,
        relation: Relation,
        frames: &mut PostgresFrames,
    ) -> Result<()> {
        let (id, sql) = (relation.id, &mut self.connection);
        let is_wanted = match &mut self.watch {
            Some(watch) => watch.wants((id, &relation.name), sql, frames).await?,
            None => self.scope.wants(id, &relation.name),
        };
        let layout = match is_wanted {
            true => Some(self.catalog.logged_layout(sql, relation).await?),
            false => None,
        };
        let snapshot = self.snapshot.as_mut();
        let layout =
            layout.filter(|table| snapshot.is_none_or(|snapshot| snapshot.note_layout(table)));
        frames.push(Frame::Layout(id, layout));
        Ok(())
    }
}

//! Which fields a message has, and what goes in each.
//!
//! Invariant: an envelope says nothing about bytes; the JSON and Avro writers both follow it.

use std::{collections::HashMap, sync::Arc};

use rowcast_change::{Cell, Change, ChangeBatch, Column, ColumnType, Operation, Table, members};
use rowcast_fault::{Fault, Result};

use crate::{Clock, Style};

/// A kind of message.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub enum Envelope {
    /// What SQData's REPLICATE writes.
    Sqdata,
    /// The columns alone, as APPLY writes them.
    Row,
    /// The key's columns alone.
    Key,
}

/// A member that tells about the change.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub enum Header {
    /// The table.
    ObjectName,
    /// What the script calls the table.
    Alias,
    /// The commit time as a clock value.
    StoreClock,
    /// The commit time.
    Timestamp,
    /// The operation's code.
    Operation,
    /// The transaction's number.
    Transaction,
    /// The change's place in its transaction, from 1.
    Sequence,
}

impl Header {
    /// Each with its usual name, in the usual order.
    pub const ALL: [(Self, &str); 7] = [
        (Self::ObjectName, "object_name"),
        (Self::Alias, "alias"),
        (Self::StoreClock, "stck"),
        (Self::Timestamp, "timestamp"),
        (Self::Operation, "change_op"),
        (Self::Transaction, "txid"),
        (Self::Sequence, "seq"),
    ];
}

/// What a field holds.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) enum Content {
    Header(Header),
    /// A row, or nothing.
    Image(Image),
    /// The names of the columns that are [`Cell::Unchanged`], or nothing.
    UnchangedColumns,
    /// One column of the new row, or of the old if there is none.
    Column(usize),
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) enum Image {
    Before,
    After,
}

/// What a table is called in its messages.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub struct Titles {
    /// For the member of that name.
    pub object_name: String,
    /// For the member of that name, which is otherwise left out.
    pub alias: Option<String>,
}

/// One table's messages, whatever their format.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub struct Shape {
    pub(crate) envelope: Envelope,
    pub(crate) table: Arc<Table>,
    pub(crate) titles: Titles,
    pub(crate) style: Style,
    pub(crate) fields: Vec<(String, Content)>,
    pub(crate) column_names: Vec<String>,
}

impl Shape {
    /// Fails if two columns would have one name.
    pub fn new(
        envelope: Envelope,
        table: Arc<Table>,
        titles: Titles,
        style: Style,
    ) -> Result<Self> {
        check_names(&table.columns, None, &style)
            .map_err(|fault| fault.at(format!("table {}", table.name)))?;
        let mut column_names = style.names(&table.columns);
        // Parts of a key that are in two groups may have one name.
        for (place, &part) in table.key.iter().enumerate().filter(|_| envelope == Envelope::Key) {
            if table.key[..place]
                .iter()
                .any(|&earlier| earlier != part && column_names[earlier] == column_names[part])
            {
                column_names[part] += &format!("_{}", place + 1);
            }
        }
        let column = |index: usize| (column_names[index].clone(), Content::Column(index));
        let fields = match envelope {
            Envelope::Row => members(&table.columns, None).map(column).collect(),
            Envelope::Key => table.key.iter().copied().map(column).collect(),
            Envelope::Sqdata => sqdata_fields(&titles, &style),
        };
        Ok(Self { envelope, table, titles, style, fields, column_names })
    }

    /// The kind of message.
    pub fn envelope(&self) -> Envelope {
        self.envelope
    }

    /// The layout.
    pub fn table(&self) -> &Arc<Table> {
        &self.table
    }

    /// The text of a header that is the same in all of the table's messages.
    pub(crate) fn constant(&self, header: Header) -> Option<&str> {
        match header {
            Header::ObjectName => Some(&self.titles.object_name),
            Header::Alias => Some(self.titles.alias.as_ref().unwrap_or(&self.table.name.table)),
            _ => None,
        }
    }
}

fn sqdata_fields(titles: &Titles, style: &Style) -> Vec<(String, Content)> {
    let headers = Header::ALL.into_iter().filter_map(|(header, usual)| {
        let asked =
            style.metadata.iter().find(|(asked, _)| *asked == header).map(|(_, name)| &**name);
        let is_usual = match header {
            Header::Alias => titles.alias.is_some(),
            other => !matches!(other, Header::Transaction | Header::Sequence),
        };
        asked.or(is_usual.then_some(usual)).map(|name| (name, Content::Header(header)))
    });
    let rest = [
        ("after_image", Content::Image(Image::After)),
        ("before_image", Content::Image(Image::Before)),
        ("unchanged", Content::UnchangedColumns),
    ];
    headers.chain(rest).map(|(name, content)| (name.to_owned(), content)).collect()
}

fn check_names(columns: &[Column], group: Option<usize>, style: &Style) -> Result<()> {
    let mut taken = HashMap::new();
    members(columns, group).try_for_each(|index| {
        let (column, name) = (&columns[index], style.name(&columns[index]));
        if let Some(other) = taken.insert(name.clone(), &column.name) {
            return Err(Fault::settings(format!(
                "columns {other} and {} would both be named {name}; rename one, or do without AVRO COMPATIBLE NAMES",
                column.name
            )));
        }
        check_names(columns, Some(index), style)?;
        element_columns(column).map_or(Ok(()), |inner| check_names(inner, None, style))
    })
}

/// The columns of each element, for an array of groups.
pub(crate) fn element_columns(column: &Column) -> Option<&[Column]> {
    match &column.column_type {
        ColumnType::Array(element) if let ColumnType::Record(inner) = &**element => Some(inner),
        _ => None,
    }
}

/// Everything that one message is made from.
pub(crate) struct Message<'a> {
    pub shape: &'a Shape,
    pub change: &'a Change,
    pub batch: &'a ChangeBatch,
    pub clock: &'a Clock,
    pub operation: Operation,
    pub before: Option<&'a [Cell]>,
    pub after: Option<&'a [Cell]>,
}

impl Message<'_> {
    /// But for the constant ones, its text needs no escaping.
    pub fn header<'a>(&'a self, header: Header, digits: &'a mut itoa::Buffer) -> &'a [u8] {
        match header {
            Header::StoreClock => self.clock.store_clock(),
            Header::Timestamp => self.clock.timestamp(),
            Header::Operation => self.shape.style.code(self.operation).as_bytes(),
            Header::Transaction => digits.format(self.change.transaction).as_bytes(),
            Header::Sequence => digits.format(self.change.position.ordinal).as_bytes(),
            Header::ObjectName | Header::Alias => {
                self.shape.constant(header).unwrap_or_default().as_bytes()
            }
        }
    }

    pub fn image(&self, image: Image) -> Option<&[Cell]> {
        match image {
            Image::Before => self.before,
            Image::After => self.after,
        }
    }

    /// The new row, or else the old. A truncate has neither.
    pub fn row(&self) -> &[Cell] {
        self.after.or(self.before).unwrap_or_default()
    }

    /// Indexes of the columns that the update left alone and the source did not send.
    pub fn unchanged(&self) -> impl Iterator<Item = usize> + Clone {
        let cells = self.after.unwrap_or_default().iter().enumerate();
        cells.filter(|(_, cell)| matches!(cell, Cell::Unchanged)).map(|(index, _)| index)
    }
}

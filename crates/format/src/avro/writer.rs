//! Writes Avro straight from cells; building `apache_avro::Value`s costs many times more.
//!
//! Invariant: the bytes are those that apache-avro writes for the same message and schema. A
//! property test holds it to that.

use rowcast_change::Cell;
use rowcast_fault::{Fault, Result};

use super::{
    Container,
    value::{Branches, END_OF_ARRAY, Slot, write_bytes, write_long},
};
use crate::{
    Dialect, Header,
    envelope::{Image, Message},
    header::Room,
};

/// What goes round a datum.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Framing {
    /// Nothing.
    Plain,
    /// These bytes, by which a registry knows the schema.
    Registered(Vec<u8>),
    /// A container of its own.
    Container(Container),
}

/// How a schema's next fields are filled.
#[derive(Debug)]
#[repr(u8)]
pub(super) enum Step {
    Constant(Vec<u8>),
    Header(Header, Branches),
    Number(Header, Branches),
    /// Fields that follow each other, and each one's column.
    Columns(Vec<(usize, Slot)>),
    Image(Image, Branches, Vec<Step>),
    UnchangedColumns(Branches),
}

/// A writer of one table's messages in one schema. [`Fit`](super::Fit) makes it.
#[derive(Debug)]
pub struct AvroWriter {
    pub(super) framing: Framing,
    pub(super) steps: Vec<Step>,
    /// What the schema calls each column.
    pub(super) field_names: Vec<String>,
}

impl AvroWriter {
    /// Replaces what `out` holds.
    pub(crate) fn write(&self, message: &Message, out: &mut Vec<u8>) -> Result<()> {
        out.clear();
        if let Framing::Registered(header) = &self.framing {
            out.extend_from_slice(header);
        }
        self.take_steps(&self.steps, message.row(), message, out)?;
        if let Framing::Container(container) = &self.framing {
            container.close_block(1, out);
            out.splice(..0, container.header.iter().copied());
        }
        Ok(())
    }

    fn take_steps(
        &self,
        steps: &[Step],
        row: &[Cell],
        message: &Message,
        out: &mut Vec<u8>,
    ) -> Result<()> {
        for step in steps {
            match step {
                Step::Columns(columns) => write_columns(columns, row, message, out)?,
                Step::Constant(bytes) => out.extend_from_slice(bytes),
                Step::Header(header, branches) => {
                    branches.start_value(out);
                    write_bytes(message.header(*header, &mut Room::default()), out);
                }
                Step::Number(header, branches) => {
                    branches.start_value(out);
                    write_long(message.number(*header) as i64, out);
                }
                Step::Image(image, branches, steps) => match message.image(*image) {
                    Some(row) => {
                        branches.start_value(out);
                        match &steps[..] {
                            [Step::Columns(columns)] => write_columns(columns, row, message, out)?,
                            _ => self.take_steps(steps, row, message, out)?,
                        }
                    }
                    None => branches
                        .write_null(out)
                        .map_err(|cause| Fault::fatal(cause).at("an image"))?,
                },
                Step::UnchangedColumns(branches) => match branches.null {
                    Some(null) if message.unchanged().next().is_none() => out.push(null),
                    _ => self.write_unchanged(*branches, message, out),
                },
            }
        }
        Ok(())
    }

    #[cold]
    fn write_unchanged(&self, branches: Branches, message: &Message, out: &mut Vec<u8>) {
        branches.start_value(out);
        if let count @ 1.. = message.unchanged().count() {
            write_long(count as i64, out);
        }
        message.unchanged().for_each(|index| write_bytes(self.field_names[index].as_bytes(), out));
        out.push(END_OF_ARRAY);
    }
}

// Apart, so that this loop has the registers to itself.
#[inline(never)]
fn write_columns(
    columns: &[(usize, Slot)],
    row: &[Cell],
    message: &Message,
    out: &mut Vec<u8>,
) -> Result<()> {
    let (style, batch) = (&message.shape.style, message.batch);
    // An audit record's code says that it has no row, so a schema that takes no null need not stop it.
    if row.is_empty() && matches!(style.dialect, Dialect::Audit(_)) {
        columns.iter().for_each(|(_, slot)| slot.write_blank(out));
        return Ok(());
    }
    let lettering = style.lettering;
    for (index, slot) in columns {
        let cell = row.get(*index).unwrap_or(&Cell::Absent);
        slot.write(cell, row, batch, lettering, out).map_err(|cause| {
            Fault::fatal(cause).at(format!("column {}", message.shape.table.columns[*index].name))
        })?;
    }
    Ok(())
}

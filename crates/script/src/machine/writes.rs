//! Puts together the records of `REPLICATE` and `APPLY`.
//!
//! Invariant: an assigned value wins. The other fields come from the source: by position for
//! `REPLICATE`, and by name for `APPLY`.

use std::sync::Arc;

use rowcast_change::{Cell, Change, Operation, Span};
use rowcast_fault::{Fault, Result};
use rowcast_format::Envelope;

use super::{Emitted, Image, LATEST, Run, convert::Origin, values::Value};
use crate::{
    Output,
    program::{FieldId, Held},
};

const MOST_WRITES_A_RECORD: usize = 100_000;

impl Run<'_> {
    pub(super) fn replicate(&mut self, target: usize) -> Result<()> {
        let (source, uses) = (self.binding.description, &self.program.targets[target]);
        match uses.replicas.get(&source) {
            Some(&output) => return self.write(output),
            None if self.program.notices.is_new(("no replica", target, source)) => {
                let alias = &self.program.descriptions[source].alias;
                tracing::warn!(
                    "datastore {} is not DESCRIBED BY {alias}, so REPLICATE writes none of its records there",
                    uses.alias
                );
            }
            None => {}
        }
        Ok(())
    }

    pub(super) fn write(&mut self, number: usize) -> Result<()> {
        let output = &self.program.outputs[number];
        let change = match output.envelope {
            _ if !output.is_mapped => return Ok(()),
            Envelope::Sqdata if self.is_truncate() => {
                if std::mem::replace(&mut self.memory.truncated[number], self.memory.record)
                    == self.memory.record
                    && self.is_supposed
                    && !self.program.redirects(output.target)
                {
                    return Ok(());
                }
                self.change
            }
            _ if self.is_truncate() => {
                if self.program.notices.is_new(("truncate", number)) {
                    let alias = &self.program.descriptions[output.description].alias;
                    tracing::warn!(
                        "table {} was truncated, which the rows that APPLY writes as {alias} cannot show",
                        self.binding.source.name
                    );
                }
                return Ok(());
            }
            Envelope::Sqdata
                if output.description == self.binding.description
                    && self.memory.touched[output.description] != self.memory.record =>
            {
                self.change
            }
            _ => self.mapped(output)?,
        };
        if self.out.len() - self.start.1 >= MOST_WRITES_A_RECORD {
            return Err(Fault::fatal(format!(
                "the script writes more than {MOST_WRITES_A_RECORD} records for one change; look for procs that call each other many times"
            )));
        }
        let (record, key) = self.memory.keys[output.target];
        let url = match self.program.targets[output.target]
            .url
            .map(|variable| &self.memory.variables[variable])
        {
            Some(Held::Text(url)) => Some(self.batch.add_text(url)),
            Some(Held::Number(number)) => Some(self.batch.add_number(*number)),
            _ => None,
        };
        self.out.push(Emitted {
            output: number,
            change,
            key: key.filter(|_| record == self.memory.record),
            url,
        });
        Ok(())
    }

    fn mapped(&mut self, output: &Output) -> Result<Change> {
        let (chosen, is_replica) = (self.image, output.envelope == Envelope::Sqdata);
        let namesakes = (!is_replica).then(|| self.namesakes(output.description));
        let namesakes = namesakes.as_deref();
        let has_old = self.change.operation == Operation::Update && self.change.before.is_some();
        let mut old = None;
        if has_old && (is_replica || self.program.targets[output.target].has_tombstones) {
            self.image = Image::Old;
            old = Some(self.mapped_row(output.description, Image::Old as usize, namesakes)?);
        }
        self.image = if is_replica { Image::Current } else { chosen };
        let row = Some(self.mapped_row(
            output.description,
            if is_replica { Image::Current as usize } else { LATEST },
            namesakes,
        )?);
        self.image = chosen;
        let (before, after) =
            if self.change.operation == Operation::Delete { (row, None) } else { (old, row) };
        Ok(Change { before, after, ..self.change })
    }

    fn namesakes(&mut self, description: usize) -> Arc<[Option<usize>]> {
        let [target, source] = [description, self.binding.description]
            .map(|number| &self.program.descriptions[number]);
        let find =
            || target.layout.fields.iter().map(|field| source.find(&field.column.name)).collect();
        self.memory
            .namesakes
            .entry((description, self.binding.description))
            .or_insert_with(find)
            .clone()
    }

    fn mapped_row(
        &mut self,
        description: usize,
        which: usize,
        namesakes: Option<&[Option<usize>]>,
    ) -> Result<Span> {
        let source = self.binding.description;
        let [width, source_width] =
            [description, source].map(|number| self.program.descriptions[number].uses.len());
        self.memory.row.clear();
        for index in 0..width {
            let id = FieldId { description, index };
            let from = namesakes
                .map_or((index < source_width).then_some(index), |namesakes| namesakes[index]);
            let cell = match (self.assigned(id, which), from) {
                (Some(cell), _) => cell,
                _ if description == source => self.read(id),
                (None, from) => {
                    let cell = from.map_or(Cell::Null, |index| {
                        self.read(FieldId { description: source, index })
                    });
                    self.store_as(Value::Cell(cell), id, Origin::Assignment)?
                }
            };
            self.memory.row.push(cell);
        }
        Ok(self.batch.add_cells(&self.memory.row))
    }
}

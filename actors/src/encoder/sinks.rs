//! Encodes records, and puts each where its route leads: a partition, a file or standard output.
//!
//! Invariant: records arrive in the order of their steps, however many workers encode them.

use std::{ops::Range, sync::Arc};

use rowcast_change::ChangeBatch;
use rowcast_fault::{Fault, Result};
use rowcast_format::{Record, Scratch, TableEncoder};

use super::{
    files::{FileOutbox, FileSlot},
    mapper::Step,
    outbox::{self, Outbox},
    printer::PrintedAs,
};
use crate::runtime::Worker;

/// Fewer steps than this are not worth a trip to another thread.
const LEAST_SHARE: usize = 64;

pub(super) enum Destination {
    Topic(outbox::Destination),
    File(FileSlot),
    Print(Box<PrintedAs>),
}

pub(super) struct Route {
    pub destination: Destination,
    /// Whether records go out with their table's key.
    pub is_keyed: bool,
}

pub(super) struct Sinks {
    encoders: Arc<Vec<Arc<TableEncoder>>>,
    routes: Vec<Route>,
    scratch: Scratch,
    pub outbox: Outbox,
    pub files: FileOutbox,
    pub lines: Vec<u8>,
}

/// A worker's records.
#[derive(Default)]
struct Share {
    bytes: Vec<u8>,
    records: Vec<Shared>,
}

struct Shared {
    step: usize,
    key: Option<Range<usize>>,
    value: Option<Range<usize>>,
    whole_table: bool,
}

impl Sinks {
    pub fn new(outbox: Outbox) -> Self {
        let (encoders, routes, scratch, files, lines) = Default::default();
        Self { encoders, routes, scratch, outbox, files, lines }
    }

    /// Routes are numbered in the order in which they are first set.
    pub fn set_route(&mut self, number: usize, encoder: Arc<TableEncoder>, route: Route) {
        let replaced = number..(number + 1).min(self.routes.len());
        Arc::make_mut(&mut self.encoders).splice(replaced.clone(), [encoder]);
        self.routes.splice(replaced, [route]);
    }

    /// Gives the size of the records.
    pub async fn write(
        &mut self,
        steps: &[Step],
        batch: &mut ChangeBatch,
        workers: &[Worker<Scratch>],
    ) -> Result<usize> {
        let shares = workers.len().min(steps.len() / LEAST_SHARE);
        if shares > 1 && !self.files.keeps_frames() {
            return self.write_shared(steps, batch, &workers[..shares]).await;
        }
        let (encoders, mut scratch, mut bytes) =
            (self.encoders.clone(), std::mem::take(&mut self.scratch), 0);
        for step in steps {
            match step {
                Step::Boundary(position) => self.files.end_transaction(*position, batch),
                Step::Write { route, change, .. }
                    if let Destination::File(slot) = &mut self.routes[*route].destination
                        && slot.takes_frames() =>
                {
                    bytes += self.files.record(slot, *route, change, batch);
                }
                Step::Write { route, change, key } => {
                    let own_key = key.map(|key| batch.bytes(key));
                    encoders[*route].encode(change, batch, own_key, &mut scratch, |record| {
                        bytes += record.value.map_or(0, <[u8]>::len);
                        self.put(*route, key.is_some(), record)
                    })?;
                }
            }
        }
        scratch.shrink();
        self.scratch = scratch;
        Ok(bytes)
    }

    fn put(&mut self, route: usize, has_own_key: bool, mut record: Record) -> Result<()> {
        let Route { destination, is_keyed } = &self.routes[route];
        record.key = record.key.filter(|_| *is_keyed || has_own_key || record.whole_table);
        match destination {
            Destination::Topic(topic) => self.outbox.append(*topic, record),
            Destination::File(slot) => self.files.append(slot, record),
            Destination::Print(printed) => printed.write(record, has_own_key, &mut self.lines),
        }
    }

    async fn write_shared(
        &mut self,
        steps: &[Step],
        batch: &mut ChangeBatch,
        workers: &[Worker<Scratch>],
    ) -> Result<usize> {
        let (lent, parts) =
            (Arc::new(std::mem::take(batch)), steps.chunks(steps.len().div_ceil(workers.len())));
        let mut answers = Vec::new();
        for (part, worker) in parts.clone().zip(workers) {
            let (part, batch, encoders) = (part.to_vec(), lent.clone(), self.encoders.clone());
            answers.push(
                worker.begin(move |scratch| encode_share(&part, &batch, &encoders, scratch)).await,
            );
        }
        let mut total = 0;
        for (part, answer) in parts.zip(answers) {
            let Share { bytes, records } = answer.await??;
            for Shared { step, key, value, whole_table } in records {
                let Step::Write { route, key: own_key, .. } = part[step] else { continue };
                let record = Record {
                    key: key.map(|range| &bytes[range]),
                    value: value.map(|range| &bytes[range]),
                    whole_table,
                };
                self.put(route, own_key.is_some(), record).map_err(|fault| {
                    fault.at(format!("table {}", self.encoders[route].table().name))
                })?;
            }
            total += bytes.len();
        }
        *batch = Arc::into_inner(lent)
            .ok_or_else(|| Fault::fatal("a worker kept its batch; this is a bug in Rowcast"))?;
        Ok(total)
    }
}

fn encode_share(
    steps: &[Step],
    batch: &ChangeBatch,
    encoders: &[Arc<TableEncoder>],
    scratch: &mut Scratch,
) -> Result<Share> {
    let mut share = Share {
        bytes: Vec::with_capacity(steps.len() * 256),
        records: Vec::with_capacity(steps.len()),
    };
    for (index, step) in steps.iter().enumerate() {
        let Step::Write { route, change, key } = step else { continue };
        encoders[*route].encode(
            change,
            batch,
            key.map(|key| batch.bytes(key)),
            scratch,
            |record| {
                let [key, value] = [record.key, record.value].map(|part| {
                    let start = share.bytes.len();
                    share.bytes.extend_from_slice(part?);
                    Some(start..share.bytes.len())
                });
                share.records.push(Shared {
                    step: index,
                    key,
                    value,
                    whole_table: record.whole_table,
                });
                Ok(())
            },
        )?;
    }
    scratch.shrink();
    Ok(share)
}

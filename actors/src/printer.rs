//! Stands where the encoder would, for a dry run: prints each record as a line of JSON.
//!
//! Invariant: the records are made by the same encoders as a real run's. Avro is really written,
//! then read back.

use std::{
    io::{self, ErrorKind, Write},
    rc::Rc,
    sync::Arc,
};

use rowcast_change::{ChangeBatch, Event, Progress, Table, TableId};
use rowcast_fault::{Fault, Result};
use rowcast_format::{AvroReader, AvroSchema, Format, Record, Scratch, TableEncoder};
use rowcast_plan::{JobPlan, Placement};
use rustc_hash::FxHashMap;
use serde_json::json;
use tokio::sync::watch;

use crate::{
    Control, Counts,
    decoder::Decoded,
    reader::Delivered,
    runtime::{Pool, Stage, Worker},
};

struct Route {
    topic: String,
    encoder: TableEncoder,
    reader: Option<AvroReader>,
}

pub(crate) struct Printer {
    plan: Rc<JobPlan>,
    routes: FxHashMap<TableId, Route>,
    scratch: Scratch,
    progress: Progress,
    output: Worker<Vec<u8>, io::Result<()>>,
    pool: Pool<ChangeBatch>,
    delivered: watch::Sender<Delivered>,
    control: Control,
}

impl Printer {
    pub fn new(
        plan: Rc<JobPlan>,
        pool: Pool<ChangeBatch>,
        delivered: watch::Sender<Delivered>,
        control: Control,
    ) -> Result<Self> {
        let output = Worker::start("output", |lines: Vec<u8>| io::stdout().write_all(&lines))?;
        let (routes, scratch, progress) = Default::default();
        Ok(Self { plan, routes, scratch, progress, output, pool, delivered, control })
    }

    fn route(&self, table: &Arc<Table>) -> Result<Route> {
        let (envelope, topic) = (self.plan.envelope, self.plan.target.topic(&table.name)?);
        Ok(match self.plan.format {
            Format::Json => {
                Route { topic, encoder: TableEncoder::json(envelope, table.clone()), reader: None }
            }
            Format::Avro => Route {
                topic,
                encoder: TableEncoder::avro(envelope, table.clone(), 0),
                reader: Some(AvroReader::new(&AvroSchema::new(envelope, table))?),
            },
        })
    }

    fn lines(&mut self, batch: &ChangeBatch) -> Result<(Vec<u8>, Counts)> {
        let (mut lines, mut counts) = (Vec::new(), Counts::default());
        let keyed = self.plan.target.placement == Placement::Keyed;
        for event in &batch.events {
            self.progress.advance(event);
            if let Event::Layout(table) = event {
                self.routes.insert(table.id, self.route(table)?);
            } else if let Event::Change(change) = event {
                let route = self.routes.get(&change.table);
                let route = route.ok_or_else(|| Fault::fatal("a change came before its layout"))?;
                let print = |record: Record| line(route, record, keyed, &mut lines);
                route.encoder.encode(change, batch, &mut self.scratch, print)?;
                counts.count(change.operation);
            }
        }
        Ok((lines, counts))
    }
}

fn line(route: &Route, record: Record, keyed: bool, out: &mut Vec<u8>) -> Result<()> {
    let key = record.key.filter(|_| keyed || record.whole_table).map(String::from_utf8_lossy);
    out.extend(
        format!(r#"{{"topic":{},"key":{},"value":"#, json!(route.topic), json!(key)).bytes(),
    );
    match &route.reader {
        Some(reader) => out.extend(reader.to_json(record.value)?.to_string().bytes()),
        None => out.extend_from_slice(record.value),
    }
    out.extend_from_slice(b"}\n");
    Ok(())
}

impl Stage for Printer {
    const ROLE: &'static str = "printer";
    type Input = Decoded;

    async fn handle(&mut self, input: Decoded) -> Result<()> {
        let Decoded::Changes(batch, _charge) = input else {
            self.delivered
                .send_modify(|delivered| delivered.finished |= matches!(input, Decoded::End));
            return Ok(());
        };
        let (lines, counts) = self.lines(&batch)?;
        let footprint = batch.footprint();
        self.pool.give(batch, footprint);
        match self.output.call(lines).await? {
            Ok(()) => self.control.add_committed(counts),
            // As after `| head`.
            Err(error) if error.kind() == ErrorKind::BrokenPipe => self.control.stop(),
            Err(error) => {
                return Err(Fault::fatal(format!("cannot write to standard output: {error}")));
            }
        }
        // The slot is the dry run's own, and must not hold the log back either.
        self.delivered.send_modify(|delivered| delivered.position = self.progress.position);
        Ok(())
    }
}

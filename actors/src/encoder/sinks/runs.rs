//! Writes changes that follow each other into one topic many at once.
//!
//! Invariant: each gets the record, the place in the listing and the error that it would get alone.

use std::sync::Arc;

use rowcast_change::{ChangeBatch, Series};
use rowcast_fault::Result;
use rowcast_format::{Run, Scratch};

use super::{Destination, RouteEncoder, RouteKey, Sinks, Step, outbox, placed};

impl Sinks {
    /// Takes the first steps, as long as several in a row give one record each to one topic. Gives their size.
    #[inline(always)]
    pub(super) fn write_runs(
        &mut self,
        steps: &mut &[Step],
        batch: &ChangeBatch,
        encoders: &[Arc<RouteEncoder>],
        scratch: &mut Scratch,
    ) -> Result<usize> {
        let mut bytes = 0;
        while let [Step::Write { route, key: None, .. }, second, ..] = *steps
            && second.plain_change(*route).is_some()
            && let Destination::Topic(topic) = self.routes[*route].destination
            && let changes = (|index: usize| steps.get(index)?.plain_change(*route))
            && let run = encoders[*route].plain.encode_run(changes, batch, scratch)
            && let Some(taken @ [_, ..]) = steps.split_off(..run.count())
        {
            bytes += self.put_run(run, (*route, topic), |index| taken[index], batch, encoders)?;
        }
        Ok(bytes)
    }

    /// The same for a series. Leaves it at a change that gives no such record, or `None`.
    pub(super) fn write_serial_runs(
        &mut self,
        route: usize,
        rest: &mut Option<Series>,
        batch: &ChangeBatch,
        encoders: &[Arc<RouteEncoder>],
        scratch: &mut Scratch,
    ) -> Result<usize> {
        let mut bytes = 0;
        while let Some(series) = rest
            && let Destination::Topic(topic) = self.routes[route].destination
            && let run = encoders[route].plain.encode_series(series, batch, scratch)
            && run.count() > 0
        {
            let step = |index| Step::plain(route, series.get(index));
            bytes += self.put_run(run, (route, topic), step, batch, encoders)?;
            *rest = series.after(run.count());
        }
        Ok(bytes)
    }

    /// Takes a run that is not empty, and what gives each record's step. Gives its size.
    #[inline(always)]
    fn put_run(
        &mut self,
        mut run: Run,
        (route, topic): (usize, outbox::Destination),
        step: impl Fn(usize) -> Step,
        batch: &ChangeBatch,
        encoders: &[Arc<RouteEncoder>],
    ) -> Result<usize> {
        let (count, size) = (run.count(), run.size());
        // No transaction ends among them, or there would be a step for that.
        self.begin(&step(0), batch);
        loop {
            if matches!(self.routes[route].key, RouteKey::Row) {
                run.skip(self.outbox.append_keyed(topic, run));
            }
            let Some(record) = run.take_first() else { break };
            let step = &step(count - run.count() - 1);
            self.put(step, record).or_else(|fault| {
                self.set_aside(step, batch, placed(fault, step, batch, encoders))
            })?;
        }
        // A piece that only ends their transaction is described by the last.
        self.begin(&step(count - 1), batch);
        Ok(size)
    }
}

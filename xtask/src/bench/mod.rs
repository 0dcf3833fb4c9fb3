//! `cargo xtask bench`: the static binary beside `pg_recvlogical`, and its memory under strain.
//!
//! Invariant: a figure is reported only for a run whose output an independent consumer has
//! counted, and speed only as a ratio of runs that alternate on the same log.

mod data_sets;
mod envelopes;
mod measure;
mod mysql;
mod operating;
mod parsing;
mod scale;
mod scripts;
mod security;
mod workload;

use std::{path::PathBuf, process::Command, thread::sleep, time::Duration};

use anyhow::{Result, ensure};
use clap::ValueEnum;
use measure::{Measured, measure, median};
use workload::Workload;
use xtask::{
    command::{Run, Signal, signal},
    dist, programs,
    services::{Kafka, Postgres, Registry},
    wait_until,
};

const CHANGES: u64 = 1_000_000;
const ROUNDS: usize = 5;
const LEAST_RATIO: f64 = 0.8;
const MOST_MEBIBYTES: f64 = 64.0;
const FREEZE: Duration = Duration::from_secs(60);

#[derive(Debug, Clone, Copy, PartialEq, ValueEnum)]
pub enum Case {
    /// 1,000,000 changes in transactions of 100
    Drain,
    /// 1,000,000 changes, each its own transaction
    DrainSingles,
    /// One transaction of 5,000,000 rows
    LargeTransaction,
    /// The broker frozen for a minute in the middle of a backlog
    FrozenBroker,
    /// A script that filters and maps, and the publisher's hop, each beside plain REPLICATE
    Scripts,
    /// The time to parse a script, and one ten times as large
    Parsing,
    /// TLS with each codec, beside plaintext
    Secured,
    /// CardDemo's transactions decoded to Avro, beside iconv, on one core
    Decoding,
    /// Two unloads of 200 MB compared, and two of 2 GB
    Comparing,
    /// Each envelope's bytes a second, beside sqdata's
    Envelopes,
    /// The same for the Debezium envelope
    Debezium,
    /// 1,000,000 changes from MySQL, beside real Debezium on the same configuration
    Mysql,
    /// A job with a commit stream, beside one without
    CommitStream,
    /// The consumer's memory, over one transaction of 5,000,000 rows
    Consumer,
    /// 2,000 tables over 6,000 partitions
    ManyTables,
    /// One value of 100 MB
    LargeValue,
    /// Thirty minutes of load, with a recovery each minute
    Soak,
    /// The share of a busy job that goes to --listen
    Metrics,
    /// The processor time and memory of a job with nothing to do
    Idle,
    /// How soon a standby delivers
    Takeover,
}

struct Bench {
    binary: PathBuf,
    postgres: Postgres,
    kafka: Kafka,
    registry: Registry,
    missed: Vec<String>,
}

pub fn run(cases: &[Case]) -> Result<()> {
    let mut bench = Bench {
        binary: dist::build()?,
        // A vacuum in the middle of one run would skew its pair.
        postgres: Postgres::start("autovacuum = off")?,
        kafka: Kafka::start(1)?,
        registry: Registry::start()?,
        missed: Vec::new(),
    };
    for case in if cases.is_empty() { Case::value_variants() } else { cases } {
        match case {
            Case::Drain => bench.drain(100)?,
            Case::DrainSingles => bench.drain(1)?,
            Case::LargeTransaction => bench.large_transaction()?,
            Case::FrozenBroker => bench.frozen_broker()?,
            Case::Scripts => bench.scripts()?,
            Case::Parsing => bench.parsing()?,
            Case::Secured => bench.secured()?,
            Case::Decoding => bench.decoding()?,
            Case::Comparing => bench.comparing()?,
            // With its schema, a record takes kilobytes.
            Case::Debezium => bench.envelopes(envelopes::DEBEZIUM, CHANGES / 2)?,
            Case::Envelopes => bench.envelopes(envelopes::VENDORS, CHANGES)?,
            Case::Mysql => bench.missed.extend(mysql::run(&bench.binary, CHANGES, ROUNDS)?),
            Case::CommitStream => bench.commit_stream()?,
            Case::Consumer => bench.consumer()?,
            Case::ManyTables => bench.many_tables()?,
            Case::LargeValue => bench.large_value()?,
            Case::Soak => bench.soak()?,
            Case::Metrics => bench.metrics()?,
            Case::Idle => bench.idle()?,
            Case::Takeover => bench.takeover()?,
        }
    }
    ensure!(bench.missed.is_empty(), "targets missed: {}", bench.missed.join("; "));
    Ok(())
}

impl Bench {
    fn drain(&mut self, per_transaction: u64) -> Result<()> {
        let workload = Workload::mixed(&self.postgres, CHANGES, per_transaction)?;
        println!(
            "\n{CHANGES} changes, {per_transaction} to a transaction: median of {ROUNDS} rounds (least to most)"
        );
        let mut rounds = Vec::new();
        // The first round warms the broker's compiler and the page cache, and is not counted.
        for _ in 0..=ROUNDS {
            let peer =
                workload.with_slot(|slot| measure(&mut workload.recvlogical(slot)?, |_| Ok(())))?;
            let json = self.replicate(&workload, "json", |_| Ok(()))?;
            rounds.push([peer, json, self.replicate(&workload, "avro", |_| Ok(()))?]);
        }
        self.report(
            &rounds,
            ["pg_recvlogical", "rowcast, JSON", "rowcast, Avro"].map(|name| (name, LEAST_RATIO)),
        );
        Ok(())
    }

    /// Takes each run's name, and the least that its rate may be beside the first's.
    fn report<const RUNS: usize>(
        &mut self,
        rounds: &[[Measured; RUNS]],
        runs: [(&str, f64); RUNS],
    ) {
        for (index, (name, least_ratio)) in runs.into_iter().enumerate() {
            let each = |figure: fn(&Measured, &Measured) -> f64| {
                median(rounds[1..].iter().map(|round| figure(&round[index], &round[0])))
            };
            let [_, rate, _] = each(|run, _| CHANGES as f64 / run.seconds);
            let [least, ratio, most] = each(|run, peer| peer.seconds / run.seconds);
            let [_, processor, _] = each(|run, _| run.processor_seconds);
            let [.., memory] = each(|run, _| run.peak_mebibytes);
            println!(
                "  {name:22} {rate:7.0} changes/s  ratio {ratio:.2} ({least:.2} to {most:.2})  \
                 CPU {processor:.2} s  peak {memory:.1} MiB"
            );
            if ratio < least_ratio {
                self.missed.push(format!("{name}: ratio {ratio:.2}"));
            }
            self.check_memory(name, memory);
        }
    }

    fn large_transaction(&mut self) -> Result<()> {
        let workload = Workload::inserts(&self.postgres, 5 * CHANGES)?;
        let run = self.replicate(&workload, "json", |_| Ok(()))?;
        self.report_memory("one transaction of 5,000,000 rows", &run);
        Ok(())
    }

    fn frozen_broker(&mut self) -> Result<()> {
        let workload = Workload::mixed(&self.postgres, 2 * CHANGES, 100)?;
        let broker = self.kafka.nodes[0].id();
        let run = self.replicate(&workload, "json", |(slot, _)| {
            wait_until("the job is under way", || workload.has_moved(slot))?;
            signal(broker, Signal::STOP)?;
            sleep(FREEZE);
            signal(broker, Signal::CONT)
        })?;
        ensure!(run.seconds > FREEZE.as_secs_f64(), "the job ended before the broker froze");
        self.report_memory("broker frozen for a minute", &run);
        Ok(())
    }

    fn report_memory(&mut self, name: &str, run: &Measured) {
        println!("\n{name}: peak {:.1} MiB, every change counted once", run.peak_mebibytes);
        self.check_memory(name, run.peak_mebibytes);
    }

    fn check_memory(&mut self, name: &str, mebibytes: f64) {
        if mebibytes >= MOST_MEBIBYTES {
            self.missed.push(format!("{name}: {mebibytes:.1} MiB"));
        }
    }

    /// A new job from start to exit, so its time includes making its topics and its first fence.
    fn replicate(
        &self,
        workload: &Workload,
        format: &str,
        meanwhile: impl Fn((&str, u32)) -> Result<()> + Sync,
    ) -> Result<Measured> {
        let avro = ["--format", "avro", "--registry", &self.registry.url];
        self.replicate_to(
            workload,
            [&self.kafka.address; 2],
            if format == "avro" { &avro } else { &[] },
            meanwhile,
        )
    }

    /// Takes the brokers for the target URL, and those at which the records are counted.
    fn replicate_to(
        &self,
        workload: &Workload,
        [brokers, plaintext]: [&str; 2],
        options: &[&str],
        meanwhile: impl Fn((&str, u32)) -> Result<()> + Sync,
    ) -> Result<Measured> {
        workload.with_slot(|slot| {
            let target = format!("kafka://{brokers}/{slot}.*/key");
            let mut job = Command::new(&self.binary);
            job.args(["replicate", &workload.url, &target, "--until-idle", "--partitions", "6"]);
            job.args(["--slot", slot, "--publication", workload::PUBLICATION]).args(options);
            let measured = measure(&mut job, |process| meanwhile((slot, process)))?;
            count(plaintext, slot, workload.changes).map(|()| measured)
        })
    }

    fn check_count(&self, name: &str, expected: u64) -> Result<()> {
        count(&self.kafka.address, name, expected)
    }
}

/// Counts the records of the topics that start with a name, and deletes them.
fn count(brokers: &str, name: &str, expected: u64) -> Result<()> {
    let count =
        programs::reader("consume.py")?.args([brokers, name, "--count", "--delete"]).read()?;
    ensure!(count.trim().parse() == Ok(expected), "{count} records for {expected}");
    Ok(())
}

//! Each envelope beside `sqdata`, what the commit stream costs, and the consumer's memory.
//!
//! The source is a capture file, since PostgreSQL would set the same pace for all of them.

use std::{
    fs::File,
    io::{BufRead, BufReader},
    path::Path,
    process::Command,
};

use anyhow::{Context, Result, ensure};
use xtask::{command::Run, programs, services::Folder};

use super::{
    Bench, CHANGES, MOST_MEBIBYTES, ROUNDS,
    measure::{Measured, measure, median},
    workload::{PUBLICATION, Workload},
};

const LEAST_BYTES_RATIO: f64 = 0.6;
const MOST_COST: f64 = 0.15;
const MOST_CONSUMER_MEBIBYTES: f64 = 128.0;
/// The first of each group is its yardstick. The number is of records, for ten changes.
type Groups = [&'static [(&'static str, u64)]; 2];
pub(super) const DEBEZIUM: Groups = [
    &[
        ("--envelope sqdata --format json", 10),
        (
            "--envelope debezium --debezium key.converter.schemas.enable=false --debezium value.converter.schemas.enable=false",
            11,
        ),
        ("--envelope debezium", 11),
    ],
    &[("--envelope sqdata --format avro", 10), ("--envelope debezium --format avro", 11)],
];
pub(super) const VENDORS: Groups = [
    &[
        ("--envelope sqdata --format json", 10),
        ("--envelope connect-cdc --format json", 10),
        ("--envelope connect-cdc --format csv", 10),
        ("--envelope row --format avro-json", 10),
        ("--envelope audit-text --format csv", 10),
    ],
    &[
        ("--envelope sqdata --format avro", 10),
        ("--envelope connect-cdc --format avro", 10),
        ("--envelope row --format avro", 10),
        ("--envelope audit --format avro", 13),
        ("--envelope audit --format avro --update-images both", 10),
    ],
];

impl Bench {
    /// Writes the capture file `recorded` in a new folder.
    pub(super) fn record(&self, workload: &Workload) -> Result<Folder> {
        let folder = Folder::new("bench")?;
        workload.with_slot(|slot| {
            let mut record = Command::new(&self.binary);
            record.current_dir(&*folder).args([
                "replicate",
                &workload.url,
                "recorded",
                "--format",
                "capture",
                "--until-idle",
            ]);
            record.args(["--slot", slot, "--publication", PUBLICATION]).read()
        })?;
        Ok(folder)
    }

    /// Gives the job's name too.
    fn send(&self, folder: &Path, options: &str) -> Result<(Measured, String)> {
        let (name, mut job) =
            (format!("run_{:08x}", fastrand::u32(..)), Command::new(&self.binary));
        job.current_dir(folder).args([
            "replicate",
            "recorded",
            &format!("kafka://{}/{name}.*/key", self.kafka.address),
            "--job",
            &name,
            "--partitions",
            "6",
        ]);
        job.args(options.split_whitespace()).args(
            ["--registry", &self.registry.url]
                .iter()
                .filter(|_| options.split(' ').any(|word| word == "avro")),
        );
        Ok((measure(&mut job, |_| Ok(()))?, name))
    }

    pub(super) fn envelopes(&mut self, groups: Groups, changes: u64) -> Result<()> {
        let folder = self.record(&Workload::with_whole_rows(&self.postgres, changes, 100)?)?;
        for group in groups {
            let run = |&(options, records): &(&str, u64)| {
                let (run, name) = self.send(&folder, options)?;
                let counted = programs::reader("consume.py")?
                    .args([&self.kafka.address, &name, "--count", "--bytes", "--delete"])
                    .read()?;
                let (count, bytes) = counted.trim().split_once(' ').context("no count")?;
                ensure!(count.parse() == Ok(changes / 10 * records), "{options}: {count} records");
                Ok((run.seconds, bytes.parse::<f64>()?, run.peak_mebibytes))
            };
            let rounds = (0..=ROUNDS)
                .map(|_| group.iter().map(run).collect())
                .collect::<Result<Vec<Vec<_>>>>()?;
            println!(
                "\n{changes} changes from a capture file: median of {ROUNDS} rounds (least to most)"
            );
            for (index, (options, _)) in group.iter().enumerate() {
                let rate = |(seconds, bytes, _): (f64, f64, f64)| bytes / seconds / 1e6;
                let [least, ratio, most] =
                    median(rounds[1..].iter().map(|round| rate(round[index]) / rate(round[0])));
                let ([_, seconds, _], bytes) =
                    (median(rounds[1..].iter().map(|round| round[index].0)), rounds[0][index].1);
                let memory = rounds.iter().map(|round| round[index].2).fold(0.0, f64::max);
                println!(
                    "  {options:52} {:7.0} changes/s  {:3.0} MB/s  ratio {ratio:.2} ({least:.2} to {most:.2})  {memory:.1} MiB",
                    changes as f64 / seconds,
                    rate((seconds, bytes, memory))
                );
                self.missed.extend(
                    (ratio < LEAST_BYTES_RATIO || memory > MOST_MEBIBYTES)
                        .then(|| format!("{options}: ratio {ratio:.2}, {memory:.1} MiB")),
                );
            }
        }
        Ok(())
    }

    pub(super) fn commit_stream(&mut self) -> Result<()> {
        for per_transaction in [100, 1] {
            let folder =
                self.record(&Workload::mixed(&self.postgres, CHANGES, per_transaction)?)?;
            let run = |options| {
                self.send(&folder, options)
                    .and_then(|(run, name)| self.check_count(&name, CHANGES).map(|()| run))
            };
            let rounds = (0..=ROUNDS)
                .map(|_| Ok([run("")?, run("--commit-stream")?]))
                .collect::<Result<Vec<_>>>()?;
            println!(
                "\n{CHANGES} changes from a capture file, {per_transaction} to a transaction: median of {ROUNDS} rounds (least to most)"
            );
            self.report(&rounds, [("without", 0.0), ("with a commit stream", 1.0 - MOST_COST)]);
        }
        Ok(())
    }

    pub(super) fn consumer(&mut self) -> Result<()> {
        let rows = 5 * CHANGES;
        let folder = self.record(&Workload::inserts(&self.postgres, rows)?)?;
        Command::new("mkfifo").arg(folder.join("lines")).run()?;
        ["none", "zstd"].into_iter().try_for_each(|codec| self.consume(&folder, rows, codec))
    }

    fn consume(&mut self, folder: &Path, rows: u64, codec: &str) -> Result<()> {
        std::fs::write(
            folder.join("kafkaproducer.properties"),
            format!("compression.type={codec}"),
        )?;
        let (_, name) = self.send(folder, "--commit-stream")?;
        let mut consumer = Command::new("sh");
        consumer.current_dir(folder).args(["-c", "exec \"$@\" >lines", "sh"]).arg(&self.binary);
        consumer.args([
            "consume",
            &format!("kafka://{}/rowcast-{name}-commitstream", self.kafka.address),
            "--transactions",
            "--until-idle",
        ]);
        let run = measure(&mut consumer, |_| {
            let mut lines =
                BufReader::with_capacity(1 << 16, File::open(folder.join("lines"))?).lines();
            let ids = (1..=rows).map(|id| format!(r#""after_image":{{"id":{id},"#));
            for wanted in ["begin".to_owned()].into_iter().chain(ids).chain(["commit".to_owned()]) {
                ensure!(
                    lines.next().context("the lines end early")??.contains(&wanted),
                    "{wanted} is out of order"
                );
            }
            ensure!(lines.next().is_none(), "there are more lines");
            Ok(())
        })?;
        println!(
            "\nthe consumer, one transaction of {rows} rows in order, compression {codec}: {:.1} s, peak {:.1} MiB",
            run.seconds, run.peak_mebibytes
        );
        self.missed.extend(
            (run.peak_mebibytes >= MOST_CONSUMER_MEBIBYTES)
                .then(|| format!("consumer: {:.1} MiB", run.peak_mebibytes)),
        );
        self.check_count(&name, rows)
    }
}

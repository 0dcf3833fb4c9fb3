//! MySQL's binlog into Kafka, beside real Debezium on the same configuration and broker.
//!
//! Invariant: a round counts only if both wrote the same keys and rows to the same partitions, in the
//! same order. Debezium's start is left out of its figures, and Rowcast's is in.

use std::{
    fs,
    path::Path,
    process::Command,
    thread::sleep,
    time::{Duration, Instant},
};

use anyhow::{Context, Result, ensure};
use serde_json::{Value, json};
use xtask::{
    command::Run,
    programs,
    services::{Debezium, Flavor, Mysql, mysql_sql},
};

use super::{
    MOST_MEBIBYTES,
    measure::{Measured, measure, median, usage},
};

const LEAST_RATIO: f64 = 2.0;
const MOST_PROCESSOR_SHARE: f64 = 0.2;
/// Asking costs the worker processor time.
const BETWEEN_QUESTIONS: Duration = Duration::from_millis(200);
const TABLES: &str = "CREATE TABLE orders (id bigint PRIMARY KEY, customer int, sku varchar(20), quantity smallint,
    price decimal(10, 2), paid boolean, placed timestamp(6), due date, city varchar(40), note text);
    CREATE TABLE hundred (step int PRIMARY KEY);
    INSERT INTO hundred WITH RECURSIVE steps (step) AS (SELECT 0 UNION ALL SELECT step + 1 FROM steps WHERE step < 99)
    SELECT step FROM steps";
/// For each, its tenths of the changes.
const STATEMENTS: [(u64, &str); 3] = [
    (
        6,
        "INSERT INTO orders SELECT n, n % 50000, concat('SKU-', n % 9973), n % 20, n % 100000 / 100, n % 2 = 0, now(6),
        date '2025-01-01' + INTERVAL n % 365 DAY, concat('City ', n % 400), if(n % 4 > 0, md5(n), NULL)
        FROM (SELECT low + step n FROM hundred) numbers",
    ),
    (3, "UPDATE orders SET paid = true, price = price + 1 WHERE id BETWEEN low AND low + 99"),
    (1, "DELETE FROM orders WHERE id BETWEEN low AND low + 99"),
];
/// Debezium's queue and its producer's batches are larger than their defaults, which hold it back.
const SETTINGS: &str = "table.include.list=bench.orders database.ssl.mode=disabled database.allowPublicKeyRetrieval=true
    key.converter=org.apache.kafka.connect.json.JsonConverter key.converter.schemas.enable=false
    value.converter=org.apache.kafka.connect.json.JsonConverter value.converter.schemas.enable=false
    topic.creation.default.partitions=6 topic.creation.default.replication.factor=1
    max.batch.size=8192 max.queue.size=32768 poll.interval.ms=10";
const PRODUCER: &str = "producer.override.batch.size=524288 producer.override.linger.ms=20";

struct Race<'a> {
    binary: &'a Path,
    server: Mysql,
    worker: Debezium,
    /// In the binlog: of the first change, and of the last one.
    ends: [(String, u64); 2],
}

/// Gives the targets that were missed.
pub(super) fn run(binary: &Path, changes: u64, rounds: usize) -> Result<Vec<String>> {
    let server = Mysql::start(Flavor::Mysql, &[])?;
    let ends = write_log(&server, changes)?;
    let race = Race { binary, server, worker: Debezium::start_at_full_speed()?, ends };
    // The first round warms the compilers of the worker and the broker, and is not counted.
    let all = (0..=rounds).map(|round| {
        let names = ["theirs", "ours"].map(|side| format!("{side}_{round}"));
        let (theirs, their_output) = (race.debezium(&names[0])?, race.digest(&names[0])?);
        let (ours, our_output) = (race.rowcast(&names[1])?, race.digest(&names[1])?);
        // A delete has a tombstone too.
        let records = changes + changes / 10 + 1;
        ensure!(
            our_output == their_output && our_output.starts_with(&format!("{records} ")),
            "of {records} records, Debezium wrote {their_output} and Rowcast {our_output}"
        );
        Ok([theirs, ours])
    });
    let all = all.collect::<Result<Vec<_>>>()?;

    println!(
        "\n{changes} changes from MySQL, 100 to a transaction: median of {rounds} rounds (least to most)"
    );
    let mut missed = Vec::new();
    for (index, name) in ["Debezium", "rowcast"].into_iter().enumerate() {
        let each = |figure: &dyn Fn(&Measured, &Measured) -> f64| {
            median(all[1..].iter().map(|round| figure(&round[index], &round[0])))
        };
        let [_, rate, _] = each(&|run, _| changes as f64 / run.seconds);
        let [least, ratio, most] = each(&|run, peer| peer.seconds / run.seconds);
        let [_, processor, _] = each(&|run, _| run.processor_seconds);
        let [least_share, share, most_share] =
            each(&|run, peer| run.processor_seconds / peer.processor_seconds);
        let [.., memory] = each(&|run, _| run.peak_mebibytes);
        println!(
            "  {name:10} {rate:7.0} changes/s  ratio {ratio:.2} ({least:.2} to {most:.2})  \
             CPU {processor:.2} s, share {share:.2} ({least_share:.2} to {most_share:.2})  peak {memory:.1} MiB"
        );
        if index == 1
            && (ratio < LEAST_RATIO || share > MOST_PROCESSOR_SHARE || memory >= MOST_MEBIBYTES)
        {
            missed.push(format!("MySQL: ratio {ratio:.2}, share {share:.2}, {memory:.1} MiB"));
        }
    }
    Ok(missed)
}

/// One more change comes last, since Debezium's offset names a transaction's start.
fn write_log(server: &Mysql, changes: u64) -> Result<[(String, u64); 2]> {
    let url = Mysql::create_database(&server.url, "bench")?;
    let loops = STATEMENTS.map(|(tenths, statement)| {
        format!(
            "SET low = 1; WHILE low <= {} DO {statement}; SET low = low + 100; END WHILE;",
            changes * tenths / 10
        )
    });
    mysql_sql(&url, TABLES)?;
    mysql_sql(
        &url,
        &format!(
            "DELIMITER //\nCREATE PROCEDURE work() BEGIN DECLARE low int; {} END //",
            loops.concat()
        ),
    )?;
    let first = Debezium::end_of_binlog(server)?;
    mysql_sql(&url, "CALL work()")?;
    let last = Debezium::end_of_binlog(server)?;
    mysql_sql(&url, "INSERT INTO orders (id) VALUES (0)")?;
    Ok([first, last])
}

impl Race<'_> {
    fn configuration(&self, name: &str, more: &str) -> Result<Value> {
        let settings =
            format!("{} {SETTINGS} {more}", self.worker.settings_for(&self.server, name)?);
        let config =
            Value::from_iter(settings.split_whitespace().filter_map(|pair| pair.split_once('=')));
        Ok(json!({"name": name, "config": config}))
    }

    /// From when it reads the binlog until it has stored its last offset.
    fn debezium(&self, name: &str) -> Result<Measured> {
        let (worker, [(file, place), last]) = (&self.worker, &self.ends);
        let mut connector =
            self.configuration(name, &format!("snapshot.mode=recovery {PRODUCER}"))?;
        connector["initial_state"] = json!("STOPPED");
        worker.call("POST", "", connector)?;
        let offset = json!({"partition": {"server": name}, "offset": {"file": file, "pos": place}});
        worker.call("PATCH", &format!("/{name}/offsets"), json!({"offsets": [offset]}))?;
        worker.call("PUT", &format!("/{name}/resume"), Value::Null)?;
        worker.wait_for_binlog(&self.server, name)?;

        let (started, (processor_before, _)) = (Instant::now(), usage(worker.process.id())?);
        worker.wait_until(name, "Debezium has caught up", || {
            sleep(BETWEEN_QUESTIONS);
            worker.has_passed(name, last)
        })?;
        let (seconds, (processor, peak)) =
            (started.elapsed().as_secs_f64(), usage(worker.process.id())?);
        worker.call("DELETE", &format!("/{name}"), Value::Null)?;
        Ok(Measured {
            seconds,
            processor_seconds: processor - processor_before,
            peak_mebibytes: peak.context("the worker has ended")?,
        })
    }

    /// A new job from start to exit.
    fn rowcast(&self, name: &str) -> Result<Measured> {
        let (folder, [(file, place), _]) = (&self.worker.folder, &self.ends);
        fs::write(folder.join("connector.json"), self.configuration(name, "")?.to_string())?;
        let mut job = Command::new(self.binary);
        job.current_dir(&**folder).args([
            "run",
            "connector.json",
            "--worker-conf",
            "worker.properties",
        ]);
        measure(job.args(["--until-idle", "--start-at", &format!("{file}:{place}")]), |_| Ok(()))
    }

    /// The count of a run's records, and their checksum. It deletes them.
    fn digest(&self, name: &str) -> Result<String> {
        let topic = format!("{name}.bench.orders");
        programs::reader("debezium_digest.py")?.args([&self.worker.kafka.address, &topic]).read()
    }
}

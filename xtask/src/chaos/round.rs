//! One database under load, and its job.
//!
//! Invariant: the job reaches every server through a proxy. The load and the audit reach them directly.

use std::{fs, process::Command, time::Instant};

use anyhow::{Result, ensure};
use xtask::{
    command::{Background, Run, Signal},
    programs,
    services::{Folder, Postgres, sql},
    wait_until,
};

use super::Servers;

const SCHEMA: &str = "CREATE TABLE account (id int PRIMARY KEY, version int DEFAULT 0, balance int DEFAULT 0);
    CREATE TABLE transfer (id serial PRIMARY KEY, amount int); INSERT INTO account SELECT generate_series(1, 200);
    CREATE TABLE stock (id int PRIMARY KEY, version serial, filler text);
    INSERT INTO stock (id, filler) SELECT n, repeat('x', 1000) FROM generate_series(1, 2000) n";
/// It leaves every tenth row alone. The lock makes versions rise in the order of the commits.
const RESTOCK: &str = r"\set id 10 * random(0, 199) + random(1, 7)
BEGIN;
SELECT pg_advisory_xact_lock(1);
DELETE FROM stock WHERE id = :id + 1;
UPDATE stock SET id = id + 1, version = DEFAULT WHERE id = :id;
INSERT INTO stock (id) VALUES (:id + 2) ON CONFLICT (id) DO UPDATE SET version = DEFAULT;
END;";
const TRANSFER: &str = r"\set from random(1, 100)
\set to random(101, 200)
\set amount random(1, 100)
BEGIN;
UPDATE account SET version = version + 1, balance = balance - :amount WHERE id = :from;
UPDATE account SET version = version + 1, balance = balance + :amount WHERE id = :to;
INSERT INTO transfer (amount) VALUES (:amount);
END;";
/// Short, so that a lost request costs seconds.
const PROPERTIES: &str = "request.timeout.ms=2000\nsocket.connection.setup.timeout.ms=2000";

pub struct Round<'a> {
    pub servers: &'a mut Servers,
    pub name: String,
    pub database: String,
    pub job: Option<Background>,
    load: Option<Background>,
    starts: u32,
    folder: Folder,
}

impl<'a> Round<'a> {
    pub fn begin(servers: &'a mut Servers) -> Result<Self> {
        let (name, folder) = (format!("chaos_{:08x}", fastrand::u32(..)), Folder::new("chaos")?);
        let database = Postgres::create_database(&servers.postgres.url, &name)?;
        sql(&database, SCHEMA)?;
        fs::write(folder.join("transfer"), TRANSFER)?;
        fs::write(folder.join("restock"), RESTOCK)?;
        fs::write(folder.join("kafkaproducer.properties"), PROPERTIES)?;
        let mut round = Self { servers, name, database, job: None, load: None, starts: 0, folder };
        round.restart_job()?;
        round.catch_up()?;
        round.start_load().map(|()| round)
    }

    pub fn start_load(&mut self) -> Result<()> {
        let mut pgbench = programs::postgres("pgbench")?;
        pgbench.current_dir(&*self.folder).args([
            "-n",
            "-c2",
            "-R80",
            "-T9000",
            "-ftransfer@3",
            "-frestock@1",
            &self.database,
        ]);
        self.load =
            Some(Background::start(&mut pgbench, &self.folder.join("load.log"), Signal::KILL)?);
        Ok(())
    }

    /// Starts an instance, which takes over from any other.
    pub fn start_job(&mut self, failpoint: &str) -> Result<Background> {
        self.start(&["replicate"], failpoint)
    }

    /// Starts a command that takes the job's arguments.
    pub fn start(&mut self, command: &[&str], failpoint: &str) -> Result<Background> {
        let Servers { binary, switches, source, brokers, registry_url, .. } = &*self.servers;
        let mut job = Command::new(binary);
        job.current_dir(&*self.folder).env("ROWCAST_FAILPOINTS", format!("{switches} {failpoint}"));
        job.args(command).args([
            &format!("{source}/{}?sslmode=disable", self.name),
            &format!("kafka://{brokers}/{}.*/key", self.name),
            "--job",
            &self.name,
        ]);
        job.args([
            "--format",
            "avro",
            "--registry",
            registry_url,
            "--metadata",
            "txid",
            "--partitions",
            "4",
            "--commit-stream",
            "--verbose",
            "--snapshot-turn",
            "10",
        ]);
        self.starts += 1;
        Background::start(&mut job, &self.folder.join(format!("{}.log", self.starts)), Signal::KILL)
    }

    /// A start that meets an outage ends, as it should, and is made again as a service manager would.
    pub fn running_job(&mut self) -> Result<Background> {
        for _ in 0..20 {
            let mut job = self.start_job("")?;
            if job.wait_for("following slot").is_ok() {
                return Ok(job);
            }
            ensure!(!job.log().contains("rowcast drop"), "anomaly: {}", job.log());
            eprintln!("  a start failed: {}", job.log().lines().last().unwrap_or_default());
        }
        anyhow::bail!("anomaly: the job does not start")
    }

    pub fn restart_job(&mut self) -> Result<()> {
        self.job = None;
        self.job = Some(self.running_job()?);
        Ok(())
    }

    /// Waits until all that the database holds now is confirmed, and gives the seconds.
    pub fn catch_up(&mut self) -> Result<f64> {
        let (started, end) = (
            Instant::now(),
            sql(&self.database, "SELECT pg_logical_emit_message(true, 'chaos', '')")?,
        );
        let query = format!(
            "SELECT confirmed_flush_lsn >= '{end}' FROM pg_replication_slots WHERE database = current_database() AND NOT temporary"
        );
        self.wait_until("the job has caught up", |database| Ok(sql(database, &query)? == "t"))?;
        Ok(started.elapsed().as_secs_f64())
    }

    /// Fails if the job ends first.
    pub fn wait_until(
        &mut self,
        state: &str,
        mut reached: impl FnMut(&str) -> Result<bool>,
    ) -> Result<()> {
        match &mut self.job {
            Some(job) => job.wait_until(state, || reached(&self.database)),
            None => wait_until(state, || reached(&self.database)),
        }
    }

    /// `moment` is `midway`, with no job running, or `end`. Gives the number of changes.
    pub fn audit(&self, moment: &str) -> Result<u64> {
        let Servers { kafka, registry, .. } = &*self.servers;
        let counted = programs::reader("audit.py")?
            .args([moment, &self.database, &kafka.address, &self.name, &registry.url])
            .read()?;
        Ok(counted.trim().parse()?)
    }

    /// Gives the number of changes.
    pub fn finish(mut self) -> Result<u64> {
        self.load = None;
        let running = "SELECT count(*) FROM pg_stat_activity WHERE application_name = 'pgbench'";
        self.wait_until("the load has ended", |database| Ok(sql(database, running)? == "0"))?;
        self.catch_up()?;
        let changes = self.audit("end")?;
        let mut replay = Command::new(&self.servers.binary);
        replay.args([
            "consume",
            &format!("kafka://{}/rowcast-{}-commitstream", self.servers.kafka.address, self.name),
            "--transactions",
            "--until-idle",
        ]);
        let listed =
            replay.read()?.lines().filter(|line| line.starts_with(r#"{"topic""#)).count() as u64;
        ensure!(
            listed == changes,
            "anomaly: the commit stream lists {listed} of {changes} changes"
        );
        self.job = None;
        let drop_slot = "SELECT count(pg_drop_replication_slot(slot_name)) FROM pg_replication_slots WHERE NOT active";
        self.wait_until("the slot is dropped", |database| Ok(sql(database, drop_slot)? == "1"))?;
        programs::reader("admin.py")?
            .args([
                &self.servers.kafka.address,
                "delete",
                &format!("rowcast-{}-commitstream", self.name),
            ])
            .run()?;
        programs::reader("consume.py")?
            .args([&self.servers.kafka.address, &self.name, "--count", "--delete"])
            .read()
            .map(|_| changes)
    }
}

//! One history of changes, recorded once and then written in any envelope.
//!
//! It is a capture file, so every job that reads it gets the same times and transactions.

use std::{cell::Cell, process::Command};

use serde_json::Value;

use super::*;

const SCHEMA: &str = "
    CREATE TABLE stock (sku varchar(9) PRIMARY KEY, qty int, name varchar(20) NOT NULL, note text);
    ALTER TABLE stock REPLICA IDENTITY FULL;
    INSERT INTO stock VALUES ('A', 5, 'a \"b\",', NULL)";
/// An insert and an update of it in one transaction, then a change of key, and a delete.
const CHANGES: [&str; 3] = [
    "INSERT INTO stock VALUES ('B', NULL, '', 'old'); UPDATE stock SET qty = 4 WHERE sku = 'B'",
    "UPDATE stock SET sku = 'C', note = 'new' WHERE sku = 'B'",
    "DELETE FROM stock WHERE sku = 'A'",
];

pub struct Stock {
    pub world: World,
    jobs: Cell<u32>,
}

impl Stock {
    pub fn new() -> Result<Self> {
        Self::of(SCHEMA, &CHANGES)
    }

    pub fn of(schema: &str, transactions: &[&str]) -> Result<Self> {
        let mut world = World::new(schema)?;
        world.target = "history".into();
        world.until_idle(&["--format", "capture"])?;
        transactions.iter().try_for_each(|statements| world.sql(statements).map(drop))?;
        world.until_idle(&["--format", "capture"])?;
        Ok(Self { world, jobs: Cell::new(0) })
    }

    /// The start of the latest job's topics.
    pub fn start(&self) -> String {
        format!("{}.{}-", self.world.name, self.jobs.get())
    }

    /// A new job. In the topic and the options, `{}` is the start of its topics.
    pub fn job(&self, topic: &str, options: &str) -> Command {
        self.jobs.update(|jobs| jobs + 1);
        let start = self.start();
        let mut command = self.world.folder.rowcast(&["replicate", "history", "--job", &start]);
        command.arg(format!("kafka://{}/{}", self.world.kafka, topic.replace("{}", &start)));
        command.args(
            options
                .replace("{registry}", &server("REGISTRY"))
                .replace("{}", &start)
                .split_whitespace(),
        );
        command
    }

    /// Runs one, and reads its records with these options of the independent consumer's.
    pub fn records(&self, topic: &str, options: &str, reading: &str) -> Result<Vec<Value>> {
        self.world.succeed(&mut self.job(topic, options))?;
        self.read(reading)
    }

    pub fn read(&self, reading: &str) -> Result<Vec<Value>> {
        let reading = reading.replace("{registry}", &server("REGISTRY"));
        self.world.records_of(
            &self.start()[self.world.name.len()..],
            &Vec::from_iter(reading.split_whitespace()),
        )
    }

    #[track_caller]
    pub fn refuses(&self, topic: &str, options: &str, words: &str) {
        refusal(self.job(topic, options).output().unwrap(), 2, &[words]);
    }
}

//! Kafka Connect with Debezium's PostgreSQL connector, and a broker of its own.
//!
//! Invariant: the broker is not the other tests', so Debezium and Rowcast can write topics of one name.

use std::fs;

use anyhow::Result;

use super::{Folder, Kafka, free_port};
use crate::{
    command::{Background, Signal},
    programs,
};

/// A running worker, with no connector yet.
#[derive(Debug)]
pub struct Debezium {
    /// The worker.
    pub process: Background,
    /// Where it writes.
    pub kafka: Kafka,
    /// The root of its REST API.
    pub url: String,
    /// Its log and its offsets.
    pub folder: Folder,
}

impl Debezium {
    /// Starts one.
    pub fn start() -> Result<Self> {
        let (kafka, folder) = (Kafka::start(1)?, Folder::new("debezium")?);
        let url = format!("http://127.0.0.1:{}", free_port());
        let settings = format!(
            "bootstrap.servers={}
            listeners={url}
            key.converter=org.apache.kafka.connect.json.JsonConverter
            value.converter=org.apache.kafka.connect.json.JsonConverter
            offset.storage.file.filename={}/offsets
            offset.flush.interval.ms=500",
            kafka.address,
            folder.display()
        );
        fs::write(folder.join("worker.properties"), settings)?;
        let mut java = programs::java(768)?;
        java.arg("-Djava.net.preferIPv4Stack=true");
        java.arg("-XX:TieredStopAtLevel=1");
        java.arg("-Dorg.slf4j.simpleLogger.defaultLogLevel=warn");
        java.arg("-cp").arg(programs::maven_project("debezium")?.join("dependency/*"));
        java.arg("org.apache.kafka.connect.cli.ConnectStandalone")
            .arg(folder.join("worker.properties"));
        let mut process = Background::start(&mut java, &folder.join("log"), Signal::KILL)?;
        process.wait_until("Connect answers", || {
            Ok(ureq::get(format!("{url}/connectors")).call().is_ok())
        })?;
        Ok(Self { process, kafka, url, folder })
    }

    /// The API's root and the broker, with a comma between them.
    pub fn addresses(&self) -> String {
        format!("{},{}", self.url, self.kafka.address)
    }
}

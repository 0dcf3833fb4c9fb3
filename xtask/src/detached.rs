//! `cargo xtask services`: servers that outlive the command.
//!
//! Invariant: a recorded process id is signalled only while that process's command line still
//! names the recorded folder, so a reused id is never hit.

use std::{fs, path::PathBuf};

use anyhow::Result;
use clap::ValueEnum;
use xtask::{
    command::{Signal, signal},
    root,
    services::{Kafka, Postgres, Registry},
    wait_until,
};

#[derive(Debug, Clone, Copy, PartialEq, ValueEnum)]
pub enum Name {
    Kafka,
    Registry,
    Postgres,
}

/// A server's process id, folder and address.
type Record = (u32, PathBuf, String);

impl Name {
    fn variable(self) -> String {
        format!("{self:?}").to_uppercase()
    }

    fn file(self) -> PathBuf {
        root().join("target/services").join(self.variable())
    }

    fn recorded(self) -> Option<Record> {
        serde_json::from_slice(&fs::read(self.file()).ok()?).ok()
    }

    fn start(self) -> Result<Record> {
        // Leaked, because dropping a server ends it.
        Ok(match self {
            Self::Kafka => {
                let server = Box::leak(Box::new(Kafka::start(1)?));
                (server.nodes[0].id(), server.folder.to_path_buf(), server.address.clone())
            }
            Self::Registry => {
                let server = Box::leak(Box::new(Registry::start()?));
                (server.process.id(), server.folder.to_path_buf(), server.url.clone())
            }
            Self::Postgres => {
                let server = Box::leak(Box::new(Postgres::start("")?));
                (server.process.id(), server.folder.to_path_buf(), server.url.clone())
            }
        })
    }
}

fn is_running((process, folder, _): &Record) -> bool {
    let command_line = fs::read_to_string(format!("/proc/{process}/cmdline")).unwrap_or_default();
    command_line.contains(&*folder.to_string_lossy())
}

pub fn up(names: &[Name]) -> Result<()> {
    fs::create_dir_all(root().join("target/services"))?;
    for &name in if names.is_empty() { Name::value_variants() } else { names } {
        let record = name.recorded().filter(is_running).map_or_else(|| name.start(), Ok)?;
        fs::write(name.file(), serde_json::to_vec(&record)?)?;
        println!("export {}={}", name.variable(), record.2);
    }
    Ok(())
}

pub fn down() -> Result<()> {
    for &name in Name::value_variants() {
        let Some(record) = name.recorded() else { continue };
        if is_running(&record) {
            signal(record.0, if name == Name::Postgres { Signal::QUIT } else { Signal::KILL })?;
            wait_until("the server has ended", || Ok(!is_running(&record)))?;
        }
        fs::remove_dir_all(&record.1).ok();
        fs::remove_file(name.file())?;
    }
    Ok(())
}

//! Times one process, and reads its processor time and peak memory from the kernel.

use std::{
    fs,
    process::Command,
    time::{Duration, Instant},
};

use anyhow::{Context, Result, anyhow, ensure};
use xtask::{
    command::{Background, Signal},
    services::Folder,
};

/// The unit of `/proc/PID/stat` on every Linux.
const TICKS_A_SECOND: f64 = 100.0;

pub struct Measured {
    pub seconds: f64,
    pub processor_seconds: f64,
    pub peak_mebibytes: f64,
}

/// Runs a command to its end, and `meanwhile` beside it.
pub fn measure(
    command: &mut Command,
    meanwhile: impl FnOnce() -> Result<()> + Send,
) -> Result<Measured> {
    let (folder, started) = (Folder::new("bench")?, Instant::now());
    let mut process = Background::start(command, &folder.join("log"), Signal::KILL)?;
    let proc_file = |name| fs::read_to_string(format!("/proc/{}/{name}", process.id()));
    let measured = std::thread::scope(|scope| {
        let beside = scope.spawn(meanwhile);
        let mut peak_kibibytes = 0.0;
        // The kernel keeps the peak, but only while the process lives.
        while let Some(peak) =
            proc_file("status")?.lines().find_map(|line| line.strip_prefix("VmHWM:"))
        {
            peak_kibibytes = peak.trim_end_matches("kB").trim().parse()?;
            ensure!(started.elapsed() < Duration::from_secs(900), "it does not end");
            std::thread::sleep(Duration::from_millis(10));
        }
        let (seconds, stat) = (started.elapsed().as_secs_f64(), proc_file("stat")?);
        let after_name = stat.rsplit(") ").next().context("an empty stat")?;
        let ticks: f64 = after_name.split(' ').skip(11).take(2).flat_map(str::parse::<f64>).sum();
        beside.join().map_err(|_| anyhow!("a thread panicked"))??;
        Ok(Measured {
            seconds,
            processor_seconds: ticks / TICKS_A_SECOND,
            peak_mebibytes: peak_kibibytes / 1024.0,
        })
    });
    ensure!(measured.is_err() || process.wait()?.success(), "{}", process.log());
    measured.with_context(|| process.log())
}

/// The least, the median and the most.
pub fn median(figures: impl Iterator<Item = f64>) -> [f64; 3] {
    let mut figures: Vec<_> = figures.collect();
    figures.sort_by(f64::total_cmp);
    [0, figures.len() / 2, figures.len() - 1].map(|index| figures[index])
}

//! What a running job shows of itself: Prometheus metrics, health, and a status page.
//!
//! Invariant: it only reads, on a thread of its own, from a [`Board`] that the job writes on. No
//! client can hold the job up, and no value of a row is on the board.

mod board;
mod chart;
mod counts;
mod history;
mod metrics;
mod page;
mod server;

pub use board::{Board, CopyProgress, Phase, Readings, TableReadings, now};
pub use counts::Counts;
pub use server::Server;

#[cfg(test)]
mod tests;

//! What every client in Rowcast needs from the network: addresses, sockets and backoff.

mod address;
mod backoff;

pub use address::{Address, watch};
pub use backoff::Backoff;

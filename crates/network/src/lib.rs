//! What every client in Rowcast needs from the network: addresses, sockets and backoff.

mod address;
mod backoff;

pub use address::{Address, Family, watch};
pub use backoff::Backoff;

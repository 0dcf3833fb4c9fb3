//! What a job checks, creates and removes on the server.
//!
//! Invariant: the application is never harmed, and what the job did not create is never altered.

pub(super) mod failover;
pub(super) mod identity;
pub(super) mod newcomer;
mod partitions;
pub(super) mod publication;
mod remover;
mod scope;
pub(super) mod server;
pub(super) mod slot;
mod state;

pub(super) use partitions::Partitions;
pub(super) use publication::{Publications, Published};
pub use remover::Remover;
pub(super) use scope::{Listed, Scope};
pub(super) use state::State;

//! A client of Confluent's Schema Registry and of registries that speak its API.
//!
//! Invariant: calls block, so they belong on a thread of their own.

mod access;
mod agreement;
mod client;
mod url;

pub use access::{Access, Login, TLS_ADVICE};
pub use agreement::{Agreed, Wanted};
pub use client::{Registry, RegistrySettings};
pub use url::RegistryUrl;

//! What the clients of PostgreSQL and MySQL share.

mod socket;
mod url;

pub(crate) use socket::{Socket, Stream};
pub(crate) use url::{UrlParts, decoded};

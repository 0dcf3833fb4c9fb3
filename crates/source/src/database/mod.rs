//! What the clients of PostgreSQL and MySQL share.

mod messages;
mod socket;
mod url;

pub(crate) use messages::{some_names, unreachable};
pub(crate) use socket::{Socket, Stream};
pub(crate) use url::{MOST_HOSTS, UrlParts, decoded};

//! Frames messages to and from the server, and runs simple queries.
//!
//! Invariant: the input buffer grows only as bytes arrive, never by what a length claims.

use std::time::Duration;

use bytes::{Buf, BufMut, Bytes, BytesMut};
use rowcast_fault::{Fault, Result};
use serde::de::DeserializeOwned;
use tokio::{
    io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt},
    time::{Instant, timeout},
};

use super::{Error, encryption::ADVICE, malformed};

const READ_SIZE: usize = 128 << 10;
/// The server cannot make a larger one.
const LARGEST_MESSAGE: usize = 1 << 30;
/// For a server that is up but says nothing. Decoding a huge transaction can be silent for minutes.
const LONGEST_SILENCE: Duration = Duration::from_secs(600);

pub(super) trait Socket: AsyncRead + AsyncWrite + Unpin {}
impl<S: AsyncRead + AsyncWrite + Unpin> Socket for S {}

/// A row of a query's result.
pub(crate) type Row = Vec<Option<String>>;

pub(crate) struct Connection {
    socket: Box<dyn Socket>,
    input: BytesMut,
    /// How long reads have waited since the last byte came.
    silence: Duration,
    /// The server, for messages.
    place: String,
}

impl Connection {
    pub(super) fn new(socket: Box<dyn Socket>, place: String) -> Self {
        Self { socket, input: BytesMut::new(), silence: Duration::ZERO, place }
    }

    /// The first buffered message's tag and body, if all of it is here.
    pub fn peek(&self) -> Result<Option<(u8, &[u8])>> {
        let Some(([tag, length @ ..], rest)) = self.input.split_first_chunk::<5>() else {
            return Ok(None);
        };
        match (u32::from_be_bytes(*length) as usize).checked_sub(4) {
            Some(length @ ..=LARGEST_MESSAGE) if tag.is_ascii_alphabetic() => {
                Ok(rest.get(..length).map(|body| (*tag, body)))
            }
            _ => Err(malformed("message").at(&self.place)),
        }
    }

    /// The first buffered message's tag, however little of it is here.
    pub fn next_tag(&self) -> Option<u8> {
        self.input.first().copied()
    }

    /// Drops the message that [`Self::peek`] showed.
    pub fn skip(&mut self) {
        let length = (&self.input[1..]).get_u32() as usize;
        self.input.advance(1 + length);
        if length > 8 * READ_SIZE {
            // Or one large row would keep its buffer for good.
            self.input = BytesMut::from(&self.input[..]);
        }
    }

    /// Reads what arrives within `wait`.
    pub async fn fill(&mut self, wait: Duration) -> Result<()> {
        self.input.reserve(READ_SIZE);
        let (started, mut room) = (Instant::now(), (&mut self.input).limit(READ_SIZE));
        let cause = match timeout(wait, self.socket.read_buf(&mut room)).await {
            Ok(Ok(0)) => "the server closed the connection".to_owned(),
            Ok(Ok(_)) => {
                self.silence = Duration::ZERO;
                return Ok(());
            }
            Ok(Err(error)) => return Err(self.broken(&error)),
            Err(_) => {
                self.silence += started.elapsed();
                if self.silence < LONGEST_SILENCE {
                    return Ok(());
                }
                format!("no answer for {} seconds", LONGEST_SILENCE.as_secs())
            }
        };
        Err(Fault::transient(cause).at(&self.place))
    }

    /// The next message that is neither an error nor a notice.
    pub async fn receive(&mut self) -> Result<(u8, Bytes), Error> {
        loop {
            let Some((tag, body)) = self.peek()? else {
                self.fill(LONGEST_SILENCE).await?;
                continue;
            };
            let (aside, body) = (self.aside(tag, body), Bytes::copy_from_slice(body));
            self.skip();
            if !aside? {
                return Ok((tag, body));
            }
        }
    }

    /// Whether this is a message that may come at any time and needs no answer. An error is raised.
    pub fn aside(&self, tag: u8, body: &[u8]) -> Result<bool, Error> {
        match tag {
            b'E' => Err(Error::from_server(body).at(&self.place)),
            b'N' => {
                tracing::debug!("{}", Fault::from(Error::from_server(body).at(&self.place)));
                Ok(true)
            }
            _ => Ok(tag == b'S'),
        }
    }

    pub async fn send(&mut self, tag: u8, body: &[u8]) -> Result<()> {
        let length = (body.len() as u32 + 4).to_be_bytes();
        self.write(&[&[tag][..], &length, body].concat()).await
    }

    pub(super) async fn write(&mut self, bytes: &[u8]) -> Result<()> {
        let written = async { self.socket.write_all(bytes).await.and(self.socket.flush().await) };
        written.await.map_err(|error| self.broken(&error))
    }

    fn broken(&self, error: &std::io::Error) -> Fault {
        ADVICE.explain(error).unwrap_or_else(|| Fault::transient(error.to_string())).at(&self.place)
    }

    /// Sends statements without waiting for their result.
    pub async fn start(&mut self, sql: &str) -> Result<()> {
        self.send(b'Q', &[sql.as_bytes(), &[0]].concat()).await
    }

    /// Reads up to the point where the server takes the next statement.
    pub async fn finish(&mut self) -> Result<Vec<Row>, Error> {
        let (mut rows, mut failure) = (Vec::new(), None);
        loop {
            match self.receive().await {
                Ok((b'Z', _)) => return failure.map_or(Ok(rows), Err),
                Ok((b'D', body)) => rows.push(row(&body).ok_or_else(|| malformed("row"))?),
                Ok(_) => {}
                Err(error) if error.state().is_empty() => return Err(failure.unwrap_or(error)),
                Err(error) => failure = Some(error),
            }
        }
    }

    pub async fn run(&mut self, sql: &str) -> Result<Vec<Row>, Error> {
        self.start(sql).await?;
        self.finish().await
    }

    /// One field of the first row of a replication command's result.
    pub async fn field(&mut self, command: &str, index: usize) -> Result<String, Error> {
        let rows = self.run(command).await?;
        let field = rows.into_iter().next().and_then(|row| row.into_iter().nth(index)).flatten();
        Ok(field.ok_or_else(|| malformed("result"))?)
    }

    /// A query's rows, each read into `T` by column name.
    pub async fn select<T: DeserializeOwned>(&mut self, query: &str) -> Result<Vec<T>, Error> {
        let rows = self.run(&format!("SELECT to_json(found) FROM ({query}) found")).await?;
        let rows = rows.into_iter().flatten().flatten().map(|json| serde_json::from_str(&json));
        let rows: Result<_, _> = rows.collect();
        Ok(rows.map_err(|error| malformed(&format!("result ({error})")))?)
    }

    /// The row of a query that always has one.
    pub async fn select_one<T: DeserializeOwned>(&mut self, query: &str) -> Result<T, Error> {
        Ok(self.select(query).await?.pop().ok_or_else(|| malformed("result"))?)
    }

    /// Says goodbye, so that the server logs no lost connection.
    pub async fn close(mut self) {
        self.send(b'X', &[]).await.ok();
    }
}

fn row(mut body: &[u8]) -> Option<Row> {
    let fields =
        (0..body.try_get_u16().ok()?).map(|_| match usize::try_from(body.try_get_i32().ok()?) {
            Ok(length) => String::from_utf8(body.split_off(..length)?.to_vec()).ok().map(Some),
            Err(_) => Some(None),
        });
    fields.collect()
}

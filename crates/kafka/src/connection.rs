//! One socket to one broker.
//!
//! Invariant: after a time-out or any failure the socket is shut. A request that was merely given
//! up on would still be sent, and could land long after its retry.

use std::{cell::Cell, net::Shutdown, time::Duration};

use rowcast_fault::{Fault, Result};
use rowcast_network::Address;
use socket2::{SockRef, Socket};
use tokio::{
    io::{BufReader, BufWriter},
    net::TcpStream,
    time::{Instant, sleep_until, timeout, timeout_at},
};

use crate::wire::{Messenger, Request};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(5);
const REQUEST_TIMEOUT: Duration = Duration::from_secs(15);
/// A broker that asks for more is still obeyed: it stops reading the socket by itself.
const LONGEST_PAUSE: Duration = Duration::from_secs(300);

pub(crate) struct Connection {
    address: Address,
    messenger: Messenger<BufReader<BufWriter<TcpStream>>>,
    /// A second handle, because the messenger's tasks own the first.
    socket: Socket,
    open: Cell<bool>,
    throttled_until: Cell<Instant>,
}

impl Connection {
    pub async fn open(address: &Address) -> Result<Self> {
        let opening = async {
            let unreachable = |error: std::io::Error| Fault::transient(error.to_string());
            let stream = address.connect().await.map_err(unreachable)?;
            Ok(Self {
                address: address.clone(),
                socket: SockRef::from(&stream).try_clone().map_err(unreachable)?,
                messenger: Messenger::start(BufReader::new(BufWriter::new(stream))).await?,
                open: Cell::new(true),
                throttled_until: Cell::new(Instant::now()),
            })
        };
        let opened = timeout(CONNECT_TIMEOUT, opening).await;
        opened
            .unwrap_or_else(|_| Err(no_answer(CONNECT_TIMEOUT)))
            .map_err(|fault| fault.at(format!("cannot reach Kafka at {address}")))
    }

    pub fn is_open(&self) -> bool {
        self.open.get()
    }

    /// Waits out the pause that the broker asked for. Throttling is no failure.
    pub async fn unthrottled(&self) {
        while self.throttled_until.get() > Instant::now() {
            sleep_until(self.throttled_until.get()).await;
        }
    }

    pub async fn request<R: Request>(&self, request: &R) -> Result<R::Reply> {
        self.unthrottled().await;
        self.request_now(request).await
    }

    /// Takes its place on the wire when first polled.
    pub async fn request_now<R: Request>(&self, request: &R) -> Result<R::Reply> {
        let mut reply = std::pin::pin!(self.messenger.request(request));
        let mut deadline = Instant::now() + REQUEST_TIMEOUT;
        let result = loop {
            match timeout_at(deadline, &mut reply).await {
                Ok(result) => break result,
                // The broker reads nothing while it throttles an earlier request.
                Err(_) if self.throttled_until.get() + REQUEST_TIMEOUT > deadline => {
                    deadline = self.throttled_until.get() + REQUEST_TIMEOUT;
                }
                Err(_) => break Err(no_answer(REQUEST_TIMEOUT)),
            }
        };
        let (reply, throttle) = result.map_err(|fault| {
            self.shut();
            fault.at(format!("Kafka at {}", self.address))
        })?;
        if let Ok(milliseconds @ 1..) = u64::try_from(throttle) {
            tracing::debug!("Kafka at {} throttles the job for {milliseconds} ms", self.address);
            let until = Instant::now() + Duration::from_millis(milliseconds).min(LONGEST_PAUSE);
            self.throttled_until.set(until.max(self.throttled_until.get()));
        }
        Ok(reply)
    }

    fn shut(&self) {
        self.open.set(false);
        // It fails only if the peer has shut it first.
        self.socket.shutdown(Shutdown::Both).ok();
    }
}

impl Drop for Connection {
    fn drop(&mut self) {
        self.shut();
    }
}

fn no_answer(limit: Duration) -> Fault {
    Fault::transient(format!("no answer within {} seconds", limit.as_secs()))
}

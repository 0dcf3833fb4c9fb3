//! The way to one broker, across reconnections.
//!
//! Invariant: there is at most one open connection to a broker, however many callers want it.

use std::{cell::RefCell, rc::Rc};

use rowcast_fault::{Fault, Result};
use rowcast_network::Address;
use tokio::{sync::Mutex, time::Instant};

use crate::{connection::Connection, wire::Request};

pub(crate) struct Link {
    address: Address,
    connection: RefCell<Option<Rc<Connection>>>,
    /// Held while connecting. Keeps the last failure, for those who waited behind it.
    dialling: Mutex<Option<(Instant, Fault)>>,
}

impl Link {
    pub fn new(address: Address) -> Self {
        Self { address, connection: RefCell::default(), dialling: Mutex::default() }
    }

    pub fn open_connection(&self) -> Option<Rc<Connection>> {
        self.connection.borrow().clone().filter(|connection| connection.is_open())
    }

    pub async fn connection(&self) -> Result<Rc<Connection>> {
        let asked = Instant::now();
        let mut last_failure = self.dialling.lock().await;
        if let Some(connection) = self.open_connection() {
            return Ok(connection);
        }
        if let Some((_, fault)) = last_failure.as_ref().filter(|(when, _)| *when > asked) {
            return Err(fault.clone());
        }
        match Connection::open(&self.address).await {
            Ok(connection) => {
                let connection = Rc::new(connection);
                let was_up_before = self.connection.replace(Some(connection.clone())).is_some();
                if last_failure.take().is_some() && was_up_before {
                    tracing::info!("Kafka at {} is back", self.address);
                }
                Ok(connection)
            }
            Err(fault) => {
                // Once for each outage. A broker that was never up is the caller's to report.
                if last_failure.is_none() && self.connection.borrow().is_some() {
                    tracing::warn!("{fault}; retrying");
                }
                *last_failure = Some((Instant::now(), fault.clone()));
                Err(fault)
            }
        }
    }

    pub async fn request<R: Request>(&self, request: &R) -> Result<R::Reply> {
        self.connection().await?.request(request).await
    }
}

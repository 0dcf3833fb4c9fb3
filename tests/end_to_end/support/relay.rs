//! A loopback port that passes connections on to one of the test's servers, until it is cut.

use std::{
    io,
    net::{Shutdown, TcpListener, TcpStream},
    sync::{Arc, Mutex},
    thread,
};

use super::Result;

pub struct Relay {
    pub address: String,
    /// The open connections; `None` while it is cut.
    connections: Arc<Mutex<Option<Vec<TcpStream>>>>,
}

impl Relay {
    pub fn to(server: &str) -> Result<Self> {
        let (listener, server) = (TcpListener::bind("127.0.0.1:0")?, server.to_owned());
        let connections = Arc::new(Mutex::new(Some(Vec::new())));
        let relay =
            Self { address: listener.local_addr()?.to_string(), connections: connections.clone() };
        thread::spawn(move || -> io::Result<()> {
            for near in listener.incoming() {
                let mut connections = connections.lock().unwrap();
                let Some(open) = connections.as_mut() else { continue };
                let (near, far) = (near?, TcpStream::connect(&server)?);
                open.push(near.try_clone()?);
                for (mut from, mut to) in [(near.try_clone()?, far.try_clone()?), (far, near)] {
                    thread::spawn(move || {
                        (io::copy(&mut from, &mut to), to.shutdown(Shutdown::Both))
                    });
                }
            }
            Ok(())
        });
        Ok(relay)
    }

    pub fn cut(&self) {
        for connection in self.connections.lock().unwrap().take().unwrap_or_default() {
            connection.shutdown(Shutdown::Both).ok();
        }
    }

    pub fn mend(&self) {
        self.connections.lock().unwrap().get_or_insert_default();
    }
}

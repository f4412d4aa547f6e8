//! What the system under test loads from: the fake database over HTTP, or its own PostgreSQL through a relay.

mod http;
mod postgres;

pub use postgres::Relay;

use super::names::Names;
use super::news::{News, out_of_sockets};
use crate::failure::Failure;
use crate::realtime::Post;
use crate::scenario::Setup;
use crate::strategy::Error;
use crate::units::Key;
use std::{cell::Cell, io, net::SocketAddr, rc::Rc, sync::Arc};
use tokio::net::{TcpListener, TcpSocket};

/// The system lowers it to its own limit.
const BACKLOG: u32 = 65_535;

pub struct Origin {
    setup: Arc<Setup>,
    names: Rc<Names>,
    post: Post<News>,
    /// Until then it holds nothing up, so that the service can start and its cache can be warmed.
    counting: Cell<bool>,
    connections: Cell<u64>,
    /// Those before time 0 too.
    queries: Cell<u64>,
}

/// A query that counts in the database's load until this is dropped.
struct Open {
    number: u64,
    key: Key,
    has_failed: bool,
    post: Post<News>,
}

impl Drop for Open {
    fn drop(&mut self) {
        self.post.send(Ok(News::QueryOver { number: self.number, has_failed: self.has_failed }));
    }
}

impl Origin {
    pub fn listen(
        address: SocketAddr,
        relay: Option<Rc<Relay>>,
        setup: Arc<Setup>,
        names: Rc<Names>,
        post: Post<News>,
    ) -> Result<Rc<Self>, Failure> {
        let bind = || {
            let socket = if address.is_ipv4() { TcpSocket::new_v4() } else { TcpSocket::new_v6() }?;
            socket.set_reuseaddr(true)?;
            socket.set_nodelay(true)?;
            socket.bind(address).and_then(|()| socket.listen(BACKLOG))
        };
        let listener =
            bind().map_err(|cause| Failure::Run(format!("cannot serve the origin at {address}: {cause}")))?;
        let (counting, connections, queries) = Default::default();
        let origin = Rc::new(Self { setup, names, post, counting, connections, queries });
        tokio::task::spawn_local(origin.clone().accept(listener, relay));
        Ok(origin)
    }

    pub fn start_counting(&self) {
        self.counting.set(true);
    }

    pub fn had_connection(&self) -> bool {
        self.connections.get() > 0
    }

    pub fn had_query(&self) -> bool {
        self.queries.get() > 0
    }

    async fn accept(self: Rc<Self>, listener: TcpListener, relay: Option<Rc<Relay>>) {
        loop {
            match listener.accept().await {
                Ok((stream, _)) => {
                    self.connections.set(self.connections.get() + 1);
                    match relay.clone() {
                        Some(relay) => tokio::task::spawn_local(relay.serve(self.clone(), stream)),
                        None => tokio::task::spawn_local(http::serve(self.clone(), stream)),
                    };
                }
                Err(cause) if cause.kind() == io::ErrorKind::ConnectionAborted => {}
                Err(cause) => {
                    out_of_sockets(&self.post, &cause);
                    return self.post.send(Err(format!("the origin cannot accept connections: {cause}")));
                }
            }
        }
    }

    /// Counts a query that names these keys, and waits as long as the scenario says. Dropping it gives the query up.
    async fn hold(&self, named: Vec<Key>) -> Result<Open, Error> {
        let (number, key) = (self.queries.replace(self.queries.get() + 1), named.first().copied().unwrap_or_default());
        let mut open = Open { number, key, has_failed: false, post: self.post.clone() };
        if self.counting.get() {
            let (reply, result) = tokio::sync::oneshot::channel();
            self.post.send(Ok(News::Queried { number, named, reply }));
            // Once the run is over, nothing is held.
            open.key = result.await.unwrap_or(Ok(key))?;
        }
        Ok(open)
    }
}

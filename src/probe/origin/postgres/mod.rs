//! Stands between a service and its real PostgreSQL, and holds up the statements that contain `--match`.
//!
//! A connection runs one statement at a time, as it does on the server, so those behind a held one wait for it.

mod refusals;
mod session;
mod sql;
mod upstream;
mod wire;

use super::{Open, Origin};
use crate::connect::PostgresUrl;
use crate::failure::Failure;
use crate::probe::news::out_of_sockets;
use crate::units::Key;
use memchr::memmem::Finder;
use refusals::Refusal;
use rustc_hash::FxHashMap;
use session::Session;
use std::cell::{Cell, RefCell};
use std::{io, rc::Rc};
use tokio::io::{AsyncRead, AsyncWrite, AsyncWriteExt, BufWriter};
use tokio::net::TcpStream;
use tokio::sync::Notify;
use wire::{Messages, Opening};

pub struct Relay {
    server: PostgresUrl,
    matching: Finder<'static>,
    had_session: Cell<bool>,
    /// Each connection, under the secret that cancels its statement.
    cancels: RefCell<FxHashMap<Vec<u8>, Rc<Notify>>>,
}

/// One connection's two directions.
struct Link<'a> {
    relay: &'a Relay,
    origin: &'a Origin,
    cancel: Rc<Notify>,
    secret: RefCell<Vec<u8>>,
    /// The query that the real server has now.
    passed_on: RefCell<Option<Open>>,
}

impl Relay {
    pub fn new(server: PostgresUrl, matching: &str) -> Self {
        let (had_session, cancels) = Default::default();
        Self { server, matching: Finder::new(matching).into_owned(), had_session, cancels }
    }

    /// Fails unless the real server is there.
    pub async fn try_server(&self) -> Result<(), Failure> {
        self.server.address.reach(upstream::connect(&self.server)).await.map(drop)
    }

    /// An error on either socket only ends this connection, as it would without herdsim between.
    pub(super) async fn serve(self: Rc<Self>, origin: Rc<Origin>, mut service: TcpStream) {
        let Some(opening) = self.read_opening(&origin, &mut service).await else { return };
        let connecting =
            async { upstream::connect(&self.server).await.inspect_err(|cause| out_of_sockets(&origin.post, cause)) };
        let mut server = match self.server.address.reach(connecting).await {
            Ok(server) => server,
            Err(failure) => return origin.post.send(Err(failure.to_string())),
        };
        if let Some(cancel) = opening.cancel_secret().and_then(|secret| self.cancels.borrow().get(secret).cloned()) {
            cancel.notify_waiters();
        }
        if server.write_all(&opening.0).await.and(server.flush().await).is_err() {
            return;
        }
        let (cancel, secret, passed_on) = Default::default();
        let link = Link { relay: &self, origin: &origin, cancel, secret, passed_on };
        let ((from_service, to_service), (from_server, to_server)) = (service.split(), tokio::io::split(server));
        // After the service's last message, the server's answers still come until it closes.
        let sending = async {
            let _ = link.send(Messages::new(from_service), BufWriter::new(to_server)).await;
            std::future::pending().await
        };
        tokio::select! {
            () = sending => {}
            _ = link.answer(Messages::new(from_server), BufWriter::new(to_service)) => {}
        }
        self.cancels.borrow_mut().remove(&*link.secret.borrow());
    }

    /// Declines encryption, under which it could not see the statements.
    async fn read_opening(&self, origin: &Origin, service: &mut TcpStream) -> Option<Opening> {
        let mut wanted_tls = false;
        loop {
            match Opening::read(service).await {
                Ok(opening) if opening.asks_to_encrypt() => {
                    wanted_tls = true;
                    service.write_all(b"N").await.ok()?;
                }
                Ok(opening) => {
                    self.had_session.set(true);
                    return Some(opening);
                }
                Err(_) if wanted_tls && !self.had_session.get() => {
                    origin.post.send(Err("the service insists on TLS to the origin, which has none. Put \
                        sslmode=disable in the service's connection string, and its own sslmode in --postgres"
                        .into()));
                    return None;
                }
                Err(_) => return None,
            }
        }
    }
}

impl Link<'_> {
    /// From the service to the server.
    async fn send(
        &self,
        mut from: Messages<impl AsyncRead + Unpin>,
        mut to: impl AsyncWrite + Unpin,
    ) -> io::Result<()> {
        let mut session = Session::new(&self.relay.matching, &self.origin.names);
        while let Ok(message) = from.next().await {
            let queries = session.queries_in(message);
            if !queries.is_empty() {
                to.flush().await?;
            }
            match self.hold_each(queries).await {
                Ok(()) => to.write_all(message.bytes()).await?,
                Err(refusal) => to.write_all(&refusal.in_place_of(message)).await?,
            }
            if !from.has_more() {
                to.flush().await?;
            }
        }
        to.shutdown().await
    }

    async fn hold_each(&self, queries: Vec<Vec<Key>>) -> Result<(), Refusal> {
        for named in queries {
            self.passed_on.take();
            let open = tokio::select! {
                biased;
                held = self.origin.hold(named) => held.map_err(Refusal::from)?,
                () = self.cancel.notified() => return Err(Refusal::CANCELLED),
            };
            self.passed_on.replace(Some(open));
        }
        Ok(())
    }

    /// From the server to the service.
    async fn answer(
        &self,
        mut from: Messages<impl AsyncRead + Unpin>,
        mut to: impl AsyncWrite + Unpin,
    ) -> io::Result<()> {
        loop {
            let (message, mut changed) = (from.next().await?, None);
            match message.kind() {
                wire::READY => drop(self.passed_on.take()),
                wire::ERROR => {
                    if let Some(query) = &mut *self.passed_on.borrow_mut() {
                        query.has_failed = true;
                    }
                    changed = Refusal::behind(message).map(Refusal::as_error);
                }
                wire::AUTHENTICATION => changed = wire::without_channel_binding(message),
                wire::CANCEL_SECRET => {
                    self.secret.replace(message.body().into());
                    self.relay.cancels.borrow_mut().insert(message.body().into(), self.cancel.clone());
                }
                _ => {}
            }
            to.write_all(changed.as_deref().unwrap_or(message.bytes())).await?;
            if !from.has_more() {
                to.flush().await?;
            }
        }
    }
}

//! Stands between the service and its real cache, so that it can be emptied, stopped or silenced.

mod memcached;
mod server;
mod usage;

pub use server::CacheServer;

use super::sockets::{Alarm, accept, bind, listen, out_of_sockets};
use crate::failure::Failure;
use rustc_hash::FxHashMap;
use server::Keeper;
use std::cell::{Cell, RefCell};
use std::{io, net::SocketAddr, rc::Rc, time::Duration};
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::{Mutex, Notify};
use tokio::task::{AbortHandle, spawn_local};
use usage::{Scanner, Usage};

const WATCH_EVERY: Duration = Duration::from_millis(200);
const BUFFER: usize = 16 << 10;

pub struct CacheRelay {
    server: CacheServer,
    address: SocketAddr,
    alarm: Alarm,
    keeper: Mutex<Keeper>,
    /// All that herdsim has sent to the server, for itself or for the service.
    sent: Rc<Cell<Usage>>,
    /// How often the service has sent something.
    traffic: Cell<u64>,
    /// If so, it may have had no chance to.
    was_refusing: Cell<bool>,
    /// Each outage's event, and whether it is a silent one.
    outages: RefCell<Vec<(usize, bool)>>,
    /// Commands wait while there are any, so that none overtakes one.
    flushes: Cell<u32>,
    flushed: Notify,
    /// The task that holds the address.
    door: RefCell<Option<AbortHandle>>,
    connections: RefCell<FxHashMap<tokio::task::Id, Connection>>,
}

struct Connection {
    task: AbortHandle,
    has_lost_bytes: bool,
}

impl CacheRelay {
    /// Refuses a cache that holds any key.
    pub async fn open(server: &CacheServer, address: SocketAddr, alarm: Alarm) -> Result<Rc<Self>, Failure> {
        let listener = listen(address).map_err(|cause| Failure::Run(cannot_listen(address, &cause)))?;
        let sent = Rc::<Cell<Usage>>::default();
        let keeper = Keeper::open(server, sent.clone()).await?.into();
        let (traffic, was_refusing, outages, flushes, flushed, door, connections) = Default::default();
        let server = server.clone();
        let relay = Rc::new(Self {
            server,
            address,
            alarm,
            keeper,
            sent,
            traffic,
            was_refusing,
            outages,
            flushes,
            flushed,
            door,
            connections,
        });
        relay.replace_door(relay.clone().admit(Some(listener)));
        spawn_local(relay.clone().watch());
        Ok(relay)
    }

    /// Cuts the service off, and leaves the cache empty.
    pub async fn close(&self) -> Result<(), Failure> {
        self.replace_door(async {});
        self.close_connections(|_| true);
        tokio::task::yield_now().await;
        self.keeper.lock().await.empty().await
    }

    /// It rises whenever the service sends something.
    pub fn traffic(&self) -> u64 {
        self.traffic.get()
    }

    pub fn is_bypassed(&self) -> bool {
        self.traffic.get() == 0 && !self.was_refusing.get()
    }

    pub fn flush(self: &Rc<Self>) {
        self.flushes.set(self.flushes.get() + 1);
        let relay = self.clone();
        spawn_local(async move {
            relay.report(relay.keeper.lock().await.empty().await);
            relay.flushes.set(relay.flushes.get() - 1);
            relay.flushed.notify_waiters();
        });
    }

    pub fn begin_outage(self: &Rc<Self>, event: usize, is_silent: bool) {
        self.change_outages(|outages| outages.push((event, is_silent)));
    }

    pub fn end_outage(self: &Rc<Self>, event: usize) {
        self.change_outages(|outages| outages.retain(|&(other, _)| other != event));
    }

    pub fn end_outages(self: &Rc<Self>) {
        self.change_outages(Vec::clear);
    }

    fn change_outages(self: &Rc<Self>, change: impl FnOnce(&mut Vec<(usize, bool)>)) {
        let is_refusing = || self.outages.borrow().iter().any(|&(_, is_silent)| !is_silent);
        let was_refusing = is_refusing();
        change(&mut self.outages.borrow_mut());
        match (was_refusing, is_refusing()) {
            (false, true) => {
                self.was_refusing.set(true);
                self.close_connections(|_| true);
                let address = self.address;
                // A port that nobody holds could be given to an outgoing connection.
                self.replace_door(async move {
                    let _held = bind(address);
                    std::future::pending().await
                });
            }
            (true, false) => self.replace_door(self.clone().admit(None)),
            _ => {}
        }
        if self.outages.borrow().is_empty() {
            self.close_connections(|connection| connection.has_lost_bytes);
        }
    }

    /// Tasks run in order, so the old one has let go of the address before the new one starts.
    fn replace_door(&self, task: impl Future<Output = ()> + 'static) {
        self.door.take().inspect(AbortHandle::abort);
        self.door.replace(Some(spawn_local(task).abort_handle()));
    }

    fn close_connections(&self, condition: impl Fn(&Connection) -> bool) {
        for (_, connection) in self.connections.borrow_mut().extract_if(|_, connection| condition(connection)) {
            connection.task.abort();
        }
    }

    fn report(&self, result: Result<(), Failure>) {
        if let Err(failure) = result {
            self.alarm.send(Err(failure.to_string()));
        }
    }

    async fn watch(self: Rc<Self>) {
        loop {
            tokio::time::sleep(WATCH_EVERY).await;
            self.report(self.keeper.lock().await.unless_shared().await);
        }
    }

    async fn admit(self: Rc<Self>, listener: Option<TcpListener>) {
        let serve = |stream| {
            let task = spawn_local(self.clone().serve(stream)).abort_handle();
            self.connections.borrow_mut().insert(task.id(), Connection { task, has_lost_bytes: false });
        };
        match listener.map_or_else(|| listen(self.address), Ok) {
            Ok(listener) => accept(listener, &self.alarm, serve).await,
            Err(cause) => self.alarm.send(Err(cannot_listen(self.address, &cause))),
        }
    }

    async fn serve(self: Rc<Self>, mut service: TcpStream) {
        let connecting = async { self.server.stream().await.inspect_err(|cause| out_of_sockets(&self.alarm, cause)) };
        match self.server.address().reach(connecting).await {
            Ok(server) => {
                let ((from_service, to_service), (from_server, to_server)) =
                    (service.split(), tokio::io::split(server));
                let commands = self.pass(from_service, to_server, Some(self.server.scanner()));
                let _ = tokio::try_join!(commands, self.pass(from_server, to_service, None));
            }
            Err(failure) => self.report(Err(failure)),
        }
        self.connections.borrow_mut().remove(&tokio::task::id());
    }

    /// One direction of a connection. That of the commands has a scanner.
    async fn pass(
        &self,
        mut from: impl AsyncRead + Unpin,
        mut to: impl AsyncWrite + Unpin,
        mut scanner: Option<Scanner>,
    ) -> io::Result<()> {
        let mut bytes = Vec::with_capacity(BUFFER);
        while from.read_buf(&mut bytes).await? > 0 {
            self.traffic.set(self.traffic.get() + u64::from(scanner.is_some()));
            while scanner.is_some() && self.flushes.get() > 0 {
                self.flushed.notified().await;
            }
            if self.outages.borrow().is_empty() {
                if let Some(scanner) = &mut scanner {
                    scanner.scan(&bytes, &self.sent);
                }
                to.write_all(&bytes).await?;
                to.flush().await?;
            } else if let Some(connection) = self.connections.borrow_mut().get_mut(&tokio::task::id()) {
                connection.has_lost_bytes = true;
            }
            bytes.clear();
        }
        to.shutdown().await
    }
}

fn cannot_listen(address: SocketAddr, cause: &io::Error) -> String {
    format!("cannot relay the cache at {address}: {cause}")
}

//! Sends the clients' attempts to the system under test, over HTTP/1.1 connections that are kept alive.

use super::Target;
use super::names::Names;
use super::origin::out_of_sockets;
use super::outside::News;
use crate::failure::Failure;
use crate::realtime::Post;
use crate::scenario::{Effect, Event, Setup};
use crate::units::{Key, Time};
use futures_util::future::LocalBoxFuture;
use futures_util::{StreamExt, stream};
use http_body_util::{BodyExt, Empty, Limited};
use hyper::HeaderMap;
use hyper::body::Bytes;
use hyper::client::conn::http1::{self, SendRequest};
use hyper::header::{ACCEPT, HOST, HeaderValue, USER_AGENT};
use hyper_util::rt::TokioIo;
use itertools::Itertools;
use std::{cell::RefCell, io, rc::Rc, sync::Arc, time::Duration};
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::TcpStream;

const LARGEST_ANSWER: usize = 64 << 20;
const WARMING_AT_ONCE: usize = 32;
const LARGE_BURST: u64 = 1_000;
const PREPARE_WITHIN: Duration = Duration::from_secs(20);
const CONNECT_WITHIN: Duration = Duration::from_secs(5);

struct Connection {
    sender: SendRequest<Empty<Bytes>>,
    /// It is polled by whichever attempt has the connection, which saves a hand-over between tasks.
    socket: LocalBoxFuture<'static, ()>,
}

struct Instance {
    target: Target,
    headers: HeaderMap,
    idle: RefCell<Vec<Connection>>,
}

enum Fault {
    /// The connection closed before any answer.
    Unanswered,
    Other(String),
}

pub struct Client {
    setup: Arc<Setup>,
    names: Rc<Names>,
    instances: Vec<Instance>,
    post: Post<News>,
}

impl Client {
    pub fn new(setup: Arc<Setup>, names: Rc<Names>, targets: &[Target], extra: &HeaderMap, post: Post<News>) -> Self {
        let instance = |target: &Target| {
            let host = HeaderValue::from_str(&target.authority).expect("a parsed URL's host is plain ASCII");
            let agent = HeaderValue::from_static(concat!("herdsim/", env!("CARGO_PKG_VERSION")));
            let mut headers =
                HeaderMap::from_iter([(HOST, host), (USER_AGENT, agent), (ACCEPT, HeaderValue::from_static("*/*"))]);
            headers.extend(extra.clone());
            Instance { target: target.clone(), headers, idle: RefCell::default() }
        };
        Self { setup, names, instances: targets.iter().map(instance).collect(), post }
    }

    pub fn instances(&self) -> usize {
        self.instances.len()
    }

    /// Checks that every instance is there, and opens the connections that a large burst will need.
    pub async fn connect(&self) -> Result<(), Failure> {
        for instance in &self.instances {
            let connection =
                tokio::time::timeout(CONNECT_WITHIN, instance.connect()).await.map_err(io::Error::from).flatten();
            let unreachable = |cause| Failure::Run(format!("cannot connect to {}: {cause}", instance.target.authority));
            instance.idle.borrow_mut().push(connection.map_err(unreachable)?);
        }
        self.prepare_for_bursts().await;
        Ok(())
    }

    /// Fetches the warm keys through every instance, and gives the last one's result if there were any.
    pub async fn warm_up(&self) -> Result<Option<Result<(), String>>, Failure> {
        let fields = &self.setup.fields;
        let warm = fields
            .keys
            .iter()
            .positions(|group| group.starts_cached())
            .flat_map(|group| self.names.keys.of_group(group));
        let fetch = |(key, instance)| tokio::time::timeout(fields.clients.timeout.into(), self.fetch(instance, key));
        let mut fetches =
            stream::iter(warm.cartesian_product(0..self.instances())).map(fetch).buffer_unordered(WARMING_AT_ONCE);
        let mut last = None;
        while let Some(result) = fetches.next().await {
            let Ok(result) = result else {
                return Err(Failure::Run("a warm key was not fetched within `clients.timeout`".into()));
            };
            last = Some(result);
        }
        Ok(last)
    }

    /// Opens the connections for a large burst beforehand, because connecting takes ten times as long as sending,
    /// and would spread the burst out. Any that cannot be opened now are tried again when they are needed.
    async fn prepare_for_bursts(&self) {
        let sudden = |event: &Event| match event.effect {
            Effect::Burst { requests, over } if requests > LARGE_BURST && over < Time::secs(1) => requests,
            _ => 0,
        };
        let largest = self.setup.events.iter().map(sudden).max().unwrap_or(0);
        // Half of the files are left for the origin.
        let count = largest.min(rlimit::increase_nofile_limit(u64::MAX).unwrap_or(0) / 2);
        let open_all = async {
            for instance in self.instances.iter().cycle().take(count as usize) {
                let Ok(connection) = instance.connect().await else { return };
                instance.idle.borrow_mut().push(connection);
            }
        };
        let _ = tokio::time::timeout(PREPARE_WITHIN, open_all).await;
    }

    /// The error says what the request got.
    pub async fn fetch(&self, instance: usize, key: Key) -> Result<(), String> {
        let (instance, key) = (&self.instances[instance], self.names.key(key));
        let mut kept = instance.idle.borrow_mut().pop();
        loop {
            let was_kept = kept.is_some();
            let connection = match kept.take() {
                Some(connection) => connection,
                None => Box::pin(instance.connect()).await.map_err(|cause| {
                    out_of_sockets(&self.post, &cause);
                    format!("no connection ({})", cause.kind())
                })?,
            };
            match instance.exchange(connection, &key).await {
                // The server may have closed it while it was idle, so the request goes once more, on a new one.
                Err(Fault::Unanswered) if was_kept => {}
                Err(Fault::Unanswered) => return Err("a closed connection".into()),
                Err(Fault::Other(what)) => return Err(what),
                Ok(()) => return Ok(()),
            }
        }
    }
}

impl Instance {
    async fn connect(&self) -> io::Result<Connection> {
        let stream = TcpStream::connect(&self.target.addresses[..]).await?;
        stream.set_nodelay(true)?;
        match &self.target.tls {
            Some((connector, name)) => handshake(connector.connect(name.clone(), stream).await?).await,
            None => handshake(stream).await,
        }
    }

    async fn exchange(&self, Connection { mut sender, mut socket }: Connection, key: &str) -> Result<(), Fault> {
        let mut request = hyper::Request::new(Empty::new());
        *request.uri_mut() = self.target.path(key).try_into().expect("the path was checked, and a key is plain");
        *request.headers_mut() = self.headers.clone();
        let mut is_open = true;
        let (status, body) = {
            let mut answer = std::pin::pin!(async {
                sender.ready().await.map_err(|_| Fault::Unanswered)?;
                let unanswered = |cause: hyper::Error| {
                    if cause.is_parse() { Fault::Other("an answer that is not HTTP".into()) } else { Fault::Unanswered }
                };
                let response = sender.send_request(request).await.map_err(unanswered)?;
                let status = response.status();
                let body = Limited::new(response.into_body(), LARGEST_ANSWER).collect().await;
                Ok((
                    status,
                    body.map_err(|_| Fault::Other("an answer that was cut short, or over 64 MiB".into()))?.to_bytes(),
                ))
            });
            tokio::select! {
                biased;
                result = &mut answer => result?,
                () = &mut socket => {
                    is_open = false;
                    answer.await?
                }
            }
        };
        if is_open {
            self.idle.borrow_mut().push(Connection { sender, socket });
        }
        match memchr::memmem::find(&body, Names::value(key).as_bytes()) {
            _ if !status.is_success() => Err(Fault::Other(format!("status {}", status.as_u16()))),
            None => Err(Fault::Other(format!("status {} without their key's value", status.as_u16()))),
            Some(_) => Ok(()),
        }
    }
}

async fn handshake(stream: impl AsyncRead + AsyncWrite + Unpin + 'static) -> io::Result<Connection> {
    let (sender, socket) = http1::handshake(TokioIo::new(stream)).await.map_err(io::Error::other)?;
    // An error on the socket also reaches the request that is using it.
    Ok(Connection { sender, socket: Box::pin(async { _ = socket.await }) })
}

//! Sends the clients' attempts to the system under test, over HTTP/1.1 connections that are kept alive.

use super::Target;
use super::names::Names;
use super::news::{Fetched, News, out_of_sockets};
use crate::connect::tcp;
use crate::realtime::Post;
use crate::scenario::Setup;
use crate::units::{Key, Time};
use futures_util::future::LocalBoxFuture;
use http_body_util::{BodyExt, Empty, Limited};
use hyper::body::Bytes;
use hyper::client::conn::http1::{self, SendRequest};
use hyper::header::{ACCEPT, HOST, HeaderValue, USER_AGENT};
use hyper::{HeaderMap, StatusCode};
use hyper_util::rt::TokioIo;
use std::{cell::RefCell, io, rc::Rc, sync::Arc, time::Instant};
use tokio::io::{AsyncRead, AsyncWrite};

const LARGEST_ANSWER: usize = 64 << 20;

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

enum NoAnswer {
    /// The connection closed before any answer.
    Closed,
    Other(String),
}

pub struct Client {
    pub setup: Arc<Setup>,
    pub names: Rc<Names>,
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

    pub fn target(&self, instance: usize) -> &Target {
        &self.instances[instance].target
    }

    /// Opens a connection unless one is kept already.
    pub async fn ensure_connection(&self, instance: usize) -> io::Result<()> {
        let is_kept = !self.instances[instance].idle.borrow().is_empty();
        if is_kept { Ok(()) } else { self.add_connection(instance).await }
    }

    /// Opens a connection for later.
    pub async fn add_connection(&self, instance: usize) -> io::Result<()> {
        let connection = self.instances[instance].connect().await?;
        self.instances[instance].idle.borrow_mut().push(connection);
        Ok(())
    }

    /// Asks for a key's value.
    pub async fn fetch(&self, instance: usize, key: Key, sent: Instant) -> Fetched {
        let (target, name) = (self.target(instance), self.names.key(key));
        let group = &self.setup.fields.keys[key.group as usize];
        let staleness = self.get(instance, target.path(&name)).await.and_then(|(status, body)| match status {
            StatusCode::NOT_FOUND if group.missing => Ok(Time::ZERO),
            _ if !status.is_success() => Err(format!("status {}", status.as_u16())),
            _ if self.names.are_real() => Ok(Time::ZERO),
            _ => match self.names.expiry_in(&body, &name) {
                Some(expiry) if group.is_cached() => Ok(sent.saturating_duration_since(expiry).into()),
                Some(_) => Ok(Time::ZERO),
                None => Err(format!("status {} without their key's value", status.as_u16())),
            },
        });
        staleness.map_err(|what| format!("{what} from {}", target.shown))
    }

    /// The error says what the request got in place of an answer.
    pub async fn get(&self, instance: usize, path: String) -> Result<(StatusCode, Bytes), String> {
        let instance = &self.instances[instance];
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
            match instance.exchange(connection, &path).await {
                // The server may have closed it while it was idle, so the request goes once more, on a new one.
                Err(NoAnswer::Closed) if was_kept => {}
                Err(NoAnswer::Closed) => return Err("a closed connection".into()),
                Err(NoAnswer::Other(what)) => return Err(what),
                Ok(answer) => return Ok(answer),
            }
        }
    }
}

impl Instance {
    async fn connect(&self) -> io::Result<Connection> {
        let stream = tcp(&self.target.addresses[..]).await?;
        match &self.target.tls {
            Some((connector, name)) => handshake(connector.connect(name.clone(), stream).await?).await,
            None => handshake(stream).await,
        }
    }

    async fn exchange(
        &self,
        Connection { mut sender, mut socket }: Connection,
        path: &str,
    ) -> Result<(StatusCode, Bytes), NoAnswer> {
        let mut request = hyper::Request::new(Empty::new());
        *request.uri_mut() = path.try_into().expect("the path was checked, and a key is escaped");
        *request.headers_mut() = self.headers.clone();
        let mut is_open = true;
        let answer = {
            let mut answer = std::pin::pin!(async {
                sender.ready().await.map_err(|_| NoAnswer::Closed)?;
                let unanswered = |cause: hyper::Error| {
                    if cause.is_parse() {
                        NoAnswer::Other("an answer that is not HTTP".into())
                    } else {
                        NoAnswer::Closed
                    }
                };
                let response = sender.send_request(request).await.map_err(unanswered)?;
                let status = response.status();
                let body = Limited::new(response.into_body(), LARGEST_ANSWER).collect().await;
                Ok((
                    status,
                    body.map_err(|_| NoAnswer::Other("an answer that was cut short, or over 64 MiB".into()))?
                        .to_bytes(),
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
        Ok(answer)
    }
}

async fn handshake(stream: impl AsyncRead + AsyncWrite + Unpin + 'static) -> io::Result<Connection> {
    let (sender, socket) = http1::handshake(TokioIo::new(stream)).await.map_err(io::Error::other)?;
    // An error on the socket also reaches the request that is using it.
    Ok(Connection { sender, socket: Box::pin(async { _ = socket.await }) })
}

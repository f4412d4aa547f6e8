//! One HTTP/1.1 connection to the system under test.

use super::Target;
use crate::connect::{Stream, tcp};
use futures_util::FutureExt;
use http_body_util::{BodyExt, Full, Limited};
use hyper::body::Bytes;
use hyper::client::conn::http1::{self, SendRequest};
use hyper::{Request, StatusCode};
use hyper_util::rt::TokioIo;
use std::error::Error;
use std::io::{self, ErrorKind};
use std::time::{Duration, Instant};

const LARGEST_ANSWER: usize = 64 << 20;
/// Servers keep an idle connection for at least this long.
const SHORTEST_KEEP_ALIVE: Duration = Duration::from_secs(1);
/// A server that closes a connection sooner than this after a request was closing it already.
const AT_ONCE: Duration = Duration::from_millis(10);

pub type Answer = (StatusCode, Bytes);
type Socket = http1::Connection<TokioIo<Box<dyn Stream>>, Full<Bytes>>;

pub enum NoAnswer {
    /// The server closed a kept connection just as the request left, and never read it.
    ClosedWhileIdle,
    Other(&'static str),
}

pub struct Connection {
    sender: SendRequest<Full<Bytes>>,
    /// It is polled by whichever attempt has the connection, which saves a hand-over between tasks.
    socket: Box<Socket>,
    idle_since: Option<Instant>,
}

impl Connection {
    pub async fn open(target: &Target) -> io::Result<Self> {
        let stream = tcp(&target.addresses[..]).await?;
        let stream: Box<dyn Stream> = match &target.tls {
            Some((connector, name)) => Box::new(connector.connect(name.clone(), stream).await?),
            None => Box::new(stream),
        };
        let (sender, socket) = http1::handshake(TokioIo::new(stream)).await.map_err(io::Error::other)?;
        Ok(Self { sender, socket: socket.into(), idle_since: None })
    }

    /// For a connection that was kept: `None` if it is known to have been closed.
    pub fn if_open(mut self) -> Option<Self> {
        self.idle_since.get_or_insert_with(Instant::now);
        (&mut self.socket).now_or_never().is_none().then_some(self)
    }

    /// It gives itself back if it can be used again.
    pub async fn exchange(self, request: Request<Full<Bytes>>) -> Result<(Answer, Option<Self>), NoAnswer> {
        let (Self { mut sender, mut socket, idle_since }, sent) = (self, Instant::now());
        let (result, socket, pending_error) = {
            let mut answer = std::pin::pin!(async {
                sender.ready().await?;
                let response = sender.send_request(request).await?;
                let status = response.status();
                let body = Limited::new(response.into_body(), LARGEST_ANSWER).collect().await;
                Ok::<_, hyper::Error>(body.ok().map(|body| (status, body.to_bytes())))
            });
            tokio::select! {
                biased;
                result = &mut answer => (result, Some(socket), None),
                _ = &mut socket => {
                    let pending_error = socket.into_parts().io.inner().pending_error();
                    (answer.await, None, pending_error)
                }
            }
        };
        let cause = match result {
            Ok(Some(answer)) => {
                return Ok((answer, socket.map(|socket| Self { sender, socket, idle_since: Some(Instant::now()) })));
            }
            Ok(None) => return Err(NoAnswer::Other("an answer that was cut short, or over 64 MiB")),
            Err(cause) if cause.is_parse() => return Err(NoAnswer::Other("an answer that is not HTTP")),
            Err(cause) => cause,
        };
        let pending_error = pending_error.or_else(|| socket?.into_parts().io.inner().pending_error());
        let on_socket = pending_error.as_ref().or(cause.source().and_then(|source| source.downcast_ref()));
        // A server that reads a request and then closes sends no reset. Data for a closed socket is answered with one.
        let was_unread = |idle_since: Instant| match on_socket.map(io::Error::kind) {
            Some(ErrorKind::BrokenPipe) => true,
            // It was closed with the request waiting, or else aborted.
            Some(ErrorKind::ConnectionReset) => sent - idle_since >= SHORTEST_KEEP_ALIVE && sent.elapsed() < AT_ONCE,
            _ => cause.is_canceled() || cause.is_closed(),
        };
        Err(if idle_since.is_some_and(was_unread) {
            NoAnswer::ClosedWhileIdle
        } else {
            NoAnswer::Other("a closed connection")
        })
    }
}

//! The fake database, served over HTTP to the system under test.

use super::names::Names;
use super::outside::News;
use crate::failure::Failure;
use crate::realtime::Post;
use crate::scenario::Setup;
use crate::units::Key;
use http_body_util::Full;
use hyper::body::{Bytes, Incoming};
use hyper::header::{CACHE_CONTROL, CONTENT_TYPE};
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper::{Request, Response, StatusCode};
use hyper_util::rt::TokioIo;
use scopeguard::ScopeGuard;
use std::{cell::Cell, io, net::SocketAddr, rc::Rc, sync::Arc};
use tokio::net::{TcpListener, TcpSocket};

/// The system lowers it to its own limit.
const BACKLOG: u32 = 65_535;

pub struct Origin {
    setup: Arc<Setup>,
    names: Rc<Names>,
    post: Post<News>,
    /// Until then it answers at once, to warm the cache.
    counting: Cell<bool>,
    reached: Cell<bool>,
    queries: Cell<u64>,
}

impl Origin {
    pub fn listen(
        address: SocketAddr,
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
        let (counting, reached, queries) = Default::default();
        let origin = Rc::new(Self { setup, names, post, counting, reached, queries });
        tokio::task::spawn_local(origin.clone().accept(listener));
        Ok(origin)
    }

    pub fn start_counting(&self) {
        self.counting.set(true);
    }

    pub fn was_reached(&self) -> bool {
        self.reached.get()
    }

    async fn accept(self: Rc<Self>, listener: TcpListener) {
        loop {
            match listener.accept().await {
                Ok((stream, _)) => {
                    let origin = self.clone();
                    // A peer that hangs up drops its request, which gives up the query.
                    tokio::task::spawn_local(async move {
                        _ = http1::Builder::new()
                            .serve_connection(TokioIo::new(stream), service_fn(|request| origin.answer(request)))
                            .await;
                    });
                }
                Err(cause) if cause.kind() == io::ErrorKind::ConnectionAborted => {}
                Err(cause) => {
                    out_of_sockets(&self.post, &cause);
                    return self.post.send(Err(format!("the origin cannot accept connections: {cause}")));
                }
            }
        }
    }

    /// Whether it succeeds.
    async fn query(&self, key: Key) -> bool {
        let (number, (succeeded, result)) =
            (self.queries.replace(self.queries.get() + 1), tokio::sync::oneshot::channel());
        self.post.send(Ok(News::Queried { number, key, succeeded }));
        let hang_up = scopeguard::guard((), |()| self.post.send(Ok(News::HungUp { number })));
        let succeeded = result.await.unwrap_or(false);
        ScopeGuard::into_inner(hang_up);
        succeeded
    }

    async fn answer(&self, request: Request<Incoming>) -> hyper::http::Result<Response<Full<Bytes>>> {
        let respond = |status, caching: &str, body: String| {
            Response::builder()
                .status(status)
                .header(CACHE_CONTROL, caching)
                .header(CONTENT_TYPE, "text/plain")
                .body(body.into())
        };
        let path = request.uri().path_and_query().map_or("", |path| path.as_str());
        let Some(key) = self.names.find(path) else {
            // Health checks ask for the root.
            let status = if path == "/" { StatusCode::OK } else { StatusCode::NOT_FOUND };
            return respond(status, "no-store", "no key of this run\n".into());
        };
        self.reached.set(true);
        let (group, counting) = (&self.setup.fields.keys[key.group as usize], self.counting.get());
        if counting && !self.query(key).await {
            return respond(StatusCode::SERVICE_UNAVAILABLE, "no-store", "the query failed\n".into());
        }
        let fresh_for = if counting { group.ttl } else { group.first_expiry() };
        let caching = if group.is_cached() { format!("max-age={}", fresh_for.second()) } else { "no-store".into() };
        respond(StatusCode::OK, &caching, Names::value(&self.names.key(key)) + "\n")
    }
}

/// Stops the run if herdsim itself lacks files or ports, which would otherwise count against the target.
pub fn out_of_sockets(post: &Post<News>, cause: &io::Error) {
    // ENFILE and EMFILE, which have no `ErrorKind`.
    if matches!(cause.raw_os_error(), Some(23 | 24))
        || matches!(
            cause.kind(),
            io::ErrorKind::AddrNotAvailable | io::ErrorKind::AddrInUse | io::ErrorKind::OutOfMemory
        )
    {
        post.send(Err(format!(
            "herdsim ran out of sockets ({cause}), so the result cannot be trusted. It needs one for each open request \
             and one for each open query: raise `ulimit -Hn`, or lighten the load"
        )));
    }
}

//! Sends the clients' attempts to the system under test, over connections that are kept alive.

use super::connection::{Answer, Connection, NoAnswer};
use super::news::Fetched;
use super::sockets::{Alarm, out_of_sockets};
use super::{Body, Probe, Stage, Target};
use crate::units::{Key, Time};
use http_body_util::Full;
use hyper::header::{ACCEPT, CONTENT_TYPE, HOST, HeaderValue, USER_AGENT};
use hyper::{HeaderMap, Method, Request, StatusCode};
use std::cell::{Cell, RefCell};
use std::{io, time::Instant};

pub struct Client {
    /// One for each URL.
    pub instances: Vec<Instance>,
}

impl Client {
    pub fn new(probe: &Probe, alarm: Alarm) -> Self {
        Self { instances: probe.targets.iter().map(|target| Instance::new(target, &probe.headers, &alarm)).collect() }
    }

    /// How many requests were sent a second time.
    pub fn resent(&self) -> u64 {
        self.instances.iter().map(|instance| instance.resent.get()).sum()
    }
}

pub struct Instance {
    pub target: Target,
    headers: HeaderMap,
    idle: RefCell<Vec<Connection>>,
    resent: Cell<u64>,
    pub(super) alarm: Alarm,
}

impl Instance {
    pub fn new(target: &Target, extra: &HeaderMap, alarm: &Alarm) -> Self {
        let host = HeaderValue::from_str(&target.authority).expect("a parsed URL's host is plain ASCII");
        let agent = HeaderValue::from_static(concat!("herdsim/", env!("CARGO_PKG_VERSION")));
        let mut headers =
            HeaderMap::from_iter([(HOST, host), (USER_AGENT, agent), (ACCEPT, HeaderValue::from_static("*/*"))]);
        headers.extend(extra.clone());
        Self { target: target.clone(), headers, idle: RefCell::default(), resent: Cell::new(0), alarm: alarm.clone() }
    }

    /// Opens a connection unless one is kept already.
    pub async fn ensure_connection(&self) -> io::Result<()> {
        let is_kept = !self.idle.borrow().is_empty();
        if is_kept { Ok(()) } else { self.add_connection().await }
    }

    /// Opens a connection for later.
    pub async fn add_connection(&self) -> io::Result<()> {
        let connection = Connection::open(&self.target).await?;
        self.idle.borrow_mut().push(connection);
        Ok(())
    }

    /// The next requests then spread anew over the processes behind the URL.
    pub fn close_idle_connections(&self) {
        self.idle.take();
    }

    /// Asks for a key's value.
    pub async fn fetch(&self, stage: &Stage, key: Key, sent: Instant) -> Fetched {
        let (name, group, route) = (stage.name(key), stage.group(key), &stage.routes[key.group as usize]);
        let path = route.path.as_ref().unwrap_or(&self.target.path).with(&name);
        let answer = self.ask(&route.method, &path, route.body.as_ref().map(|body| (body, &*name))).await;
        let staleness = answer.and_then(|(status, body)| match status {
            StatusCode::NOT_FOUND if group.missing => Ok(Time::ZERO),
            _ if !status.is_success() => Err(format!("status {}", status.as_u16())),
            _ if stage.has_real_values => Ok(Time::ZERO),
            _ => match stage.expiry_in(&body, &name) {
                Some(expiry) if group.is_cached() => Ok(sent.saturating_duration_since(expiry).into()),
                Some(_) => Ok(Time::ZERO),
                None => Err(format!("status {} without their key's value", status.as_u16())),
            },
        });
        staleness.map_err(|what| format!("{what} from {}", self.target.shown(route.path.as_ref())))
    }

    /// A body comes with the id to put in it. The error says what the request got in place of an answer.
    pub async fn ask(&self, method: &Method, path: &str, body: Option<(&Body, &str)>) -> Result<Answer, String> {
        let mut kept = std::iter::from_fn(|| self.idle.borrow_mut().pop()).find_map(Connection::if_open);
        loop {
            let connection = match kept.take() {
                Some(connection) => connection,
                None => Box::pin(Connection::open(&self.target)).await.map_err(|cause| {
                    out_of_sockets(&self.alarm, &cause);
                    format!("no connection ({})", cause.kind())
                })?,
            };
            let mut request = Request::new(body.map_or(Full::default(), |(body, id)| body.with(id).into()));
            *request.method_mut() = method.clone();
            *request.uri_mut() = path.try_into().expect("the path was checked, and a key is escaped");
            *request.headers_mut() = self.headers.clone();
            request.headers_mut().extend(body.map(|(body, _)| (CONTENT_TYPE, body.content_type.clone())));
            match connection.exchange(request).await {
                Ok((answer, connection)) => {
                    self.idle.borrow_mut().extend(connection);
                    return Ok(answer);
                }
                Err(NoAnswer::ClosedWhileIdle) => self.resent.set(self.resent.get() + 1),
                Err(NoAnswer::Other(what)) => return Err(what.into()),
            }
        }
    }
}

//! What the system under test loads from: the fake database over HTTP, or its own database through a relay.

mod frames;
mod http;
mod mysql;
mod postgres;
mod sql;
mod statements;

pub use sql::normalise;

use super::Stage;
use super::news::{Clues, Ending, News};
use super::sockets::{Alarm, accept, listen, out_of_sockets};
use crate::connect::{Address, MysqlUrl, PostgresUrl};
use crate::failure::Failure;
use crate::realtime::Post;
use crate::strategy::Error;
use crate::units::Key;
use crate::units::words::{grouped, printable};
use itertools::Itertools;
use rustc_hash::FxHashMap;
use std::cell::{Cell, RefCell};
use std::{cmp::Reverse, io, net::SocketAddr, rc::Rc};
use tokio::sync::{Notify, watch};
use tokio::task::spawn_local;

const MOST_SHAPES: usize = 1_000;
const SHAPES_SHOWN: usize = 5;

/// What the origin stands for.
#[derive(Clone)]
pub enum Database {
    Http,
    Postgres(Rc<PostgresUrl>),
    Mysql(Rc<MysqlUrl>),
}

impl Database {
    pub fn is_real(&self) -> bool {
        !matches!(self, Self::Http)
    }

    /// Fails unless the real server is there.
    async fn reach(&self) -> Result<Self, Failure> {
        Ok(match self {
            Self::Http => Self::Http,
            Self::Postgres(url) => Self::Postgres(postgres::reach(url).await?.into()),
            Self::Mysql(url) => mysql::reach(url).await.map(|()| self.clone())?,
        })
    }
}

pub struct Origin {
    stage: RefCell<Rc<Stage>>,
    /// Outside a run it holds nothing up, so that the service can start and its cache can be warmed.
    run: RefCell<Option<Post<News>>>,
    alarm: Alarm,
    /// Whether an outage has closed its connections.
    is_stopped: watch::Sender<bool>,
    /// Each connection, under what a client gives to cancel its statement.
    cancels: RefCell<FxHashMap<Vec<u8>, Rc<Notify>>>,
    connections: Cell<u64>,
    queries: Cell<u64>,
    /// A client that leaves for lack of TLS may well come back without it.
    was_tls_missed: Cell<bool>,
    had_login: Cell<bool>,
    /// Until the first query: the other statements, without their constants.
    unmatched: RefCell<FxHashMap<String, u64>>,
}

/// A query that counts in the database's load until this is dropped.
struct Open {
    number: u64,
    key: Key,
    ending: Ending,
    run: Option<Post<News>>,
}

impl Open {
    fn end(mut self, ending: Ending) {
        self.ending = ending;
    }
}

impl Drop for Open {
    fn drop(&mut self) {
        if let Some(run) = &self.run {
            run.send(Ok(News::QueryOver { number: self.number, ending: self.ending }));
        }
    }
}

/// Why a query does not run.
#[derive(Clone, Copy)]
enum Refusal {
    Down,
    Full,
    Cancelled,
}

impl Refusal {
    fn text(self) -> &'static str {
        match self {
            Self::Down => "herdsim: the database is down",
            Self::Full => "herdsim: the database has no room for this query",
            Self::Cancelled => "herdsim: the query timed out, or was cancelled",
        }
    }
}

impl Origin {
    pub async fn open(
        address: SocketAddr,
        database: &Database,
        stage: Rc<Stage>,
        alarm: Alarm,
    ) -> Result<Rc<Self>, Failure> {
        let database = database.reach().await?;
        let listener =
            listen(address).map_err(|cause| Failure::Run(format!("cannot serve the origin at {address}: {cause}")))?;
        let (run, is_stopped, cancels, connections, queries, was_tls_missed, had_login, unmatched) = Default::default();
        let stage = stage.into();
        let origin = Rc::new(Self {
            stage,
            run,
            alarm,
            is_stopped,
            cancels,
            connections,
            queries,
            was_tls_missed,
            had_login,
            unmatched,
        });
        let own = origin.clone();
        spawn_local(async move {
            let serve = |stream| {
                own.connections.set(own.connections.get() + 1);
                match &database {
                    Database::Http => drop(spawn_local(http::serve(own.clone(), stream))),
                    Database::Postgres(url) => drop(spawn_local(postgres::serve(own.clone(), url.clone(), stream))),
                    Database::Mysql(url) => drop(spawn_local(mysql::serve(own.clone(), url.clone(), stream))),
                }
            };
            accept(listener, &own.alarm, serve).await
        });
        Ok(origin)
    }

    /// From now on queries are this stage's. With a `run` they are held, and told to it.
    pub fn set_stage(&self, stage: Rc<Stage>, run: Option<Post<News>>) {
        self.stage.replace(stage);
        self.run.replace(run);
    }

    pub(super) fn set_stopped(&self, is_stopped: bool) {
        if is_stopped != self.is_stopped() {
            self.is_stopped.send_replace(is_stopped);
        }
    }

    pub fn had_connection(&self) -> bool {
        self.connections.get() > 0
    }

    /// Those outside a run too.
    pub fn queries(&self) -> u64 {
        self.queries.get()
    }

    pub fn commonest_unmatched(&self) -> Vec<String> {
        let unmatched = self.unmatched.borrow();
        let commonest = unmatched.iter().k_smallest_by_key(SHAPES_SHOWN, |&(shape, count)| (Reverse(count), shape));
        commonest.map(|(shape, &count)| format!("{} × {}", grouped(count as f64), printable(shape))).collect()
    }

    /// Adds what may have kept the service from its database.
    pub fn with_hint(&self, failure: Failure) -> Failure {
        match failure {
            Failure::Run(cause) if self.was_tls_missed.get() && !self.had_login.get() => Failure::Run(format!(
                "{cause}. It seems that the service insists on TLS to the origin, which has none. Turn that off in its \
                 connection string (sslmode=disable, or ssl-mode=DISABLED), and give its own mode to herdsim's URL"
            )),
            other => other,
        }
    }

    fn stage(&self) -> Rc<Stage> {
        self.stage.borrow().clone()
    }

    fn is_stopped(&self) -> bool {
        *self.is_stopped.borrow()
    }

    async fn until_stopped(&self) {
        let _ = self.is_stopped.subscribe().wait_for(|&is_stopped| is_stopped).await;
    }

    /// In an outage a load gets no further than its login, so that counts as its query.
    async fn refuses_login(&self) -> bool {
        self.had_login.set(true);
        let is_stopped = self.is_stopped();
        if is_stopped {
            let _ = self.hold(Clues::default(), &Notify::new()).await;
        }
        is_stopped
    }

    /// A server that cannot be reached stops the run.
    async fn connect<T>(&self, address: &Address, connecting: impl Future<Output = io::Result<T>>) -> Option<T> {
        let connecting = async { connecting.await.inspect_err(|cause| out_of_sockets(&self.alarm, cause)) };
        address.reach(connecting).await.map_err(|failure| self.alarm.send(Err(failure.to_string()))).ok()
    }

    /// Until the result is dropped, [`Self::cancel`] with this secret reaches `cancel`.
    fn allow_cancel(&self, secret: &[u8], cancel: &Rc<Notify>) -> impl Drop + use<'_> {
        self.cancels.borrow_mut().insert(secret.into(), cancel.clone());
        scopeguard::guard(secret.to_vec(), |secret| drop(self.cancels.borrow_mut().remove(&secret)))
    }

    fn cancel(&self, secret: &[u8]) {
        self.cancels.borrow().get(secret).inspect(|cancel| cancel.notify_waiters());
    }

    fn note_unmatched(&self, shape: impl FnOnce() -> String) {
        if self.queries.get() == 0 {
            let (shape, mut unmatched) = (shape(), self.unmatched.borrow_mut());
            if unmatched.len() < MOST_SHAPES || unmatched.contains_key(&shape) {
                *unmatched.entry(shape).or_default() += 1;
            }
        }
    }

    /// Counts a query, and waits as long as the scenario says. Dropping it gives the query up.
    async fn hold(&self, clues: Clues, cancel: &Notify) -> Result<Open, Refusal> {
        let hottest = clues.groups.first().and_then(|&group| self.stage.borrow().keys.with_rank(group as usize, 1));
        let (number, key) = (self.queries.replace(self.queries.get() + 1), clues.named.first().copied().or(hottest));
        let mut open =
            Open { number, key: key.unwrap_or_default(), ending: Ending::Failed, run: self.run.borrow().clone() };
        let Some(run) = &open.run else { return Ok(open) };
        let (reply, result) = tokio::sync::oneshot::channel();
        run.send(Ok(News::Queried { number, clues, reply }));
        tokio::select! {
            biased;
            // Once the run is over, nothing is held.
            result = result => match result.unwrap_or(Ok(open.key)) {
                Ok(key) => {
                    open.key = key;
                    Ok(open)
                }
                Err(Error::DatabaseFull) => Err(Refusal::Full),
                Err(Error::QueryTimedOut) => Err(Refusal::Cancelled),
                Err(_) => Err(Refusal::Down),
            },
            () = cancel.notified() => {
                open.end(Ending::Cancelled);
                Err(Refusal::Cancelled)
            }
        }
    }

    /// Holds the queries of one message in turn. It gives the last, or where the one that is refused starts.
    async fn hold_each(
        &self,
        queries: Vec<statements::Query>,
        cancel: &Notify,
    ) -> Result<Option<Open>, (usize, Refusal)> {
        let mut last: Option<Open> = None;
        for statements::Query { start, clues } in queries {
            last.take().into_iter().for_each(|open| open.end(Ending::Answered));
            last = Some(self.hold(clues, cancel).await.map_err(|refusal| (start, refusal))?);
        }
        Ok(last)
    }
}

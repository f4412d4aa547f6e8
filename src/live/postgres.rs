//! PostgreSQL behind the pool. Every query runs in a read-only transaction that is rolled back.
//!
//! Nothing is kept in a session from one transaction to the next, so a pooler such as PgBouncer may stand between.

use super::News;
use crate::connect::{PATIENCE, PostgresUrl};
use crate::failure::Failure;
use crate::model::{Engine, Keyspace, Query};
use crate::realtime::Post;
use crate::scenario::Setup;
use crate::units::{Key, Time};
use futures_util::future::{join_all, join3};
use futures_util::{StreamExt, TryStreamExt, stream};
use itertools::Itertools;
use std::cell::{OnceCell, RefCell};
use std::{rc::Rc, sync::Arc, time::Duration};
use tokio::time::timeout;
use tokio_postgres::error::SqlState;
use tokio_postgres::types::{ToSql, Type};
use tokio_postgres::{Client, Error};
use tokio_postgres_rustls::MakeRustlsConnect;

const SLEEP: &str = "SELECT pg_sleep($1)";
const FREE_SLOTS: &str = "SELECT current_setting('max_connections')::int8 - current_setting('superuser_reserved_connections')::int8 \
                          - coalesce(sum(numbackends), 0)::int8 FROM pg_stat_database";
const CONNECTING_AT_ONCE: usize = 8;
/// A cancellation that overtakes its query does nothing, so it is sent again after this long.
const CANCEL_AGAIN: Duration = Duration::from_millis(250);

#[derive(Clone)]
pub struct PostgresServer {
    url: PostgresUrl,
    tls: MakeRustlsConnect,
    sql: Option<String>,
}

impl PostgresServer {
    pub fn parse(url: &str, sql: Option<String>) -> Result<Self, Failure> {
        let url = PostgresUrl::parse(url)?;
        Ok(Self { tls: MakeRustlsConnect::new(url.tls.clone()), url, sql })
    }

    pub fn has_own_query(&self) -> bool {
        self.sql.is_some()
    }

    /// It has no connections until it is opened.
    pub async fn pool(&self, setup: &Arc<Setup>, post: Post<News>) -> Result<Rc<Pool>, Failure> {
        let server = Self { url: self.url.choose_host().await?, ..self.clone() };
        let (connections, idle, parameter) = Default::default();
        let keys = Keyspace::new(&setup.fields.keys);
        Ok(Rc::new(Pool { server, connections, idle, parameter, setup: setup.clone(), keys, post }))
    }

    fn sql(&self) -> &str {
        self.sql.as_deref().unwrap_or(SLEEP)
    }

    fn bad_query(&self, cause: &Error) -> Failure {
        match self.has_own_query() && cause.as_db_error().is_some() {
            true => Failure::Input(self.url.address.complaint("--sql was refused by", cause)),
            false => Failure::Run(self.url.address.complaint("a query failed on", cause)),
        }
    }

    fn stuck(&self, limit: Duration) -> Failure {
        Failure::Run(format!(
            "the trial query got no answer from {} within {}: a table may be locked, or the query too slow",
            self.url.address.name,
            Time::from(limit)
        ))
    }
}

pub struct Pool {
    server: PostgresServer,
    connections: RefCell<Vec<Rc<Client>>>,
    idle: RefCell<Vec<usize>>,
    /// The type of the query's parameter, if it has one.
    parameter: OnceCell<Type>,
    setup: Arc<Setup>,
    keys: Keyspace,
    post: Post<News>,
}

/// The server's own `statement_timeout` is part of the system under test.
fn is_timeout(cause: &Error) -> bool {
    cause.code() == Some(&SqlState::QUERY_CANCELED)
}

impl Pool {
    /// Opens every connection, so that no query's latency includes connecting, and tries the query. One that cannot
    /// work is bad input, and better found before the run than during it.
    pub async fn open(&self) -> Result<(), Failure> {
        let wanted = self.setup.fields.database.connections.get();
        let first_process = self.add_connection().await?;
        // Through a pooler that shares its processes, a connection takes none of the server's room.
        if wanted > 1 && self.add_connection().await? != first_process {
            self.check_room(wanted).await?;
        }
        let rest = stream::iter(2..wanted).map(|_| self.add_connection()).buffer_unordered(CONNECTING_AT_ONCE);
        rest.try_collect::<Vec<_>>().await?;
        self.idle.replace((1..wanted).collect());

        timeout(PATIENCE, self.learn_parameter()).await.map_err(|_| self.server.stuck(PATIENCE))??;
        let limit = PATIENCE.max(self.setup.fields.clients.timeout.into());
        let trial = timeout(limit, self.execute(0, Key { id: 0, group: 0 }, Time::ZERO));
        match trial.await.map_err(|_| self.server.stuck(limit))? {
            Err(cause) if !is_timeout(&cause) => return Err(self.server.bad_query(&cause)),
            _ => self.idle.borrow_mut().push(0),
        }
        Ok(())
    }

    fn connection(&self, index: usize) -> Rc<Client> {
        self.connections.borrow()[index].clone()
    }

    /// Gives the number of the server's process that answered on it.
    async fn add_connection(&self) -> Result<i32, Failure> {
        let PostgresUrl { config, address, .. } = &self.server.url;
        let (client, socket) = address.reach(config.connect(self.server.tls.clone())).await?;
        tokio::spawn(socket);
        let Ok(process) = timeout(PATIENCE, client.query_typed_one("SELECT pg_backend_pid()", &[])).await else {
            return Err(Failure::Run(format!(
                "{} accepted a connection, but ran no query on it within {} s. A pooler in session mode does that when \
                 its pool is used up: {} worked, and `database.connections` is {}. Lower it with --set",
                address.name,
                PATIENCE.as_secs(),
                self.connections.borrow().len(),
                self.setup.fields.database.connections.0
            )));
        };
        let process = process.map_err(|cause| Failure::Run(address.complaint("cannot connect to", &cause)))?.get(0);
        self.connections.borrow_mut().push(client.into());
        Ok(process)
    }

    /// The last run's connections take a moment to go, so it waits a little.
    async fn check_room(&self, wanted: usize) -> Result<(), Failure> {
        let (address, client, mut room) = (&self.server.url.address, self.connection(0), 0);
        for _ in 0..20 {
            let free: i64 = address.reach(client.query_typed_one(FREE_SLOTS, &[])).await?.get(0);
            room = free + self.connections.borrow().len() as i64;
            if room >= wanted as i64 {
                return Ok(());
            }
            tokio::time::sleep(Duration::from_millis(100)).await;
        }
        let name = &address.name;
        Err(Failure::Run(format!(
            "{name} has room for {room} connections, and `database.connections` is {wanted}: lower it with --set"
        )))
    }

    async fn learn_parameter(&self) -> Result<(), Failure> {
        let client = self.connection(0);
        // In one transaction, the statement is prepared and closed on the same process of the server.
        let describe = async {
            client.batch_execute("BEGIN READ ONLY").await?;
            let parameters = client.prepare(self.server.sql()).await.map(|statement| statement.params().to_vec());
            client.batch_execute("ROLLBACK").await.and(parameters)
        };
        let parameters = describe.await.map_err(|cause| self.server.bad_query(&cause))?;
        let fits =
            |kind: &Type| [Type::INT2, Type::INT4, Type::INT8].contains(kind) || <String as ToSql>::accepts(kind);
        if self.server.has_own_query() && !(parameters.len() <= 1 && parameters.iter().all(fits)) {
            return Err(Failure::Input(
                "--sql: the only parameter is $1, the key, as an integer or as text: cast it, as in $1::bigint".into(),
            ));
        }
        if parameters == [Type::INT2] && self.setup.fields.keys.iter().any(|group| group.count.0 > i16::MAX as u64) {
            return Err(Failure::Input(
                "--sql: $1 is a smallint, too small for these keys' ranks: write $1::bigint".into(),
            ));
        }
        if let Some(kind) = parameters.into_iter().next() {
            self.parameter.get_or_init(|| kind);
        }
        Ok(())
    }

    async fn execute(&self, connection: usize, key: Key, work: Time) -> Result<(), Error> {
        let (client, rank) = (self.connection(connection), self.keys.rank(key));
        let value = |kind: &Type| -> Box<dyn ToSql + Sync> {
            match *kind {
                Type::FLOAT8 => Box::new(work.as_secs()),
                Type::INT2 => Box::new(rank as i16),
                Type::INT4 => Box::new(rank as i32),
                Type::INT8 => Box::new(i64::from(rank)),
                _ => Box::new(format!("{}:{rank}", self.setup.fields.keys[key.group as usize].name)),
            }
        };
        let parameter = self.parameter.get().map(|kind| (value(kind), kind));
        let parameters = parameter.iter().map(|(value, kind)| (&**value, Type::clone(kind))).collect_vec();
        // Polled together, the three go out in order in one round trip.
        let query = client.execute_typed(self.server.sql(), &parameters);
        let (begun, done, undone) =
            join3(client.batch_execute("BEGIN READ ONLY"), query, client.batch_execute("ROLLBACK")).await;
        begun.and(done).and(undone)
    }

    /// Closing a connection does not stop its query, so those still running at the end are cancelled.
    pub async fn cancel_running(&self) {
        // A query whose task has not run yet must be sent before it is waited for.
        tokio::task::yield_now().await;
        let (connections, idle) = (self.connections.borrow().clone(), self.idle.borrow().clone());
        let busy = connections.iter().enumerate().filter(|(index, _)| !idle.contains(index));
        let cancels = busy.map(async |(_, client)| {
            // It is answered only after all that was sent before it.
            let mut is_free = std::pin::pin!(client.batch_execute(""));
            let mut pause = Duration::from_millis(10);
            while timeout(pause, &mut is_free).await.is_err() {
                let _ = client.cancel_token().cancel_query(self.server.tls.clone()).await;
                pause = CANCEL_AGAIN;
            }
        });
        let _ = timeout(PATIENCE, join_all(cancels)).await;
    }
}

impl Engine for Rc<Pool> {
    fn start(&mut self, _: Time, query: Query, work: Time) {
        let connection =
            self.idle.borrow_mut().pop().expect("the model runs no more queries than there are connections");
        let pool = self.clone();
        tokio::task::spawn_local(async move {
            let result = pool.execute(connection, query.key, work).await;
            pool.idle.borrow_mut().push(connection);
            pool.post.send(match result {
                Err(cause) if !is_timeout(&cause) => {
                    Err(pool.server.url.address.complaint("a query failed on", &cause))
                }
                _ => Ok(News::QueryEnded(query, result.is_ok())),
            });
        });
    }

    fn next_end(&self) -> Time {
        Time::NEVER
    }

    fn take_next(&mut self, _: Time) -> Option<Query> {
        None
    }

    /// Its cores are not known.
    fn is_oversubscribed(&self) -> bool {
        false
    }

    fn slow_down(&mut self, _: Time, _: f64) {
        unreachable!("live refuses to slow a real database");
    }

    fn stop_all(&mut self) -> Vec<Query> {
        unreachable!("live refuses to stop a real database");
    }
}

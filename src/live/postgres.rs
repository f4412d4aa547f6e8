//! PostgreSQL behind the pool. Every query runs in a read-only transaction that is rolled back.

use super::News;
use super::address::{Address, PATIENCE};
use super::postgres_url;
use crate::failure::Failure;
use crate::model::{Engine, Keyspace, Query};
use crate::realtime::Post;
use crate::scenario::Setup;
use crate::units::{Key, Time};
use futures_util::future::{join_all, join3};
use futures_util::{StreamExt, TryStreamExt, stream};
use itertools::Itertools;
use std::{cell::RefCell, rc::Rc, sync::Arc, time::Duration};
use tokio_postgres::config::Host;
use tokio_postgres::error::SqlState;
use tokio_postgres::types::{ToSql, Type};
use tokio_postgres::{Client, Config, Error, Statement};
use tokio_postgres_rustls::MakeRustlsConnect;

const SLEEP: &str = "SELECT pg_sleep($1)";
const FREE_SLOTS: &str = "SELECT current_setting('max_connections')::int8 - current_setting('superuser_reserved_connections')::int8 \
                          - coalesce(sum(numbackends), 0)::int8 + 1 FROM pg_stat_database";
const CONNECTING_AT_ONCE: usize = 8;

#[derive(Clone)]
pub struct PostgresServer {
    config: Config,
    tls: MakeRustlsConnect,
    address: Address,
    sql: Option<String>,
}

impl PostgresServer {
    pub fn parse(url: &str, sql: Option<String>) -> Result<Self, Failure> {
        let (config, tls) = postgres_url::read(url)?;
        let host = match &config.get_hosts()[0] {
            Host::Tcp(name) => name.clone(),
            #[cfg(unix)]
            Host::Unix(folder) => folder.display().to_string(),
        };
        let name = format!("PostgreSQL at {host}:{}", config.get_ports().first().unwrap_or(&5432));
        let password = config.get_password().map(|password| String::from_utf8_lossy(password).into());
        Ok(Self { config, tls: MakeRustlsConnect::new(tls), address: Address { name, password }, sql })
    }

    pub fn has_own_query(&self) -> bool {
        self.sql.is_some()
    }

    async fn open(&self) -> Result<Connection, Failure> {
        let (client, socket) = self.address.reach(self.config.connect(self.tls.clone())).await?;
        tokio::spawn(socket);
        let statement =
            client.prepare(self.sql.as_deref().unwrap_or(SLEEP)).await.map_err(|cause| self.bad_query(&cause))?;
        Ok(Connection { client, statement })
    }

    fn bad_query(&self, cause: &Error) -> Failure {
        match self.has_own_query() && cause.as_db_error().is_some() {
            true => Failure::Input(self.address.complaint("--sql was refused by", cause)),
            false => Failure::Run(self.address.complaint("a query failed on", cause)),
        }
    }

    /// The last run's connections take a moment to go, so it waits a little for `wanted`.
    async fn free_slots(&self, client: &Client, wanted: i64) -> Result<i64, Failure> {
        let mut free = 0;
        for _ in 0..20 {
            free = self.address.reach(client.query_one(FREE_SLOTS, &[])).await?.get(0);
            if free >= wanted {
                break;
            }
            tokio::time::sleep(Duration::from_millis(100)).await;
        }
        Ok(free)
    }

    /// Opens the whole pool first, so that no query's latency includes connecting.
    pub async fn connect(&self, setup: &Arc<Setup>, post: Post<News>) -> Result<Rc<Pool>, Failure> {
        let (first, wanted) = (self.open().await?, setup.fields.database.connections.get());
        let free = self.free_slots(&first.client, wanted as i64).await?;
        if wanted as i64 > free {
            let name = &self.address.name;
            return Err(Failure::Run(format!(
                "{name} has room for {free} connections, and `database.connections` is {wanted}: lower it with --set"
            )));
        }
        let fits =
            |kind: &Type| [Type::INT2, Type::INT4, Type::INT8].contains(kind) || <String as ToSql>::accepts(kind);
        if self.has_own_query() && !(first.statement.params().len() <= 1 && first.statement.params().iter().all(fits)) {
            return Err(Failure::Input(
                "--sql: the only parameter is $1, the key, as an integer or as text: cast it, as in $1::bigint".into(),
            ));
        }
        let has_large_group = setup.fields.keys.iter().any(|group| group.count.0 > i16::MAX as u64);
        if first.statement.params() == [Type::INT2] && has_large_group {
            return Err(Failure::Input(
                "--sql: $1 is a smallint, too small for these keys' ranks: write $1::bigint".into(),
            ));
        }
        let mut connections: Vec<_> =
            stream::iter(1..wanted).map(|_| self.open()).buffer_unordered(CONNECTING_AT_ONCE).try_collect().await?;
        connections.push(first);
        let pool = Pool {
            server: self.clone(),
            idle: (0..wanted).collect_vec().into(),
            connections,
            keys: Keyspace::new(&setup.fields.keys),
            setup: setup.clone(),
            post,
        };
        // A query that cannot work is bad input, and better found before the run than during it.
        pool.execute(0, Key { id: 0, group: 0 }, Time::ZERO)
            .await
            .or_else(|cause| if is_timeout(&cause) { Ok(()) } else { Err(self.bad_query(&cause)) })?;
        Ok(Rc::new(pool))
    }
}

struct Connection {
    client: Client,
    statement: Statement,
}

pub struct Pool {
    server: PostgresServer,
    connections: Vec<Connection>,
    idle: RefCell<Vec<usize>>,
    setup: Arc<Setup>,
    keys: Keyspace,
    post: Post<News>,
}

/// The server's own `statement_timeout` is part of the system under test.
fn is_timeout(cause: &Error) -> bool {
    cause.code() == Some(&SqlState::QUERY_CANCELED)
}

impl Pool {
    async fn execute(&self, connection: usize, key: Key, work: Time) -> Result<(), Error> {
        let Connection { client, statement } = &self.connections[connection];
        let rank = self.keys.rank(key);
        let parameter = |kind: &Type| -> Box<dyn ToSql + Sync> {
            match *kind {
                Type::FLOAT8 => Box::new(work.as_secs()),
                Type::INT2 => Box::new(rank as i16),
                Type::INT4 => Box::new(rank as i32),
                Type::INT8 => Box::new(i64::from(rank)),
                _ => Box::new(format!("{}:{rank}", self.setup.fields.keys[key.group as usize].name)),
            }
        };
        // Polled together, the three go out in order in one round trip.
        let query = client.execute_raw(statement, statement.params().iter().map(parameter));
        let (begun, done, undone) =
            join3(client.batch_execute("BEGIN READ ONLY"), query, client.batch_execute("ROLLBACK")).await;
        begun.and(done).and(undone)
    }

    /// Closing a connection does not stop its query, so those still running at the end are cancelled.
    pub async fn cancel_running(&self) {
        // A query whose task has not run yet must reach the server before its cancellation does.
        tokio::task::yield_now().await;
        let idle = self.idle.take();
        let busy = self.connections.iter().enumerate().filter(|(index, _)| !idle.contains(index));
        let cancels = busy
            .map(async |(_, connection)| connection.client.cancel_token().cancel_query(self.server.tls.clone()).await);
        let _ = tokio::time::timeout(PATIENCE, join_all(cancels)).await;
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
                Err(cause) if !is_timeout(&cause) => Err(pool.server.address.complaint("a query failed on", &cause)),
                _ => Ok(News::QueryEnded(query, result.is_ok())),
            });
        });
    }
}

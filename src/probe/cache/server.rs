//! The real cache, and herdsim's own connection to it, which deletes only what came through the relay.

use super::memcached::Memcached;
use super::usage::{MOST_CHECK_BYTES, Scanner, Usage};
use crate::connect::{Address, RedisServer, Stream, tcp};
use crate::failure::Failure;
use redis::aio::MultiplexedConnection;
use redis::{Cmd, cmd};
use std::{cell::Cell, io, net::SocketAddr, rc::Rc};

#[derive(Clone)]
pub enum CacheServer {
    Redis(Box<RedisServer>),
    Memcached(SocketAddr),
}

impl CacheServer {
    pub(super) fn address(&self) -> Address {
        match self {
            Self::Redis(server) => server.address.clone(),
            Self::Memcached(address) => Address { name: format!("memcached at {address}") },
        }
    }

    pub(super) async fn stream(&self) -> io::Result<Box<dyn Stream>> {
        match self {
            Self::Redis(server) => server.stream().await,
            Self::Memcached(address) => Ok(Box::new(tcp(address).await?)),
        }
    }

    pub(super) fn scanner(&self) -> Scanner {
        Scanner::new(matches!(self, Self::Memcached(_)))
    }
}

enum Connection {
    /// With all that has been sent to the server, to which its own commands belong.
    Redis(MultiplexedConnection, Rc<Cell<Usage>>),
    Memcached(Memcached),
}

pub struct Keeper {
    connection: Connection,
    address: Address,
    sent: Rc<Cell<Usage>>,
    /// The server's counters when it was found empty.
    at_start: Usage,
    /// A health check is taken to log in as herdsim does.
    login_bytes: u64,
    is_shared: bool,
}

impl Keeper {
    /// Refuses a cache that holds any key, and one that it may not empty.
    pub async fn open(server: &CacheServer, sent: Rc<Cell<Usage>>) -> Result<Self, Failure> {
        let address = server.address();
        let mut connection = match server {
            CacheServer::Redis(server) => Connection::Redis(server.connect().await?, sent.clone()),
            CacheServer::Memcached(_) => Connection::Memcached(Memcached::new(address.reach(server.stream()).await?)),
        };
        let unknown = |cause| Failure::Run(address.complaint("cannot tell what is in", &cause));
        let at_start = connection.usage().await.map_err(unknown)?;
        sent.take();
        if connection.has_keys().await.map_err(unknown)? {
            return Err(Failure::Run(format!(
                "{} is not empty. herdsim empties the cache that it relays, so it takes only one with no key at all, and \
                 has touched nothing. Start one for the test alone",
                address.name
            )));
        }
        let login_bytes = if let CacheServer::Redis(server) = server { server.login_bytes() } else { 0 };
        let mut keeper = Self { connection, address, sent, at_start, login_bytes, is_shared: false };
        keeper.empty().await.map(|()| keeper)
    }

    pub async fn unless_shared(&mut self) -> Result<(), Failure> {
        let usage = self.connection.usage().await;
        let usage = usage.map_err(|cause| Failure::Run(self.address.complaint("cannot tell who uses", &cause)))?;
        // Counters that fall have been reset by someone.
        self.is_shared |= usage.bytes < self.at_start.bytes
            || usage.beyond(self.at_start).shows_other_users(self.sent.get(), self.login_bytes);
        if !self.is_shared {
            return Ok(());
        }
        Err(Failure::Run(format!(
            "another client has begun to use {}, so herdsim stopped, and deletes nothing more from it. If that is the \
             service, give it the --cache-origin address in place of the cache's own",
            self.address.name
        )))
    }

    pub async fn empty(&mut self) -> Result<(), Failure> {
        self.unless_shared().await?;
        self.connection.flush().await.map_err(|cause| Failure::Run(self.address.complaint("cannot empty", &cause)))
    }
}

impl Connection {
    async fn has_keys(&mut self) -> io::Result<bool> {
        match self {
            Self::Redis(connection, sent) => {
                Ok(ask(connection, sent, cmd("INFO").arg("keyspace")).await?.contains("keys="))
            }
            Self::Memcached(memcached) => memcached.has_keys().await,
        }
    }

    async fn flush(&mut self) -> io::Result<()> {
        match self {
            Self::Redis(connection, sent) => ask(connection, sent, &cmd("FLUSHALL")).await.map(drop),
            Self::Memcached(memcached) => memcached.flush().await,
        }
    }

    async fn usage(&mut self) -> io::Result<Usage> {
        match self {
            Self::Redis(connection, sent) => usage_in(&ask(connection, sent, cmd("INFO").arg("all")).await?)
                .ok_or(io::Error::other("INFO does not count its commands")),
            Self::Memcached(memcached) => memcached.usage().await,
        }
    }
}

async fn ask(connection: &mut MultiplexedConnection, sent: &Cell<Usage>, command: &Cmd) -> io::Result<String> {
    Scanner::new(false).scan(&command.get_packed_command(), sent);
    command.query_async(connection).await.map_err(io::Error::other)
}

/// From lines such as `cmdstat_client|list:calls=1,usec=17,rejected_calls=0`.
fn usage_in(info: &str) -> Option<Usage> {
    let mut usage = Usage::default();
    for (name, value) in info.lines().filter_map(|line| line.split_once(':')) {
        let count = |field| value.split(',').find_map(|pair| pair.strip_prefix(field)?.parse::<u64>().ok());
        match name.strip_prefix("cmdstat_").and_then(|command| command.split('|').next()) {
            Some(command) => {
                usage.add_redis_calls(command.as_bytes(), count("calls=")? + count("rejected_calls=").unwrap_or(0))
            }
            None if name == "total_net_input_bytes" => usage.bytes = value.parse().ok()?,
            // A command that it does not know, such as a newer client's greeting, is counted only here.
            None if name == "errorstat_ERR" => usage.check_bytes += count("count=")? * MOST_CHECK_BYTES,
            None => {}
        }
    }
    info.contains("# Commandstats").then_some(usage)
}

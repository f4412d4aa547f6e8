//! Redis or Valkey as the cache. Every key is under a prefix of the run's own, and has an expiry.

use super::address::{Address, PATIENCE, refuse_unescaped};
use super::redis_room::Room;
use crate::failure::Failure;
use crate::model::{FakeCache, Stage, Store};
use crate::realtime::unique_name;
use crate::strategy::{Entry, Lock, Token};
use crate::units::{Key, Time};
use itertools::Itertools;
use redis::aio::MultiplexedConnection;
use redis::io::tcp::TcpSettings;
use redis::{AsyncConnectionConfig, Client, Cmd, FromRedisValue, IntoConnectionInfo, Pipeline, cmd};
use rustc_hash::FxHashSet;
use std::{cell::RefCell, rc::Rc};

const RELEASE_IF_OWNER: &str =
    "if redis.call('get', KEYS[1]) == ARGV[1] then return redis.call('del', KEYS[1]) end return 0";
/// Keys in one command or pipeline, so that other users of the server are never held up for long.
const BATCH: usize = 1_000;
/// Starting entries are written before time 0, so Redis must keep them this much longer.
const TIME_TO_START: Time = Time::secs(300);

pub struct RedisServer {
    client: Client,
    address: Address,
}

impl RedisServer {
    pub fn parse(url: &str) -> Result<Self, Failure> {
        refuse_unescaped("--redis", url)?;
        let refusal = |_| {
            Failure::Input(
                "--redis: write the URL as redis://[USER:PASSWORD@]HOST[:PORT][/DB], or rediss:// for TLS".into(),
            )
        };
        let info =
            url.into_connection_info().map_err(refusal)?.set_tcp_settings(TcpSettings::default().set_nodelay(true));
        let address = Address {
            name: format!("Redis at {}", info.addr()),
            password: info.redis_settings().password().map(Into::into),
        };
        Ok(Self { client: Client::open(info).map_err(refusal)?, address })
    }

    pub async fn connect(&self, stage: Rc<Stage>) -> Result<RedisCache, Failure> {
        let config = AsyncConnectionConfig::new().set_connection_timeout(None).set_response_timeout(Some(PATIENCE));
        let connection = self.address.reach(async {
            let mut connection = self.client.get_multiplexed_async_connection_with_config(&config).await?;
            cmd("PING").exec_async(&mut connection).await.map(|()| connection)
        });
        let connection = connection.await?;
        let room = Room::reserve(connection.clone(), self.address.clone(), stage.scenario.key_count()).await?;
        let link = Link { connection, address: self.address.clone(), stage };
        Ok(RedisCache {
            link: Rc::new(link),
            room,
            prefix: format!("herdsim:{}", unique_name()),
            written: RefCell::default(),
            starting: RefCell::default(),
        })
    }
}

/// One connection serves all the servers, so commands take effect in the order in which they are sent.
struct Link {
    connection: MultiplexedConnection,
    address: Address,
    stage: Rc<Stage>,
}

impl Link {
    /// An error stops the run: what it would measure from then on is not the scenario.
    async fn send<T: FromRedisValue>(&self, command: &Cmd) -> Option<T> {
        let reply = command.query_async(&mut self.connection.clone()).await;
        reply.map_err(|cause| self.stage.fail(self.address.complaint("a command failed on", &cause))).ok()
    }

    async fn send_all(&self, doing: &str, commands: &Pipeline) -> Result<(), Failure> {
        commands
            .exec_async(&mut self.connection.clone())
            .await
            .map_err(|cause| Failure::Run(self.address.complaint(doing, &cause)))
    }
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Name {
    Entry(u32),
    Lock(u32),
}

pub struct RedisCache {
    link: Rc<Link>,
    pub room: Room,
    prefix: String,
    /// So that they can be removed without searching the server.
    written: RefCell<FxHashSet<Name>>,
    starting: RefCell<Vec<(Key, Entry, Time)>>,
}

impl RedisCache {
    fn spell(&self, name: Name) -> String {
        match name {
            Name::Entry(id) => format!("{}:entry:{id}", self.prefix),
            Name::Lock(id) => format!("{}:lock:{id}", self.prefix),
        }
    }

    fn set(&self, name: Name, value: String, ttl: Time) -> Cmd {
        self.written.borrow_mut().insert(name);
        let mut set = cmd("SET");
        set.arg(self.spell(name)).arg(value).arg("PX").arg(ttl.as_millis().ceil().max(1.0) as u64);
        set
    }

    fn set_entry(&self, key: Key, Entry { expires, query_took, query_sent }: Entry, ttl: Time) -> Cmd {
        self.set(Name::Entry(key.id), format!("{} {} {}", expires.0, query_took.0, query_sent.0), ttl)
    }

    fn unlink(&self, names: &[Name]) -> Cmd {
        let mut unlink = cmd("UNLINK");
        unlink.arg(names.iter().map(|&name| self.spell(name)).collect_vec());
        unlink
    }

    pub async fn write_starting_entries(&self) -> Result<(), Failure> {
        for batch in self.starting.take().chunks(BATCH) {
            let mut commands = redis::pipe();
            for &(key, entry, keep_until) in batch {
                commands.add_command(self.set_entry(key, entry, keep_until + TIME_TO_START));
            }
            self.link.send_all("cannot write to", &commands).await?;
            self.room.unless_evicted().await?;
        }
        Ok(())
    }

    pub async fn remove_all(&self) -> Result<(), Failure> {
        let doing = format!("cannot remove the keys under {}, which will expire by themselves, from", self.prefix);
        for batch in self.written.take().into_iter().collect_vec().chunks(BATCH) {
            self.link.send_all(&doing, redis::pipe().add_command(self.unlink(batch))).await?;
        }
        Ok(())
    }
}

impl Store for RedisCache {
    fn fake(&self) -> Option<&FakeCache> {
        None
    }

    async fn read<T: Copy>(&self, copy: usize, key: Key, look: impl FnOnce(Option<Entry>) -> T) -> T {
        look(self.peek(copy, key).await)
    }

    async fn write(&self, _: usize, key: Key, entry: Entry, keep_until: Time) {
        self.link.send::<()>(&self.set_entry(key, entry, keep_until - self.link.stage.now())).await;
    }

    async fn try_lock(&self, key: Key, token: Token, ttl: Time, watch: impl FnOnce(Lock)) -> Lock {
        let reply: Option<Option<String>> =
            self.link.send(self.set(Name::Lock(key.id), token.0.to_string(), ttl).arg("NX")).await;
        let lock = reply.map_or(Lock::Unavailable, |ok| ok.map_or(Lock::Taken, |_| Lock::Won(token)));
        watch(lock);
        lock
    }

    async fn release(&self, key: Key, owner: Option<Token>) {
        let name = self.spell(Name::Lock(key.id));
        match owner {
            Some(Token(owner)) => {
                self.link.send::<()>(cmd("EVAL").arg(RELEASE_IF_OWNER).arg(1).arg(name).arg(owner)).await
            }
            None => self.link.send(cmd("DEL").arg(name)).await,
        };
    }

    async fn peek(&self, _: usize, key: Key) -> Option<Entry> {
        let value: String = self.link.send::<Option<String>>(cmd("GET").arg(self.spell(Name::Entry(key.id)))).await??;
        let (expires, query_took, query_sent) =
            value.split(' ').filter_map(|nanos| nanos.parse().ok()).map(Time).collect_tuple()?;
        Some(Entry { expires, query_took, query_sent })
    }

    fn put(&self, _: usize, key: Key, entry: Entry, keep_until: Time) {
        if keep_until > Time::ZERO {
            self.starting.borrow_mut().push((key, entry, keep_until));
        }
    }

    fn remove(&self, entries: impl Iterator<Item = (usize, Key)>) {
        for batch in entries.map(|(_, key)| Name::Entry(key.id)).collect_vec().chunks(BATCH) {
            let (link, unlink) = (self.link.clone(), self.unlink(batch));
            self.link.stage.executor.spawn(async move { _ = link.send::<()>(&unlink).await });
        }
    }
}

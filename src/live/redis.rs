//! Redis or Valkey as the cache. Every key is under a prefix of the run's own, and has an expiry.

use super::News;
use super::redis_room::Room;
use crate::connect::{Address, RedisServer};
use crate::failure::Failure;
use crate::model::{Change, Command, Outage, Reply, Store, Ticket};
use crate::realtime::{Post, unique_name};
use crate::scenario::Setup;
use crate::strategy::{Entry, Token, Value};
use crate::units::{Key, Time};
use itertools::Itertools;
use redis::aio::MultiplexedConnection;
use redis::{Cmd, Pipeline, cmd};
use rustc_hash::FxHashSet;
use std::{
    cell::{Cell, RefCell},
    rc::Rc,
};

const RELEASE_IF_OWNER: &str =
    "if redis.call('get', KEYS[1]) == ARGV[1] then return redis.call('del', KEYS[1]) end return 0";
const RENEW_IF_OWNER: &str =
    "if redis.call('get', KEYS[1]) == ARGV[1] then return redis.call('pexpire', KEYS[1], ARGV[2]) end return 0";
/// The second key holds the row's version, once the row has changed.
const SET_IF_VERSION: &str = "if (redis.call('get', KEYS[2]) or ARGV[3]) == ARGV[3] then \
    return redis.call('set', KEYS[1], ARGV[1], 'PX', ARGV[2]) end";
/// An entry ends with its claim, which this replaces if the entry starts with the given expiry.
const CLAIM: &str = "local expires, rest = string.match(redis.call('get', KEYS[1]) or '', '^(%S+)(.*) %S+$') \
    if expires == ARGV[1] then redis.call('set', KEYS[1], expires .. rest .. ' ' .. ARGV[2], 'PX', ARGV[3]) end";
/// An entry starts with its expiry, which this lowers to the argument.
const EXPIRE: &str = "local expires, rest = string.match(redis.call('get', KEYS[1]) or '', '^(%S+)(.*)$') \
    if expires and tonumber(expires) > tonumber(ARGV[1]) then redis.call('set', KEYS[1], ARGV[1] .. rest, 'KEEPTTL') end";
/// Keys in one command or pipeline, so that other users of the server are never held up for long.
const BATCH: usize = 1_000;
/// Starting entries are written before time 0, so Redis must keep them this much longer.
const TIME_TO_START: Time = Time::secs(300);
/// What has no limit in the scenario expires this long after a run's `duration`, in case it is never removed.
const TIME_TO_END: Time = Time::secs(3_600);

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Name {
    Entry(u32),
    /// With its copy.
    Lock(u32, usize),
    Version(u32),
}

pub struct RedisCache {
    /// One connection serves all the servers, so commands take effect in the order in which they are sent.
    connection: MultiplexedConnection,
    address: Address,
    pub room: Room,
    post: Post<News>,
    prefix: String,
    longest: Time,
    /// So that they can be removed without searching the server.
    written: RefCell<FxHashSet<Name>>,
    unanswered: Cell<usize>,
}

impl RedisCache {
    /// Refuses unless there is ample room for the run's keys.
    pub async fn open(server: &RedisServer, setup: &Setup, post: Post<News>) -> Result<Rc<Self>, Failure> {
        let connection = server.connect().await?;
        let has_versions = setup.strategy.techniques.versioned.is_some() && setup.has_invalidations();
        let keys = setup.key_count() * if has_versions { 2 } else { 1 };
        Ok(Rc::new(Self {
            room: Room::reserve(connection.clone(), server.address.clone(), keys).await?,
            longest: setup.fields.duration + TIME_TO_START + TIME_TO_END,
            connection,
            address: server.address.clone(),
            post,
            prefix: format!("herdsim:{}", unique_name()),
            written: RefCell::default(),
            unanswered: Cell::new(0),
        }))
    }

    fn spell(&self, name: Name) -> String {
        match name {
            Name::Entry(id) => format!("{}:entry:{id}", self.prefix),
            Name::Lock(id, copy) => format!("{}:lock:{id}:{copy}", self.prefix),
            Name::Version(id) => format!("{}:version:{id}", self.prefix),
        }
    }

    fn millis(&self, ttl: Time) -> u64 {
        ttl.min(self.longest).as_millis().ceil().max(1.0) as u64
    }

    fn set(&self, name: Name, value: String, ttl: Time) -> Cmd {
        self.written.borrow_mut().insert(name);
        cmd("SET").arg(self.spell(name)).arg(value).arg("PX").arg(self.millis(ttl)).take()
    }

    fn set_entry(&self, key: Key, entry: Entry, ttl: Time) -> Cmd {
        self.set(Name::Entry(key.id), write_entry(entry), ttl)
    }

    /// The script's arguments come next.
    fn script(&self, script: &str, names: &[Name]) -> Cmd {
        cmd("EVAL").arg(script).arg(names.len()).arg(names.iter().map(|&name| self.spell(name)).collect_vec()).take()
    }

    fn unlink(&self, names: &[Name]) -> Cmd {
        let mut unlink = cmd("UNLINK");
        unlink.arg(names.iter().map(|&name| self.spell(name)).collect_vec());
        unlink
    }

    async fn send_all(&self, doing: &str, commands: &Pipeline) -> Result<(), Failure> {
        let Err(cause) = commands.exec_async(&mut self.connection.clone()).await else { return Ok(()) };
        // A pipeline has an error for each command, and the first says it all.
        let first = cause.clone().into_server_errors().and_then(|all| Some(all.first()?.1.clone().into()));
        Err(Failure::Run(self.address.complaint(doing, &first.unwrap_or(cause))))
    }

    /// Sends a command from a task of its own. An error stops the run: what it would measure is not the scenario.
    fn spawn(self: &Rc<Self>, command: Cmd, news: impl FnOnce(redis::Value) -> Option<News> + 'static) {
        let redis = self.clone();
        self.unanswered.set(self.unanswered.get() + 1);
        tokio::task::spawn_local(async move {
            let reply = command.query_async(&mut redis.connection.clone()).await;
            redis.unanswered.set(redis.unanswered.get() - 1);
            let news = reply.map(news).map_err(|cause| redis.address.complaint("a command failed on", &cause));
            if let Some(news) = news.transpose() {
                redis.post.send(news);
            }
        });
    }

    /// Each comes with the time until which it is of use.
    pub async fn write_starting_entries(&self, entries: Vec<(Key, Entry, Time)>) -> Result<(), Failure> {
        for batch in entries.chunks(BATCH) {
            let mut commands = redis::pipe();
            for &(key, entry, keep_until) in batch {
                commands.add_command(self.set_entry(key, entry, keep_until + TIME_TO_START));
            }
            self.send_all("cannot write to", &commands).await?;
            self.room.unless_evicted().await?;
        }
        Ok(())
    }

    pub async fn remove_all(&self) -> Result<(), Failure> {
        // A write that is still on its way would come after the removal. Each ends by its timeout at the latest.
        while self.unanswered.get() > 0 {
            tokio::time::sleep(std::time::Duration::from_millis(1)).await;
        }
        let doing = format!("cannot remove the keys under {}, which will expire by themselves, from", self.prefix);
        for batch in self.written.take().into_iter().collect_vec().chunks(BATCH) {
            self.send_all(&doing, redis::pipe().add_command(self.unlink(batch))).await?;
        }
        Ok(())
    }
}

fn write_entry(Entry { expires, query_took, value, claimed_until }: Entry) -> String {
    format!("{} {} {} {}", expires.0, query_took.0, value.0, claimed_until.0)
}

fn read_entry(bytes: &[u8]) -> Option<Entry> {
    let (expires, query_took, value, claimed_until) = str::from_utf8(bytes).ok()?.split(' ').collect_tuple()?;
    Some(Entry {
        expires: Time(expires.parse().ok()?),
        query_took: Time(query_took.parse().ok()?),
        value: Value(value.parse().ok()?),
        claimed_until: Time(claimed_until.parse().ok()?),
    })
}

impl Store for Rc<RedisCache> {
    fn send(&mut self, now: Time, key: Key, command: Command, ticket: Ticket) -> Option<(Reply, Time)> {
        let (name, lock) = (Name::Entry(key.id), |copy| Name::Lock(key.id, copy));
        let is_read = matches!(command, Command::Read { .. } | Command::Peek { .. });
        let command = match command {
            Command::Read { .. } | Command::Peek { .. } => cmd("GET").arg(self.spell(name)).take(),
            Command::Write { entry, keep_until, version: None, .. } => self.set_entry(key, entry, keep_until - now),
            Command::Write { entry, keep_until, version: Some(Value(version)), .. } => {
                self.written.borrow_mut().insert(name);
                let arguments = (write_entry(entry), self.millis(keep_until - now), version);
                self.script(SET_IF_VERSION, &[name, Name::Version(key.id)]).arg(arguments).take()
            }
            Command::Claim { expires, until, keep_until, .. } => {
                self.script(CLAIM, &[name]).arg((expires.0, until.0, self.millis(keep_until - now))).take()
            }
            Command::Delete { .. } => self.unlink(&[name]),
            Command::TryLock { copy, token, ttl } => self.set(lock(copy), token.0.to_string(), ttl).arg("NX").take(),
            Command::Renew { copy, owner, ttl } => {
                self.script(RENEW_IF_OWNER, &[lock(copy)]).arg((owner.0, self.millis(ttl))).take()
            }
            Command::Release { copy, owner: Some(Token(owner)) } => {
                self.script(RELEASE_IF_OWNER, &[lock(copy)]).arg(owner).take()
            }
            Command::Release { copy, owner: None } => self.unlink(&[lock(copy)]),
        };
        self.spawn(command, move |value| {
            let reply = match value {
                redis::Value::Nil if is_read => Reply::Miss,
                redis::Value::Nil => Reply::Refused,
                redis::Value::BulkString(bytes) => read_entry(&bytes).map_or(Reply::Miss, Reply::Found),
                _ => Reply::Done,
            };
            Some(News::Replied(ticket, reply))
        });
        None
    }

    fn change(&mut self, now: Time, key: Key, _: usize, change: Change) {
        let command = match change {
            Change::Expire => self.script(EXPIRE, &[Name::Entry(key.id)]).arg(now.0).take(),
            Change::Deploy => self.unlink(&[Name::Entry(key.id)]),
            Change::Version(Value(version)) => self.set(Name::Version(key.id), version.to_string(), Time::NEVER),
            Change::Update { entry, keep_until } => self.set_entry(key, entry, keep_until - now),
        };
        self.spawn(command, |_| None);
    }

    fn remove(&mut self, entries: &mut dyn Iterator<Item = (Key, usize)>) {
        for batch in entries.map(|(key, _)| Name::Entry(key.id)).collect_vec().chunks(BATCH) {
            self.spawn(self.unlink(batch), |_| None);
        }
    }

    fn has_fresh(&self, _: Time, _: Key, _: usize) -> bool {
        false
    }

    /// An eviction ends the run: see [`Room`].
    fn evictions(&self) -> u64 {
        0
    }

    fn set_outage(&mut self, _: usize, _: Option<Outage>) {
        unreachable!("live refuses to take a real Redis down");
    }
}

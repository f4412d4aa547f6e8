//! The model in real time, with a real Redis and a real PostgreSQL in place of the fakes where they are given.

mod postgres;
mod redis;
mod redis_room;

pub use postgres::PostgresServer;

use crate::connect::RedisServer;
use crate::failure::Failure;
use crate::metrics::{Metric, Mode, Outcome};
use crate::model::{Cores, Engine, FakeCache, Layers, Query, Reply, Servers, Service, Store, Ticket, World};
use crate::realtime::{Inbox, Post, WallClock, block_on, drive, interruptible, post, trusted};
use crate::scenario::{CacheFault, DatabaseFault, Effect, Scenario, Scope, Setup};
use crate::strategy::Error;
use crate::units::words::grouped;
use redis::RedisCache;
use std::{cell::RefCell, sync::Arc};

/// What a real server has answered.
pub enum News {
    Replied(Ticket, Reply),
    /// With whether it succeeded.
    QueryEnded(Query, bool),
}

/// So that a slip in a scenario cannot fill a shared server.
const MOST_REDIS_KEYS: usize = 1_000_000;

pub struct Live {
    pub redis: Option<RedisServer>,
    pub postgres: Option<PostgresServer>,
}

impl Live {
    /// Refuses what cannot be done to the real servers, and lists what they replace.
    pub fn mode(&self, scenario: &Scenario) -> Result<Mode, Failure> {
        for setup in &scenario.setups {
            if let Some((path, cause)) = self.obstacle(setup) {
                return Err(scenario.refuse(setup, &path, cause).into());
            }
        }
        let mut mode = Mode { name: Some("live"), ..Mode::default() };
        mode.replaced.extend(self.redis.as_ref().map(|_| "cache.latency"));
        if let Some(postgres) = &self.postgres {
            mode.replaced.push("database.cores");
            mode.replaced.extend(postgres.has_own_query().then_some("keys.query"));
            // Whether more ran than there are cores is known only if the scenario says that there are enough.
            let counts_cores = scenario.setups.iter().any(|setup| setup.fields.database.cores.0.is_some());
            mode.unmeasured.extend(counts_cores.then_some(Metric::DbSaturated));
        }
        Ok(mode)
    }

    /// The field that the real servers cannot follow, and why.
    fn obstacle(&self, setup: &Setup) -> Option<(String, String)> {
        if setup.replay().is_some() {
            return Some(("clients.log".into(), "live cannot replay a log: use `run`, or give a `rate`".into()));
        }
        for (index, event) in setup.events.iter().enumerate() {
            let real_server = match event.effect {
                // A query that hangs is held before it is sent.
                Effect::Traffic(_)
                | Effect::HangUp(_)
                | Effect::Servers(_)
                | Effect::Database(DatabaseFault::Hang { .. })
                | Effect::Cache(CacheFault::Flush { .. }) => None,
                Effect::Cache(CacheFault::Outage { .. }) => self.redis.as_ref().map(|_| ("Redis", "--redis")),
                Effect::Database(DatabaseFault::Slowdown { .. } | DatabaseFault::Outage { .. }) => {
                    self.postgres.as_ref().map(|_| ("PostgreSQL", "--postgres"))
                }
            };
            if let Some((server, flag)) = real_server {
                let kind = event.kind;
                let cause =
                    format!("live cannot apply a {kind} to a real {server}: remove the event, or leave out {flag}");
                return Some((format!("events.{index}.kind"), cause));
            }
        }
        self.redis.as_ref()?;
        if setup.fields.cache.scope == Scope::PerServer {
            return Some((
                "cache.scope".into(),
                "Redis is one shared cache: use \"shared\", or leave out --redis".into(),
            ));
        }
        let cache = &setup.fields.cache;
        let limits = [
            ("capacity", cache.capacity.0.is_some(), "decides for itself what to evict"),
            ("throughput", cache.throughput.0.is_some(), "is as fast as it is"),
            ("timeout", cache.timeout.0.is_some(), "carries out what its client gave up on"),
        ];
        if let Some((field, _, why)) = limits.into_iter().find(|(_, is_set, _)| *is_set) {
            return Some((
                format!("cache.{field}"),
                format!("a real Redis {why}: make it \"unlimited\", or leave out --redis"),
            ));
        }
        let most = grouped(MOST_REDIS_KEYS as f64);
        let cause = format!("past the limit: live writes at most {most} keys to Redis");
        (setup.key_count() > MOST_REDIS_KEYS).then(|| ("keys".into(), cause))
    }

    /// Makes one run, and leaves the servers as it found them however that ends.
    pub fn run(&self, setup: &Arc<Setup>, seed: u64) -> Result<Outcome, Failure> {
        block_on(async {
            let (post, inbox) = post();
            let Some(server) = &self.postgres else {
                return self
                    .run_on(World::new(setup, seed, Box::new(Cores::new(setup)) as AnyEngine)?, post, inbox)
                    .await;
            };
            let pool = interruptible(server.pool(setup, post.clone())).await?;
            let run = async {
                interruptible(pool.open()).await?;
                self.run_on(World::new(setup, seed, Box::new(pool.clone()) as AnyEngine)?, post, inbox).await
            };
            let result = run.await;
            pool.cancel_running().await;
            result
        })
    }

    async fn run_on(
        &self,
        world: World<AnyEngine>,
        post: Post<News>,
        mut inbox: Inbox<News>,
    ) -> Result<Outcome, Failure> {
        let Some(server) = &self.redis else {
            return play(
                Servers::new(world, |entries, world| Box::new(FakeCache::new(entries, world)) as _)?,
                &mut inbox,
            )
            .await;
        };
        let redis = interruptible(RedisCache::open(server, &world.setup, post)).await?;
        let mut starting = None;
        let servers = Servers::new(world, |entries, _| -> Box<dyn Store> {
            starting = Some(entries);
            Box::new(redis.clone())
        })?;
        let run = async {
            let entries = starting.iter().flat_map(|entries| servers.still_wanted(entries));
            interruptible(redis.write_starting_entries(entries.collect())).await?;
            let outcome = tokio::select! {
                outcome = play(servers, &mut inbox) => outcome?,
                failure = redis.room.watch() => return Err(failure),
            };
            redis.room.unless_evicted().await.map(|()| outcome)
        };
        let result = run.await;
        let tidied = redis.remove_all().await;
        result.and_then(|outcome| tidied.map(|()| outcome))
    }
}

type AnyEngine = Box<dyn Engine>;

async fn play(servers: Servers<Box<dyn Store>, AnyEngine>, inbox: &mut Inbox<News>) -> Result<Outcome, Failure> {
    let servers = RefCell::new(servers);
    let mut layers = Layers::new(&servers);
    let receive = |servers: &mut Servers<_, _>, news| match news {
        News::Replied(ticket, reply) => servers.receive_reply(ticket, reply),
        News::QueryEnded(query, succeeded) => {
            if let Some(job) = servers.world.end_query(query) {
                if !succeeded {
                    servers.world.recorder.query_failed(query.key);
                }
                servers.query_ended(job, if succeeded { Ok(query.value.into()) } else { Err(Error::QueryTimedOut) });
            }
        }
    };
    trusted(drive(&servers, &WallClock::start(), inbox, receive, || layers.run()).await?)
}

//! The model in real time, with a real Redis and a real PostgreSQL in place of the fakes where they are given.

mod address;
mod postgres;
mod postgres_url;
mod redis;
mod redis_room;

pub use postgres::PostgresServer;
pub use redis::RedisServer;

use crate::failure::Failure;
use crate::metrics::{Metric, Mode, Outcome};
use crate::model::{FakeCache, Model, Remote, Servers, Stage, Store, World};
use crate::realtime::{WallClock, block_on, drive, interruptible};
use crate::scenario::{Effect, Scenario, Scope};
use crate::strategy::Strategy;
use crate::units::words::grouped;
use std::{rc::Rc, sync::Arc};

/// So that a slip in a scenario cannot fill a shared server.
const MOST_REDIS_KEYS: usize = 1_000_000;

pub struct Live {
    pub redis: Option<RedisServer>,
    pub postgres: Option<PostgresServer>,
}

impl Live {
    /// Refuses what cannot be done to the real servers, and lists what they replace.
    pub fn mode(&self, scenario: &Scenario) -> Result<Mode, Failure> {
        for (index, event) in scenario.events.iter().enumerate() {
            let (server, flag) = match event.effect {
                Effect::CacheOutage { .. } if self.redis.is_some() => ("Redis", "--redis"),
                Effect::DbOutage | Effect::DbSlowdown { .. } if self.postgres.is_some() => ("PostgreSQL", "--postgres"),
                _ => continue,
            };
            let cause = format!(
                "live cannot apply a {} to a real {server}: remove the event, or leave out {flag}",
                event.effect.name()
            );
            return Err(scenario.refuse(&format!("events.{index}.kind"), cause).into());
        }
        let mut mode = Mode { name: Some("live"), ..Mode::default() };
        if self.redis.is_some() {
            if scenario.fields.cache.scope == Scope::PerServer {
                return Err(scenario
                    .refuse("cache.scope", "Redis is one shared cache: use \"shared\", or leave out --redis")
                    .into());
            }
            if scenario.key_count() > MOST_REDIS_KEYS {
                let cause =
                    format!("past the limit: live writes at most {} keys to Redis", grouped(MOST_REDIS_KEYS as f64));
                return Err(scenario.refuse("keys", cause).into());
            }
            mode.replaced.push("cache.latency");
        }
        if let Some(postgres) = &self.postgres {
            mode.replaced.push("database.cores");
            mode.replaced.extend(postgres.has_own_query().then_some("keys.query"));
            // Whether more ran than there are cores is known only if the scenario says that there are enough.
            mode.unmeasured.extend(scenario.fields.database.cores.0.map(|_| Metric::DbSaturated));
        }
        Ok(mode)
    }

    /// Makes one run, and leaves the servers as it found them however that ends.
    pub fn run(&self, scenario: &Arc<Scenario>, strategy: &Strategy, seed: u64) -> Result<Outcome, Failure> {
        block_on(async {
            let stage = Stage::new(scenario, strategy, seed);
            let pool = match &self.postgres {
                Some(server) => Some(interruptible(server.connect(stage.clone())).await?),
                None => None,
            };
            let world = World::new(stage.clone(), pool.clone().map(|pool| pool as Rc<dyn Remote>));
            let result = match &self.redis {
                Some(server) => on_redis(server, world).await,
                None => play(world.clone(), Servers::new(world, FakeCache::new(stage), false)).await,
            };
            if let Some(pool) = pool {
                pool.cancel_running().await;
            }
            result
        })
    }
}

async fn play<C: Store>(world: World, servers: Rc<Servers<C>>) -> Result<Outcome, Failure> {
    drive(&Model::new(world, servers), &WallClock::start()).await
}

async fn on_redis(server: &RedisServer, world: World) -> Result<Outcome, Failure> {
    let store = interruptible(server.connect(world.stage.clone())).await?;
    let servers = Servers::new(world.clone(), store, false);
    let run = async {
        interruptible(servers.store.write_starting_entries()).await?;
        let outcome = tokio::select! {
            outcome = play(world, servers.clone()) => outcome?,
            failure = servers.store.room.watch() => return Err(failure),
        };
        servers.store.room.unless_evicted().await.map(|()| outcome)
    };
    let result = run.await;
    let tidied = servers.store.remove_all().await;
    result.and_then(|outcome| tidied.map(|()| outcome))
}

//! Plays both ends of a real cache or service: the scenario's clients in front of it, and its database behind it.

mod cache;
mod client;
mod connection;
mod expiries;
mod ids;
mod news;
mod origin;
mod outside;
mod prepare;
mod process;
mod refusals;
mod rig;
mod route;
mod sightings;
mod sockets;
mod stage;
mod target;

pub use cache::CacheServer;
pub use ids::Ids;
pub use origin::Database;
pub use prepare::{Readiness, Waiting};
pub use rig::Rig;
pub use route::{Body, Route, parse_method};
pub use stage::Stage;
pub use target::{Target, parse_headers};

use crate::failure::Failure;
use crate::metrics::{Metric, Mode, Outcome};
use crate::realtime::trusted;
use crate::scenario::{Scenario, Setup};
use hyper::{HeaderMap, Method};
use std::{ffi::OsString, net::SocketAddr, rc::Rc, sync::Arc};

/// A real service, and how to reach it and stand behind it.
pub struct Probe<'a> {
    pub targets: Vec<Target>,
    pub headers: HeaderMap,
    pub method: Option<Method>,
    pub body: Option<Body>,
    pub origin: SocketAddr,
    pub database: Database,
    pub matching: Option<String>,
    pub ids: Option<Rc<Ids>>,
    /// The real cache, and where it is relayed.
    pub cache: Option<(CacheServer, SocketAddr)>,
    /// Starts the service, unless it is empty.
    pub command: &'a [OsString],
    pub waiting: Waiting,
    /// Takes a line about a long wait.
    pub progress: Box<dyn Fn(&str) + 'a>,
    /// Takes the end of a failed service's output. That may hold secrets, so it is kept out of errors, which are filed.
    pub show_output: fn(&str),
}

impl Probe<'_> {
    /// Refuses what cannot be done to a cache from outside, and lists what the cache replaces.
    pub fn mode(&self, scenario: &Scenario) -> Result<Mode, Failure> {
        if let Some((path, cause)) = refusals::obstacle(&scenario.plain, self) {
            return Err(scenario.refuse(&scenario.plain, &path, cause).into());
        }
        let mut unmeasured = Metric::INSIDE_CACHE.to_vec();
        if self.has_real_values(&Route::of_groups(self, scenario, 0)?) {
            unmeasured.extend(Metric::OF_VERSIONS);
        }
        Ok(Mode { name: Some("probe"), unmeasured, replaced: vec!["strategies", "servers", "cache"] })
    }

    /// If not, the origin makes them up, and they can be checked.
    fn has_real_values(&self, routes: &[Route]) -> bool {
        self.database.is_real() || routes.iter().any(|route| route.ids.is_some())
    }

    /// Makes one run, with the service started for it.
    pub fn run(&self, scenario: &Scenario, setup: &Arc<Setup>, seed: u64) -> Result<Outcome, Failure> {
        let stage = Stage::new(self, setup.clone(), Route::of_groups(self, scenario, 0)?);
        self.with_rig(&stage, async |rig| {
            rig.connect_for_bursts(setup).await;
            rig.warm_up(&stage, 1).await?;
            trusted(rig.measure(&stage, seed).await?)
        })
    }
}

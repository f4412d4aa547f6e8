//! Plays both ends of a real HTTP cache: the scenario's clients in front of it, and the fake database behind it.

mod client;
mod expiries;
mod names;
mod origin;
mod target;

pub use target::{Target, parse_headers};

use crate::failure::Failure;
use crate::metrics::{Gap, Metric, Mode, Outcome};
use crate::model::{Model, Stage, World};
use crate::realtime::{WallClock, before_start, block_on, drive};
use crate::scenario::{Effect, Scenario, Start, When};
use crate::units::Time;
use client::Client;
use hyper::HeaderMap;
use itertools::Itertools;
use names::Names;
use origin::Origin;
use std::{net::SocketAddr, rc::Rc, sync::Arc};

pub struct Probe {
    pub targets: Vec<Target>,
    pub headers: HeaderMap,
    pub origin: SocketAddr,
}

impl Probe {
    /// Refuses what cannot be done to a cache from outside, and lists what the cache replaces.
    pub fn mode(scenario: &Scenario) -> Result<Mode, Failure> {
        let refuse =
            |list, index, field, cause: &str| Err(scenario.refuse(&format!("{list}.{index}.{field}"), cause).into());
        for (index, event) in scenario.events.iter().enumerate() {
            if let Effect::Flush { .. } | Effect::CacheOutage { .. } | Effect::ServerCrash { .. } = event.effect {
                return refuse(
                    "events",
                    index,
                    "kind",
                    &format!("probe cannot apply a {} to the system under test: remove it", event.effect.name()),
                );
            }
            if event.at == When::Expiry {
                let cause = "probe cannot know the instant of \"expiry\", because HTTP caches round it: give a time at least 1s past it";
                return refuse("events", index, "at", cause);
            }
        }
        let fractional = |span: Time| span.second() != span.seconds_begun();
        for (index, group) in scenario.fields.keys.iter().enumerate().filter(|(_, group)| group.cacheable) {
            let whole_seconds = "Cache-Control counts whole seconds, so round it";
            let obstacles = [
                (
                    group.invalidations.0 > 0.0,
                    "invalidations",
                    "probe cannot delete from the cache under test: remove it",
                ),
                (group.start == Start::Staggered, "start", "probe cannot age entries: use \"warm\" or \"cold\""),
                (fractional(group.ttl), "ttl", whole_seconds),
                (group.expires_in.is_some_and(fractional), "expires_in", whole_seconds),
            ];
            if let Some((_, field, cause)) = obstacles.into_iter().find(|(applies, ..)| *applies) {
                return refuse("keys", index, field, cause);
            }
        }
        Ok(Mode {
            name: Some("probe"),
            unmeasured: Metric::INSIDE_CACHE.into(),
            replaced: vec!["strategies", "servers", "cache"],
        })
    }

    pub fn run(&self, scenario: &Arc<Scenario>, seed: u64) -> Result<Outcome, Failure> {
        block_on(async {
            let world = World::new(Stage::new(scenario, &Default::default(), seed), None);
            let (stage, names) = (world.stage.clone(), Rc::new(Names::new(world.stage.clone())));
            let client = Rc::new(Client::new(world.clone(), names.clone(), &self.targets, &self.headers));
            let model = Model::new(world.clone(), client.clone());
            let origin = Origin::listen(self.origin, world, names, client.expiries.clone())?;
            let unreached = |failure: Option<&String>| {
                let besides = failure.map(|failure| format!(" (requests got {failure})")).unwrap_or_default();
                let targets = self.targets.iter().map(|target| &target.authority).join(", ");
                Failure::Run(format!(
                    "no request reached the origin at {}, so nothing was measured{besides}. Point {targets} at that address, \
                     and have it pass on the key",
                    self.origin
                ))
            };
            before_start(&stage, client.connect()).await?;
            if let Some(warming) = before_start(&stage, client.warm_up()).await?.filter(|_| !origin.was_reached()) {
                return Err(unreached(warming.err().as_ref()));
            }
            origin.start_counting();
            let mut outcome = drive(&model, &WallClock::start()).await?;
            let never_seen = expiries::never_seen(&client.expiries.borrow(), scenario);
            if !never_seen.is_empty() {
                outcome.mark_untested(Gap::ExpiryNeverSeen(never_seen));
            }
            if origin.was_reached() { Ok(outcome) } else { Err(unreached(outcome.evidence.failures.keys().next())) }
        })
    }
}

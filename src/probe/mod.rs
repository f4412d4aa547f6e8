//! Plays both ends of a real HTTP cache: the scenario's clients in front of it, and the fake database behind it.

mod client;
mod expiries;
mod names;
mod origin;
mod outside;
mod target;

pub use target::{Target, parse_headers};

use crate::failure::Failure;
use crate::metrics::{Gap, Metric, Mode, Outcome};
use crate::model::{Cores, World};
use crate::realtime::{WallClock, block_on, drive, post};
use crate::scenario::{Effect, Scenario, Setup, Start, When};
use crate::units::Time;
use client::Client;
use hyper::HeaderMap;
use itertools::Itertools;
use names::Names;
use origin::Origin;
use outside::Outside;
use std::{cell::RefCell, net::SocketAddr, rc::Rc, sync::Arc};

pub struct Probe {
    pub targets: Vec<Target>,
    pub headers: HeaderMap,
    pub origin: SocketAddr,
}

impl Probe {
    /// Refuses what cannot be done to a cache from outside, and lists what the cache replaces.
    pub fn mode(scenario: &Scenario) -> Result<Mode, Failure> {
        let refuse = |list, index, field, cause: &str| {
            Err(scenario.refuse(&scenario.plain, &format!("{list}.{index}.{field}"), cause).into())
        };
        if scenario.plain.replay().is_some() {
            return Err(scenario
                .refuse(&scenario.plain, "clients.log", "probe cannot replay a log: use `run`, or give a `rate`")
                .into());
        }
        for (index, event) in scenario.plain.events.iter().enumerate() {
            if let Effect::Flush { .. }
            | Effect::CacheOutage { .. }
            | Effect::ServerCrash { .. }
            | Effect::Deploy { .. } = event.effect
            {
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
        for (index, group) in scenario.fields.keys.iter().enumerate().filter(|(_, group)| group.is_cached()) {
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

    pub fn run(&self, setup: &Arc<Setup>, seed: u64) -> Result<Outcome, Failure> {
        block_on(async {
            let (world, (post, mut inbox)) = (World::new(setup, seed, Cores::new(setup)), post());
            let names = Rc::new(Names::new(world.keys.clone()));
            let client = Rc::new(Client::new(setup.clone(), names.clone(), &self.targets, &self.headers, post.clone()));
            let origin = Origin::listen(self.origin, setup.clone(), names, post.clone())?;
            let unreached = |failure: Option<&String>| {
                let besides = failure.map(|failure| format!(" (requests got {failure})")).unwrap_or_default();
                let targets = self.targets.iter().map(|target| &target.authority).join(", ");
                Failure::Run(format!(
                    "no request reached the origin at {}, so nothing was measured{besides}. Point {targets} at that address, \
                     and have it pass on the key",
                    self.origin
                ))
            };
            inbox.while_preparing(client.connect()).await?;
            if let Some(warming) = inbox.while_preparing(client.warm_up()).await?.filter(|_| !origin.was_reached()) {
                return Err(unreached(warming.err().as_ref()));
            }
            origin.start_counting();
            let (outside, clock) = (RefCell::new(Outside::new(world, client, post)), WallClock::start());
            let mut outcome =
                drive(&outside, &clock, &mut inbox, |outside, news| outside.receive(news, &clock), || ()).await?;
            let never_seen = expiries::never_seen(&outside.borrow().expiries, setup);
            if !never_seen.is_empty() {
                outcome.mark_untested(Gap::ExpiryNeverSeen(never_seen));
            }
            if origin.was_reached() { Ok(outcome) } else { Err(unreached(outcome.evidence.failures.keys().next())) }
        })
    }
}

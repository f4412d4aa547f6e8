//! The service with herdsim on every side of it: the clients in front, and the origin and the cache's relay behind.

use super::cache::CacheRelay;
use super::client::Client;
use super::origin::Origin;
use super::outside::Outside;
use super::process::Process;
use super::{Probe, Stage, expiries};
use crate::failure::Failure;
use crate::metrics::{Gap, Outcome, Untested};
use crate::model::{Cores, World};
use crate::realtime::{WallClock, block_on, drive, interruptible, post};
use crate::units::Key;
use crate::units::words::{counted, quoted};
use itertools::Itertools;
use std::{cell::RefCell, rc::Rc};

pub struct Rig<'a> {
    pub probe: &'a Probe<'a>,
    pub client: Rc<Client>,
    pub origin: Rc<Origin>,
    pub cache: Option<Rc<CacheRelay>>,
}

impl Probe<'_> {
    /// Does `work` once the service is ready. However that ends, the service is stopped and its cache left empty.
    pub fn with_rig<T>(
        &self,
        first: &Rc<Stage>,
        work: impl AsyncFnOnce(&Rig) -> Result<T, Failure>,
    ) -> Result<T, Failure> {
        block_on(async {
            let (alarm, mut alarms) = post();
            let origin = interruptible(Origin::open(self.origin, &self.database, first.clone(), alarm.clone())).await?;
            let cache = match &self.cache {
                Some((server, address)) => {
                    Some(interruptible(CacheRelay::open(server, *address, alarm.clone())).await?)
                }
                None => None,
            };
            let rig = Rig { probe: self, client: Client::new(self, alarm).into(), origin, cache };
            let work = alarms.unless_error(async {
                rig.wait_until_up(first).await?;
                work(&rig).await
            });
            let result = self.with_service(work).await.map_err(|failure| rig.origin.with_hint(failure));
            let Some(cache) = &rig.cache else { return result };
            match (result, cache.close().await) {
                (Err(failure), Err(left)) if failure.to_string() != left.to_string() => {
                    (self.show_output)(&format!("{left}\n"));
                    Err(failure)
                }
                (result, closed) => closed.and(result),
            }
        })
    }

    /// Has the service running for as long as `work` takes.
    async fn with_service<T>(&self, work: impl Future<Output = Result<T, Failure>>) -> Result<T, Failure> {
        let [program, arguments @ ..] = self.command else { return work.await };
        let mut service = Process::start(program, arguments)?;
        let result = tokio::select! {
            result = work => result,
            failure = service.watch() => Err(failure),
        };
        let (ended, length) = (service.unless_ended(), service.output_length());
        service.stop().await;
        // An error of our own may be what ended the service, so that comes first.
        let result = result.and_then(|outcome| ended.map(|()| outcome));
        if matches!(result, Err(Failure::Run(_))) && length > 0 {
            (self.show_output)(&format!("The service's output ended with:\n{}", service.last_output(length)?));
        }
        result
    }
}

impl Rig<'_> {
    /// Plays the stage's scenario from its time 0. Afterwards no fault is left on, and no query is held.
    pub async fn measure(&self, stage: &Rc<Stage>, seed: u64) -> Result<Outcome, Failure> {
        let (setup, (post, mut inbox)) = (&stage.setup, post());
        let mut world = World::new(setup, seed, Cores::new(setup))?;
        world.watch_leaders()?;
        let resent_before = self.client.resent();
        self.origin.set_stage(stage.clone(), Some(post.clone()));
        let outside = Outside::new(world, stage.clone(), self.client.clone(), self.cache.clone(), post);
        let (outside, clock) = (RefCell::new(outside), WallClock::start());
        let follow_outage = || self.origin.set_stopped(outside.borrow().world.is_database_stopped());
        let outcome =
            drive(&outside, &clock, &mut inbox, |outside, news| outside.receive(news, &clock), follow_outage).await;
        self.origin.set_stage(stage.clone(), None);
        self.origin.set_stopped(false);
        let (mut outcome, (expiries, sightings)) = (outcome?, outside.into_inner().end());

        outcome.evidence.resent = self.client.resent() - resent_before;
        if self.origin.queries() == 0 {
            return Err(self.unreached(stage, outcome.evidence.failures.keys().next()));
        }
        self.unless_cache_bypassed()?;
        unless_cold(stage, &sightings.not_cold())?;
        let never_seen = expiries::never_seen(&expiries, setup);
        if !never_seen.is_empty() {
            outcome.mark_untested(Gap::of_groups(Untested::ExpiryNeverSeen, never_seen));
        }
        if sightings.unnamed > 0 && setup.key_count() > 1 {
            outcome.forget_queries_keys(sightings.unnamed - outcome.evidence.logins_refused);
        }
        Ok(outcome)
    }

    /// A fault of a cache that the service does not use would prove nothing.
    pub fn unless_cache_bypassed(&self) -> Result<(), Failure> {
        match (&self.cache, &self.probe.cache) {
            (Some(relay), Some((_, address))) if relay.is_bypassed() => Err(Failure::Run(format!(
                "the service sent nothing to the cache's relay at {address}, so no fault of the cache could reach it. \
                 Give it that address in place of its cache's, or leave out --cache-origin"
            ))),
            _ => Ok(()),
        }
    }

    /// `got` is what a request that failed got.
    pub fn unreached(&self, stage: &Stage, got: Option<&String>) -> Failure {
        let besides = got.map(|got| format!(" (requests got {got})")).unwrap_or_default();
        let targets = self.probe.targets.iter().map(|target| &target.authority).join(", ");
        let (what, remedy) = match (self.probe.database.is_real(), self.origin.had_connection()) {
            (true, true) => {
                ("no statement that contains --match", "Compare --match with the SQL that the service sends".into())
            }
            (true, false) => ("no connection", "Put that address in the service's connection string".into()),
            (false, _) => ("no request", format!("Point {targets} at that address, and have it pass on the key")),
        };
        let or_cached = if stage.has_real_values && got.is_none() {
            ". Or else the cache was not cold: empty it first"
        } else {
            ""
        };
        let passed = self.origin.commonest_unmatched().into_iter().map(|line| format!("\n  {line}")).join("");
        let passed = if passed.is_empty() { passed } else { format!(". These passed most often:{passed}") };
        Failure::Run(format!(
            "{what} reached the origin at {}, so nothing was measured{besides}. {remedy}{or_cached}{passed}",
            self.probe.origin
        ))
    }
}

/// `cached` has the keys that should have been cold, hottest first.
fn unless_cold(stage: &Stage, cached: &[Key]) -> Result<(), Failure> {
    let Some(&hottest) = cached.first() else { return Ok(()) };
    Err(Failure::Run(format!(
        "the cache was not cold: {} answered before any query for it had reached the database, the hottest being \
         rank {} of {}. Empty the cache before each run, or give other --keys. If waiting for the service loaded it, \
         give a --ready-url that does not",
        counted(cached.len() as f64, "cold key was", "cold keys were each"),
        stage.keys.rank(hottest),
        quoted(&stage.group(hottest).name)
    )))
}

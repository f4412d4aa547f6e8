//! Plays both ends of a real cache or service: the scenario's clients in front of it, and its database behind it.

mod client;
mod expiries;
mod ids;
mod names;
mod news;
mod origin;
mod outside;
mod prepare;
mod process;
mod refusals;
mod sightings;
mod target;

pub use ids::Ids;
pub use origin::Relay;
pub use prepare::Waiting;
pub use target::{Target, parse_headers};

use crate::failure::Failure;
use crate::metrics::{Gap, Metric, Mode, Outcome, Untested};
use crate::model::{Cores, World};
use crate::realtime::{Inbox, Post, WallClock, block_on, drive, interruptible, post};
use crate::scenario::{Scenario, Setup};
use crate::units::Key;
use crate::units::words::{counted, quoted};
use client::Client;
use hyper::HeaderMap;
use itertools::Itertools;
use names::Names;
use news::News;
use origin::Origin;
use outside::Outside;
use process::Process;
use std::{cell::RefCell, ffi::OsString, net::SocketAddr, rc::Rc, sync::Arc};

pub struct Probe<'a> {
    pub targets: Vec<Target>,
    pub headers: HeaderMap,
    pub origin: SocketAddr,
    /// Without one, the origin speaks HTTP.
    pub relay: Option<Rc<Relay>>,
    pub ids: Option<Rc<Ids>>,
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
        if let Some((path, cause)) = refusals::obstacle(&scenario.plain, self.relay.is_none()) {
            return Err(scenario.refuse(&scenario.plain, &path, cause).into());
        }
        let mut unmeasured = Metric::INSIDE_CACHE.to_vec();
        if let Some(ids) = &self.ids {
            ids.unless_fewer_than(scenario.plain.key_count())?;
            unmeasured.extend(Metric::OF_VERSIONS);
        }
        Ok(Mode { name: Some("probe"), unmeasured, replaced: vec!["strategies", "servers", "cache"] })
    }

    pub fn run(&self, setup: &Arc<Setup>, seed: u64) -> Result<Outcome, Failure> {
        block_on(async {
            let (mut world, (post, inbox)) = (World::new(setup, seed, Cores::new(setup))?, post());
            world.watch_leaders()?;
            let names = Rc::new(Names::new(world.keys.clone(), self.ids.clone()));
            let client = Rc::new(Client::new(setup.clone(), names.clone(), &self.targets, &self.headers, post.clone()));
            if let Some(relay) = &self.relay {
                interruptible(relay.try_server()).await?;
            }
            let origin = Origin::listen(self.origin, self.relay.clone(), setup.clone(), names, post.clone())?;
            self.with_service(self.measure(world, client, &origin, post, inbox)).await
        })
    }

    /// Has the service running for as long as `work` takes.
    async fn with_service(&self, work: impl Future<Output = Result<Outcome, Failure>>) -> Result<Outcome, Failure> {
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

    async fn measure(
        &self,
        world: World<Cores>,
        client: Rc<Client>,
        origin: &Origin,
        post: Post<News>,
        mut inbox: Inbox<News>,
    ) -> Result<Outcome, Failure> {
        inbox.while_preparing(self.prepare(&client, origin)).await?;
        origin.start_counting();
        let (outside, clock) = (RefCell::new(Outside::new(world, client, post)), WallClock::start());
        let mut outcome =
            drive(&outside, &clock, &mut inbox, |outside, news| outside.receive(news, &clock), || ()).await?;

        let Outside { world, expiries, sightings, .. } = outside.into_inner();
        if !origin.had_query() {
            return Err(self.unreached(origin, outcome.evidence.failures.keys().next()));
        }
        unless_cold(&world, &sightings.not_cold())?;
        let never_seen = expiries::never_seen(&expiries, &world.setup);
        if !never_seen.is_empty() {
            outcome.mark_untested(Gap::of_groups(Untested::ExpiryNeverSeen, never_seen));
        }
        if sightings.unnamed > 0 && world.setup.key_count() > 1 {
            outcome.forget_queries_keys(sightings.unnamed);
        }
        Ok(outcome)
    }

    async fn prepare(&self, client: &Client, origin: &Origin) -> Result<(), Failure> {
        prepare::wait_until_up(client, self.waiting, &self.progress).await?;
        prepare::connect_for_bursts(client).await;
        let warmed = prepare::warm_up(client).await.map_err(|got| match origin.had_query() {
            true => Failure::Run(format!(
                "a request to warm the cache got {got}, so the warm keys are not all cached and the result could not be \
                 trusted. Let these requests through, or give the group `start = \"cold\"`"
            )),
            false => self.unreached(origin, Some(&got)),
        })?;
        prepare::unless_aged(&warmed, client.setup.fields.duration)
    }

    /// `got` is what a request that failed got.
    fn unreached(&self, origin: &Origin, got: Option<&String>) -> Failure {
        let besides = got.map(|got| format!(" (requests got {got})")).unwrap_or_default();
        let (targets, address) = (self.targets.iter().map(|target| &target.authority).join(", "), self.origin);
        let (what, remedy) = match (&self.relay, origin.had_connection()) {
            (Some(_), true) => (
                "no statement that contains --match",
                "Compare --match with the SQL that the service sends, case and quotes included".into(),
            ),
            (Some(_), false) => ("no connection", "Put that address in the service's connection string".into()),
            (None, _) => ("no request", format!("Point {targets} at that address, and have it pass on the key")),
        };
        let or_cached =
            if self.ids.is_some() && got.is_none() { ". Or else the cache was not cold: empty it first" } else { "" };
        Failure::Run(format!(
            "{what} reached the origin at {address}, so nothing was measured{besides}. {remedy}{or_cached}"
        ))
    }
}

/// `cached` has the keys that should have been cold, hottest first.
fn unless_cold(world: &World<Cores>, cached: &[Key]) -> Result<(), Failure> {
    let Some(&hottest) = cached.first() else { return Ok(()) };
    Err(Failure::Run(format!(
        "the cache was not cold: {} answered before any query for it had reached the database, the hottest being \
         rank {} of {}. Empty the cache before each run, or give other --keys",
        counted(cached.len() as f64, "cold key was", "cold keys were each"),
        world.keys.rank(hottest),
        quoted(&world.setup.fields.keys[hottest.group as usize].name)
    )))
}

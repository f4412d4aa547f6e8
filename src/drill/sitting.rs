//! Plays the trials to the service, each on new keys, and sees that it is well in between.

use super::predict::{Predictor, Size};
use super::{Difference, Expectation, Figure, Plan, Reading, Trial};
use crate::failure::Failure;
use crate::metrics::Outcome;
use crate::probe::{Probe, Rig, Route, Stage};
use crate::scenario::{Scenario, Scope};
use crate::units::words::counted;
use crate::units::{Key, Time};
use futures_util::future::join_all;
use itertools::Itertools;
use std::rc::Rc;
use std::time::{Duration, Instant};
use tokio::time::{sleep, timeout};

const TRIES: usize = 3;
/// If herdsim was later than this, a service's short timeout may have run out through no fault of its own.
const HARMLESS_LAG: Time = Time::millis(40);
/// After this long no trial is tried again, so that a drill ends within two minutes.
const TIME_FOR_TRIES: Duration = Duration::from_secs(70);
const ASK_EVERY: Duration = Duration::from_millis(250);
const NO_QUERY: &str = "an answer that made no query";
const ONLY_KEY: Key = Key { id: 0, group: 0 };

pub struct Tried {
    pub trial: Trial,
    pub scenario: Scenario,
    pub outcome: Outcome,
    pub reading: Reading,
    /// Where it did worse than expected at an earlier try.
    pub at_first: Option<Difference>,
    /// If it never loaded a new key again: what such a request got.
    pub stayed_broken: Option<String>,
}

pub struct Sitting<'a> {
    rig: &'a Rig<'a>,
    predictor: &'a Predictor,
    expectation: Option<&'a Expectation>,
    began: Instant,
    /// What is left of the time in which the service may recover, over all trials.
    patience: Duration,
    ids_used: usize,
    /// If so, what is left of an earlier trial can be told from this one's queries.
    are_keys_named: bool,
    sizes: Vec<Size>,
}

impl Sitting<'_> {
    /// Also says whether the processes share their cache, if that can be told.
    pub fn hold(
        probe: &Probe,
        predictor: &Predictor,
        expectation: Option<&Expectation>,
        on_trial: &dyn Fn(Trial),
    ) -> Result<(Vec<Tried>, Option<Scope>), Failure> {
        let (plan, trials) = (&predictor.plan, predictor.plan.trials());
        let wanted = plan.requests(Trial::ManyKeys) + 5 + (trials.len() + 1) * (1 + checks(plan));
        if let Some(ids) = probe.ids.as_ref().map(|ids| ids.count()).filter(|&ids| ids < wanted) {
            return Err(Failure::Input(format!(
                "--keys gives {}, and a drill needs {wanted} or more",
                counted(ids as f64, "id", "ids")
            )));
        }
        for &trial in &trials {
            probe.mode(&predictor.scenarios[trial])?;
        }
        let cold = &predictor.scenarios[Trial::Cold];
        let first = Stage::new(probe, cold.plain.clone(), Route::of_groups(probe, cold, 0)?);
        probe.with_rig(&first, async |rig| {
            let (began, patience) = (Instant::now(), Duration::from(probe.waiting.limit) / 2);
            let mut sitting = Sitting {
                rig,
                predictor,
                expectation,
                began,
                patience,
                ids_used: 0,
                are_keys_named: false,
                sizes: Vec::new(),
            };
            let (scope, mut all) = (sitting.get_acquainted().await?, Vec::new());
            // A pool may keep dead connections long after an outage, so that comes last.
            for &trial in trials.iter().sorted_by_key(|&&trial| trial == Trial::DatabaseDown) {
                on_trial(trial);
                all.push(sitting.try_until_sure(trial).await?);
                if all.last().is_some_and(|tried| tried.stayed_broken.is_some()) {
                    break;
                }
            }
            Ok((all, scope))
        })
    }

    /// A stage for the trial, with keys that have not been used.
    fn stage(&mut self, trial: Trial) -> Result<Rc<Stage>, Failure> {
        let (probe, scenario) = (self.rig.probe, &self.predictor.scenarios[trial]);
        let first = self.ids_used;
        self.ids_used += scenario.plain.key_count();
        if probe.ids.as_ref().is_some_and(|ids| ids.count() < self.ids_used) {
            return Err(Failure::Run("the drill has used up --keys in trying again: give a few hundred more".into()));
        }
        let stage = Stage::new(probe, scenario.setups[0].clone(), Route::of_groups(probe, scenario, first)?);
        stage.ignores_unnamed.set(self.are_keys_named);
        self.rig.origin.set_stage(stage.clone(), None);
        Ok(stage)
    }

    /// Asks one URL for the stage's key, and gives the queries that it made. The error is what the request got.
    async fn ask(&self, stage: &Stage, url: usize) -> Result<u64, String> {
        let (before, patience) = (self.rig.origin.queries(), self.predictor.plan.patience(Trial::Cold));
        let answer =
            timeout(patience.into(), self.rig.client.instances[url].fetch(stage, ONLY_KEY, Instant::now())).await;
        answer.map_err(|_| format!("no answer within {patience}"))?.map(|_| self.rig.origin.queries() - before)
    }

    /// Sees that a new key makes one query, whether that names the key, and whether another URL then has it too.
    async fn get_acquainted(&mut self) -> Result<Option<Scope>, Failure> {
        if let Some(got) = self.wait_until_well().await? {
            let stage = self.stage(Trial::Cold)?;
            return Err(match self.rig.origin.queries() {
                0 => self.rig.unreached(&stage, Some(&got).filter(|got| *got != NO_QUERY)),
                _ => {
                    Failure::Run(format!("before any trial, a request for a new key got {got}. Check --url and --keys"))
                }
            });
        }
        self.rig.unless_cache_bypassed()?;
        let mut queries = Vec::new();
        for are_keys_named in [true, true, false] {
            self.are_keys_named = are_keys_named;
            let stage = self.stage(Trial::Cold)?;
            queries.push((self.ask(&stage, 0).await.unwrap_or(0), stage));
        }
        self.are_keys_named = queries.iter().all(|(count, _)| *count > 0);
        if let Some(count @ 2..) = queries.iter().map(|(count, _)| *count).filter(|&count| count > 0).min() {
            return Err(Failure::Run(format!(
                "each load sent {count} queries, and a drill counts a load as one. With a database, give a --match that \
                 only one of its statements contains"
            )));
        }
        Ok(match self.predictor.plan.urls {
            1 => self.rig.cache.as_ref().map(|_| Scope::Shared),
            _ => {
                // A service may store the value after it has answered.
                sleep(self.predictor.plan.query.times(0.25).into()).await;
                self.ask(&queries[2].1, 1)
                    .await
                    .ok()
                    .map(|queries| if queries == 0 { Scope::Shared } else { Scope::PerServer })
            }
        })
    }

    /// Waits until each process loads a new key. If one never does, it gives what the last request got.
    async fn wait_until_well(&mut self) -> Result<Option<String>, Failure> {
        let (plan, began) = (self.predictor.plan, Instant::now());
        let traffic = |rig: &Rig| rig.cache.as_ref().map(|cache| cache.traffic()).filter(|&traffic| traffic > 0);
        let mut passed = 0;
        while passed < checks(&plan) {
            let (stage, url, traffic_before) = (self.stage(Trial::Cold)?, passed % plan.urls, traffic(self.rig));
            if plan.processes > plan.urls {
                self.rig.client.instances[url].close_idle_connections();
            }
            let got = match self.ask(&stage, url).await {
                Ok(0) => NO_QUERY.into(),
                Ok(_) if traffic_before.is_some() && traffic(self.rig) == traffic_before => {
                    "an answer without the cache".into()
                }
                Ok(_) => {
                    passed += 1;
                    continue;
                }
                Err(got) => got,
            };
            // Nothing is broken yet at the start, so waiting would not help.
            if began.elapsed() >= if self.sizes.is_empty() { Duration::from_secs(2) } else { self.patience } {
                return Ok(Some(got));
            }
            sleep(ASK_EVERY + began.elapsed() / 8).await;
        }
        self.patience = self.patience.saturating_sub(began.elapsed());
        Ok(None)
    }

    /// Has the service find the connections to its cache that an outage closed, by asking for a key many times at once.
    async fn stir(&mut self) -> Result<(), Failure> {
        let (stage, plan) = (self.stage(Trial::Cold)?, self.predictor.plan);
        for requests in [1, plan.requests(Trial::Cold), plan.requests(Trial::Cold)] {
            join_all((0..requests).map(|request| self.ask(&stage, request % plan.urls))).await;
        }
        Ok(())
    }

    /// A trial that is lost is tried again, since a busy machine can lose one. Too many queries at once need no second proof.
    async fn try_until_sure(&mut self, trial: Trial) -> Result<Tried, Failure> {
        let (mut at_first, mut lag) = (None, Time::ZERO);
        for tries in 1..=TRIES {
            let mut tried = self.try_once(trial).await?;
            let losses = self
                .expectation
                .map(|expectation| expectation.losses(self.predictor, trial, &tried.reading, &self.sizes));
            let (losses, evidence) = (losses.unwrap_or_default(), &tried.outcome.evidence);
            lag = evidence.worst_lag.max(evidence.worst_stall);
            let is_fair = lag
                <= if losses.is_empty() {
                    self.predictor.plan.query.times(0.25).max(HARMLESS_LAG)
                } else {
                    HARMLESS_LAG
                };
            let is_last = tries == TRIES || self.began.elapsed() > TIME_FOR_TRIES || tried.stayed_broken.is_some();
            let is_sure =
                losses.is_empty() || at_first.is_some() || losses.iter().any(|loss| loss.figure == Figure::AtOnce);
            if is_fair && (is_sure || is_last) {
                tried.at_first = at_first.filter(|_| losses.is_empty());
                return self.unless_pointless(&tried).map(|()| tried);
            }
            if is_last {
                break;
            }
            at_first = at_first.or(losses.first().copied().filter(|_| is_fair));
        }
        Err(Failure::Run(format!(
            "herdsim itself fell behind in {}, by {}, so the result cannot be trusted. Use a less busy machine",
            trial.name(),
            lag.rounded()
        )))
    }

    async fn try_once(&mut self, trial: Trial) -> Result<Tried, Failure> {
        let (stage, plan) = (self.stage(trial)?, self.predictor.plan);
        self.rig.warm_up(&stage, 1).await?;
        if plan.processes > plan.urls {
            // Each process may have its own cache, and nothing says which of them a request reaches.
            self.rig.warm_up(&stage, plan.requests(trial) / plan.urls).await?;
        }
        let outcome = self.rig.measure(&stage, 1).await?;
        let reading = Reading::of(trial, &stage.setup, &outcome);
        if trial == Trial::ManyKeys {
            self.sizes = Size::possible(&plan, &reading);
        }
        let stayed_broken = self.wait_until_well().await?;
        if trial.strikes_cache() && stayed_broken.is_none() {
            self.stir().await?;
        }
        let scenario = self.predictor.scenarios[trial].clone();
        Ok(Tried { trial, scenario, outcome, reading, at_first: None, stayed_broken })
    }

    /// Refuses a trial that shows nothing about the service's defences.
    fn unless_pointless(&self, Tried { trial, reading, outcome, .. }: &Tried) -> Result<(), Failure> {
        let not_found = outcome.evidence.failures.keys().find(|got| got.starts_with("status 404"));
        let cause = match (trial, not_found) {
            (Trial::ManyKeys | Trial::Cold | Trial::Expired | Trial::LeaderLeaves, Some(got)) => {
                format!("a request got {got}. Give --keys that all exist")
            }
            (Trial::ManyKeys, _) if reading[Figure::AtOnce] <= 1.0 && reading[Figure::Refused] == 0.0 => {
                "the service ran one load at a time in all, so no herd can form, and no defence can be seen. Start it with \
                 more threads or processes. If it has them, all its keys wait for one lock or one connection"
                    .into()
            }
            (Trial::Expired, _) if reading[Figure::Queries] == 0.0 && reading[Figure::Failed] == 0.0 => format!(
                "{} after its --ttl had passed, the key made no query, so it had not expired. Start the service with that TTL",
                self.predictor.plan.past_expiry()
            ),
            _ => return Ok(()),
        };
        Err(Failure::Run(format!("{}: {cause}", trial.name())))
    }
}

/// So many new keys should reach every process.
fn checks(plan: &Plan) -> usize {
    if plan.processes > plan.urls { 2 * plan.processes } else { plan.urls }
}

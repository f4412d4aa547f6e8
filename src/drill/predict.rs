//! Simulates a trial under a defence, for the whole range of what a drill cannot know about a service.

use super::{Figure, Plan, Reading, Trial};
use crate::failure::Failure;
use crate::scenario::{
    CacheFault, DatabaseFault, Effect, FailsAfter, LocalTier, OnCancel, Rush, Scenario, Scope, Setup,
};
use crate::sim::simulate;
use crate::strategy::Techniques;
use crate::units::{Count, Delay, Limit, Time};
use enum_map::EnumMap;
use std::sync::Arc;

/// What a strategy brings to a trial. The rest of its scenario is production's.
#[derive(Clone)]
pub struct Defence {
    pub techniques: Techniques,
    pub scope: Scope,
    pub local: Option<LocalTier>,
    pub cache_timeout: Option<Time>,
    pub on_cancel: OnCancel,
}

impl Defence {
    pub fn of(setup: &Setup) -> Self {
        let (cache, servers) = (&setup.fields.cache, &setup.fields.servers);
        Self {
            // No trial's keys are among those that are warmed, and a spread may be longer than a trial's TTL.
            techniques: setup.strategy.techniques.without("prewarm").without("jitter"),
            scope: cache.scope,
            local: cache.local,
            cache_timeout: cache.timeout.0,
            on_cancel: servers.on_cancel,
        }
    }
}

/// Each process's threads and connections. They are no defence, and no fault.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Size {
    pub threads: Option<u64>,
    pub pool: Option<u64>,
}

impl Size {
    pub const UNLIMITED: Self = Self { threads: None, pool: None };

    /// All that would let as many loads run at once as did in `many-keys`.
    pub fn possible(plan: &Plan, many_keys: &Reading) -> Vec<Self> {
        let each = |count: f64| (count as u64).div_ceil(plan.processes as u64).max(1);
        let (at_once, refused) = (many_keys[Figure::AtOnce], many_keys[Figure::Refused]);
        if at_once >= many_keys.requests {
            return vec![Self::UNLIMITED];
        }
        // It takes a further thread to turn a request away.
        let fewest = if refused > 0.0 { each(many_keys.requests - refused) + 1 } else { each(at_once) };
        let threads = std::iter::successors(Some(fewest), |&threads| Some(threads + 1 + threads / 8));
        let threads = threads.take_while(|&threads| threads < each(many_keys.requests)).map(Some).chain([None]);
        threads.map(|threads| Self { threads, pool: Some(each(at_once)) }).collect()
    }
}

/// How a real service may stray from a trial's timing.
#[derive(Clone, Copy, PartialEq)]
enum Pace {
    Exact,
    /// All takes longer, drivers try again, and a pool's queue has a timeout.
    Slow,
    /// Failures come at once.
    Quick,
    /// All requests to one URL reach one process.
    Skewed,
}

pub struct Predictor {
    pub plan: Plan,
    pub scenarios: EnumMap<Trial, Scenario>,
}

impl Predictor {
    pub fn new(plan: &Plan) -> Result<Self, Failure> {
        Ok(Self { plan: *plan, scenarios: EnumMap::try_from_fn(|trial| plan.scenario(trial))? })
    }

    pub fn exactly(&self, trial: Trial, defence: &Defence, size: Size) -> Reading {
        self.simulate(trial, defence, size, Pace::Exact, 1)
    }

    /// At every pace.
    pub fn range(&self, trial: Trial, defence: &Defence, size: Size, seed: u64) -> Vec<Reading> {
        let is_needed = |pace: &Pace| match pace {
            Pace::Exact | Pace::Slow => true,
            Pace::Quick => matches!(trial, Trial::DatabaseDown | Trial::CacheHung),
            // A process whose one thread is busy accepts nothing more.
            Pace::Skewed => self.plan.processes > self.plan.urls && size.threads != Some(1),
        };
        let paces = [Pace::Exact, Pace::Slow, Pace::Quick, Pace::Skewed].into_iter().filter(is_needed);
        paces.map(|pace| self.simulate(trial, defence, size, pace, seed)).collect()
    }

    fn simulate(&self, trial: Trial, defence: &Defence, size: Size, pace: Pace, seed: u64) -> Reading {
        let mut setup = (*self.scenarios[trial].plain).clone();
        setup.strategy.techniques = defence.techniques.clone();
        let fields = Arc::make_mut(&mut setup.fields);
        (fields.cache.scope, fields.cache.local) = (defence.scope, defence.local);
        fields.cache.timeout = Limit(defence.cache_timeout.filter(|_| trial == Trial::CacheHung));
        fields.servers.on_cancel = defence.on_cancel;
        (fields.servers.threads, fields.servers.pool) = (Limit(size.threads.map(Count)), Limit(size.pool.map(Count)));
        self.stray(&mut setup, pace);
        let setup = Arc::new(setup);
        Reading::of(trial, &setup, &simulate(&setup, seed, &|_| ()).expect("a trial is too small to pile up"))
    }

    fn stray(&self, setup: &mut Setup, pace: Pace) {
        let (query, fields) = (self.plan.query, Arc::make_mut(&mut setup.fields));
        match pace {
            Pace::Exact => {}
            Pace::Slow => {
                fields.keys[0].query = Delay::Fixed(query.times(1.3));
                fields.cache.timeout.0 = fields.cache.timeout.0.map(|timeout| timeout.times(1.5));
                fields.database.wait = Limit(Some(query));
            }
            Pace::Quick => fields.cache.timeout.0 = fields.cache.timeout.0.map(|_| Time::millis(2)),
            Pace::Skewed => fields.servers.count = Count(self.plan.urls as u64),
        }
        for event in Arc::make_mut(&mut setup.events) {
            match (&mut event.effect, pace) {
                (Effect::Traffic(Rush::Burst { over, .. }), Pace::Slow | Pace::Quick) => *over = query.times(0.25),
                (Effect::Database(DatabaseFault::Outage { latency, soft: false }), Pace::Slow | Pace::Quick) => {
                    *latency = Delay::Fixed(if pace == Pace::Slow { query.times(0.5) } else { Time::ZERO });
                }
                (Effect::Cache(CacheFault::Outage { fails_after: after @ FailsAfter::Usual, .. }), Pace::Slow) => {
                    *after = FailsAfter::Delay(Delay::Fixed(self.plan.cache_timeout.unwrap_or(query).min(query)));
                }
                _ => {}
            }
        }
    }
}

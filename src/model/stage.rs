//! What all the parts of one run share.

use super::keyspace::Keyspace;
use super::starting::StartingEntries;
use crate::executor::Executor;
use crate::metrics::Recorder;
use crate::scenario::{Scenario, When};
use crate::strategy::{Strategy, Technique};
use crate::units::{Random, Stream, Time};
use std::cell::{OnceCell, RefCell};
use std::{rc::Rc, sync::Arc};

slotmap::new_key_type! {
    /// An attempt, as its client knows it.
    pub struct AttemptId;
    /// An attempt or a refresh, as its server knows it. It may outlast its client's patience.
    pub struct JobId;
    pub struct QueryId;
}

#[derive(Clone, Copy)]
pub enum Signal {
    Events,
    ExtraRequests(u32),
    Invalidation(u32),
    Timeout(AttemptId),
    Retry(AttemptId),
    ReadReturned(JobId),
    /// On this server, the read of a hit that was settled ahead has returned.
    ThreadFreed(u32),
    QueryFinished,
    QueryDeadline(QueryId),
}

/// Why a run could not be completed, or cannot be trusted.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
#[error("{0}")]
pub struct RunError(pub(crate) String);

pub struct Stage {
    pub scenario: Arc<Scenario>,
    pub strategy: Strategy,
    pub seed: u64,
    pub duration: Time,
    pub executor: Executor<Signal>,
    pub recorder: RefCell<Recorder>,
    pub keys: Keyspace,
    /// When each event starts, under this strategy and seed.
    pub event_times: Vec<Time>,
    error: OnceCell<RunError>,
}

impl Stage {
    pub fn new(scenario: &Arc<Scenario>, strategy: &Strategy, seed: u64) -> Rc<Self> {
        let fields = &scenario.fields;
        let start_of = |event: &crate::scenario::Event| match event.at {
            When::At(at) => at,
            When::Expiry => {
                StartingEntries::new(scenario, strategy, seed, event.group.unwrap_or(0)).draw(1).expires.max(Time::ZERO)
            }
        };
        let poll = strategy.has(Technique::DistributedLock).then_some(fields.strategy.distributed_lock.poll);
        let backoff = (fields.clients.retries.0 > 0).then_some(fields.clients.backoff);
        let common_delays =
            [Some(scenario.cache_latency()), poll, backoff].into_iter().filter_map(|delay| delay?.fixed());
        Rc::new(Self {
            scenario: scenario.clone(),
            strategy: strategy.clone(),
            seed,
            duration: fields.duration,
            executor: Executor::new(common_delays),
            recorder: Recorder::new(fields.duration, fields.slo, fields.keys.iter().map(|group| group.count.0 as u32))
                .into(),
            keys: Keyspace::new(&fields.keys),
            event_times: scenario.events.iter().map(start_of).collect(),
            error: OnceCell::new(),
        })
    }

    #[inline]
    pub fn now(&self) -> Time {
        self.executor.now()
    }

    pub fn random(&self, stream: Stream) -> Random {
        Random::new(self.seed, stream)
    }

    /// Stops the run. The first cause is the one reported.
    pub fn fail(&self, cause: String) {
        self.error.get_or_init(|| RunError(cause));
    }

    pub fn health(&self) -> Result<(), RunError> {
        self.error.get().cloned().map_or(Ok(()), Err)
    }
}

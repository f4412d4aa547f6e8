//! `--expect`: the service must do no worse than the strategy that it claims to be.

use super::predict::{Defence, Predictor, Size};
use super::{Difference, Reading, Trial, Tried};
use crate::failure::Failure;
use crate::gate::Standing;
use crate::scenario::{OnCancel, OnInvalidate, Setup};
use crate::units::Time;
use crate::units::words::listed;
use itertools::{Itertools, iproduct};

/// Some techniques draw at random.
const SEEDS: u64 = 5;
const GUARDS: [&str; 3] = ["mutex", "coalescing", "distributed-lock"];

pub struct Expectation {
    name: String,
    /// With the fields that advice may set, so that a pass says that it did not try them.
    techniques: Vec<&'static str>,
    defence: Defence,
}

pub struct Judgement {
    /// The expected strategy's.
    pub name: String,
    /// What it would have done in each trial that ran, on a service of this size.
    pub predicted: Vec<Reading>,
    /// Where the service did worse.
    pub losses: Vec<Difference>,
    /// The trial after which it stayed broken.
    pub stuck: Option<Trial>,
    /// The techniques whose absence would not have shown.
    pub unseen: Vec<(&'static str, Unseen)>,
    pub has_cache_timeout: bool,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Unseen {
    InAnyTrial,
    /// Another process would show it.
    InOneProcess,
    /// The service's own threads or connections hid it.
    AtThisSize {
        is_guard: bool,
    },
}

impl Judgement {
    pub fn standing(&self) -> Standing {
        if !self.losses.is_empty() || self.stuck.is_some() {
            Standing::Failed
        } else if self.unseen.iter().any(|(_, why)| *why == Unseen::AtThisSize { is_guard: true }) {
            Standing::NotTested
        } else {
            Standing::Passed
        }
    }
}

impl Expectation {
    pub fn new(setup: &Setup) -> Self {
        let fields = &setup.fields;
        let settings = [
            ("cache.local", fields.cache.local.is_some()),
            ("on_invalidate", fields.keys.iter().any(|group| group.on_invalidate != OnInvalidate::Delete)),
            ("clients.retry_budget", fields.clients.retry_budget.0.is_some()),
            ("database.timeout", fields.database.timeout.0.is_some()),
            ("database.queue", fields.database.queue.0.is_some()),
        ];
        let settings = settings.into_iter().filter_map(|(field, is_set)| is_set.then_some(field));
        let techniques = setup.strategy.techniques.each().map(|(name, _)| name).chain(settings).collect();
        Self { name: setup.name().into(), techniques, defence: Defence::of(setup) }
    }

    /// Refuses a technique that only a trial which will not run can show.
    pub(super) fn unless_trials_missing(&self, predictor: &Predictor) -> Result<(), Failure> {
        let unlimited = Limits::new(self, predictor, &Trial::ALL, &[]);
        for technique in &self.techniques {
            let showing = unlimited.trials_that_show(technique, Size::UNLIMITED).collect_vec();
            let lacking: Option<Vec<_>> = showing.iter().map(|&trial| predictor.plan.lacks(trial)).collect();
            if let Some([option, ..]) = lacking.as_deref() {
                let (name, trials) = (&self.name, listed(showing.iter().map(|trial| trial.name())));
                return Err(Failure::Input(format!(
                    "--expect {name}: `{technique}` shows only in {trials}, which cannot run without {option}. Give that, \
                     or expect less"
                )));
            }
        }
        Ok(())
    }

    /// Where a reading is worse than the strategy's would be at any of these sizes.
    pub(super) fn losses(
        &self,
        predictor: &Predictor,
        trial: Trial,
        reading: &Reading,
        sizes: &[Size],
    ) -> Vec<Difference> {
        Limits::new(self, predictor, &[trial], sizes).losses(trial, reading)
    }

    pub(super) fn judge(&self, predictor: &Predictor, tried: &[Tried], sizes: &[Size]) -> Judgement {
        let trials = predictor.plan.trials();
        let (limits, unlimited) =
            (Limits::new(self, predictor, &trials, sizes), Limits::new(self, predictor, &trials, &[]));
        let unseen = |technique: &'static str| {
            let shows = |limits: &Limits, size| limits.trials_that_show(technique, size).next().is_some();
            let why = match shows(&unlimited, Size::UNLIMITED) {
                true if sizes.iter().all(|&size| shows(&limits, size)) => return None,
                true => Unseen::AtThisSize { is_guard: GUARDS.contains(&technique) },
                false if technique == "distributed-lock" && predictor.plan.processes == 1 => Unseen::InOneProcess,
                false => Unseen::InAnyTrial,
            };
            Some((technique, why))
        };
        let size = *sizes.last().expect("some size fits best");
        let predicted = tried.iter().map(|tried| predictor.exactly(tried.trial, &self.defence, size)).collect_vec();
        // A loss is beyond every run, and is quoted against the usual one.
        let losses = tried.iter().zip(&predicted).flat_map(|(tried, usual)| {
            let losses = limits.losses(tried.trial, &tried.reading).into_iter();
            losses.map(|loss| Difference { predicted: usual[loss.figure], ..loss })
        });
        Judgement {
            name: self.name.clone(),
            losses: losses.collect(),
            predicted,
            stuck: tried.iter().find(|tried| tried.stayed_broken.is_some()).map(|tried| tried.trial),
            unseen: self.techniques.iter().copied().filter_map(unseen).collect(),
            has_cache_timeout: self.defence.cache_timeout.is_some(),
        }
    }

    /// The defence, and those that do better where it claims nothing. Serving more requests may take more queries.
    fn acceptable(&self, trial: Trial) -> Vec<Defence> {
        let own = &self.defence;
        let on_cancel = |on_cancel| Defence { on_cancel, ..own.clone() };
        let timeout = |millis| Defence { cache_timeout: Some(Time::millis(millis)), ..own.clone() };
        let better = match (trial, own.on_cancel, own.cache_timeout) {
            (Trial::LeaderLeaves, OnCancel::Drop, _) => vec![on_cancel(OnCancel::Discard), on_cancel(OnCancel::Finish)],
            (Trial::LeaderLeaves, OnCancel::Discard, _) => vec![on_cancel(OnCancel::Finish)],
            (Trial::CacheHung, _, None) => vec![timeout(100)],
            _ => Vec::new(),
        };
        [vec![own.clone()], better].concat()
    }
}

/// Every simulated run that a sound service might match.
struct Limits<'a> {
    defence: &'a Defence,
    predictor: &'a Predictor,
    readings: Vec<(Trial, Vec<Reading>)>,
}

impl<'a> Limits<'a> {
    /// A pool may still have been growing when it was measured, so no limit at all is among the sizes.
    fn new(expectation: &'a Expectation, predictor: &'a Predictor, trials: &[Trial], sizes: &[Size]) -> Self {
        let of_trial = |&trial: &Trial| {
            let runs = iproduct!(expectation.acceptable(trial), sizes.iter().chain([&Size::UNLIMITED]), 1..=SEEDS);
            (trial, runs.flat_map(|(defence, &size, seed)| predictor.range(trial, &defence, size, seed)).collect())
        };
        Self { defence: &expectation.defence, predictor, readings: trials.iter().map(of_trial).collect() }
    }

    fn losses(&self, trial: Trial, reading: &Reading) -> Vec<Difference> {
        let simulated = self.readings.iter().filter(|(own, _)| *own == trial);
        let differences =
            simulated.flat_map(|(_, simulated)| Difference::all(trial, reading, simulated, self.predictor.plan.query));
        differences.filter(Difference::is_worse).collect()
    }

    /// Those that a service of this size would fail if it lacked the technique.
    fn trials_that_show(&self, technique: &str, size: Size) -> impl Iterator<Item = Trial> {
        let without = Defence { techniques: self.defence.techniques.without(technique), ..self.defence.clone() };
        let trials = self.readings.iter().map(|&(trial, _)| trial);
        trials.filter(move |&trial| !self.losses(trial, &self.predictor.exactly(trial, &without, size)).is_empty())
    }
}

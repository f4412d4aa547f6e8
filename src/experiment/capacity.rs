//! Finds the value of one field at which a strategy stops passing its checks.

use super::Trial;
use super::range::{Range, Scale};
use crate::failure::Failure;
use crate::gate::Standing;
use crate::scenario::{Scenario, Selection, Setup, Source};
use crate::sim::Progress;
use itertools::Itertools;
use rayon::prelude::*;
use std::{cmp::Reverse, sync::Arc};

pub const DEFAULT_CHECKS: [&str; 2] = ["error_rate < 1%", "bad_seconds == 0"];
/// The range is first tried at the ends of this many equal steps, to see whether the outcome flips more than once.
const SURVEY_STEPS: u32 = 8;
/// The search ends when a passing and a failing value are this close.
const PRECISION: f64 = 1.002;

/// One strategy's search.
pub struct Search {
    source: Source,
    selection: Selection,
    range: Range,
    setup: Arc<Setup>,
}

/// One value that was tried.
#[derive(Clone)]
pub struct Tried {
    pub value: f64,
    pub text: String,
    pub standing: Standing,
    /// Why it failed, or was not tested.
    pub because: Option<String>,
}

impl Tried {
    pub fn passed(&self) -> bool {
        self.standing == Standing::Passed
    }

    pub fn is_tested(&self) -> bool {
        self.standing != Standing::NotTested
    }
}

pub struct Capacity {
    /// With the varied field at the low end.
    pub setup: Arc<Setup>,
    /// From the low end to the high end.
    pub survey: Vec<Tried>,
    /// The last value that passes, and the failing one next to it.
    pub edge: Option<(Tried, Tried)>,
}

impl Capacity {
    pub fn tested(&self) -> impl Iterator<Item = &Tried> {
        self.survey.iter().filter(|tried| tried.is_tested())
    }

    pub fn is_monotonic(&self) -> bool {
        self.tested().map(Tried::passed).dedup().count() <= 2
    }
}

impl Search {
    /// One search for each selected strategy. Both ends of the range are checked first.
    pub fn plan(source: &Source, selection: &Selection, range: &Range) -> Result<Vec<Self>, Failure> {
        let scenario = |value, selection: &Selection| source.with([range.at(value)]).scenario(selection);
        let (low, high) = (scenario(range.low, selection)?, scenario(range.high, selection)?);
        if low.refuse_idle_gate().is_err() {
            high.refuse_idle_gate()?;
        }
        // The field itself knows whether it takes fractions.
        let fraction = range.low + (range.high - range.low).min(1.0) / 2.0;
        let whole = range.scale == Scale::Real && scenario(fraction, selection).is_err();
        let range = Range { scale: if whole { Scale::Whole } else { range.scale }, ..range.clone() };

        let selected = scenario(range.low, &Selection { checks: Vec::new(), ..selection.clone() })?;
        let search = |setup: &Arc<Setup>| {
            let strategy = setup.name();
            let own = low
                .rules
                .iter()
                .filter(|rule| rule.subject == strategy)
                .map(|rule| rule.check.to_string())
                .collect_vec();
            let checks = if own.is_empty() { DEFAULT_CHECKS.map(String::from).into() } else { own };
            let selection = Selection { strategies: Some(vec![strategy.into()]), checks, ..selection.clone() };
            Self { source: source.clone(), selection, range: range.clone(), setup: setup.clone() }
        };
        Ok(selected.setups.iter().map(search).collect())
    }

    pub fn run(self, progress: Progress) -> Result<Capacity, Failure> {
        let Range { low, high, .. } = self.range;
        let inner = (1..SURVEY_STEPS)
            .filter_map(|step| self.range.between(low, high, f64::from(step) / f64::from(SURVEY_STEPS)));
        let values = [low].into_iter().chain(inner).chain([high]).dedup().collect_vec();
        let survey: Vec<Tried> = values.into_par_iter().map(|value| self.attempt(value)).collect::<Result<_, _>>()?;
        progress(0.5);
        let mut capacity = Capacity { setup: self.setup.clone(), edge: None, survey };
        // Where the outcome flips more than once, the safe answer is the flip nearest to the end that passes.
        let tested = capacity.tested().cloned().collect_vec();
        let mut flips = tested.iter().tuple_windows().filter(|(a, b)| a.passed() != b.passed());
        let only_high_passes =
            tested.first().is_some_and(|low| !low.passed()) && tested.last().is_some_and(Tried::passed);
        if let Some((low, high)) = if only_high_passes { flips.last() } else { flips.next() } {
            let (passing, failing) = if low.passed() { (low, high) } else { (high, low) };
            self.narrow(passing.clone(), failing.clone(), &mut capacity)?;
        }
        Ok(capacity)
    }

    fn narrow(&self, mut passing: Tried, mut failing: Tried, capacity: &mut Capacity) -> Result<(), Failure> {
        while passing.value.max(failing.value) > PRECISION * passing.value.min(failing.value)
            && let Some(middle) = self.range.between(passing.value, failing.value, 0.5)
        {
            let tried = self.attempt(middle)?;
            match tried.standing {
                Standing::Passed => passing = tried,
                Standing::Failed => failing = tried,
                // It says nothing about either half.
                _ => {
                    if let Err(place) = capacity.survey.binary_search_by(|other| other.value.total_cmp(&middle)) {
                        capacity.survey.insert(place, tried);
                    }
                    break;
                }
            }
        }
        capacity.edge = Some((passing, failing));
        Ok(())
    }

    fn attempt(&self, value: f64) -> Result<Tried, Failure> {
        let scenario = self.source.with([self.range.at(value)]).scenario(&self.selection)?;
        let (standing, because) = judge(&scenario);
        Ok(Tried { value, text: self.range.text(value), standing, because })
    }
}

fn judge(scenario: &Scenario) -> (Standing, Option<String>) {
    let rows = Trial::all(scenario).collect_vec().into_par_iter().map(|trial| trial.summarise(&|_| ()));
    let Ok(rows) = rows.collect::<Result<Vec<_>, _>>() else {
        return (Standing::Failed, Some("work piled up until the run was stopped".into()));
    };
    let judgements = scenario.rules.iter().map(|rule| rule.judge(&rows));
    let worst = judgements.min_by_key(|judgement| Reverse(judgement.standing)).expect("a search has a check");
    let because = match (worst.standing, worst.gap) {
        (Standing::Failed, _) => {
            let [measured, _] = worst.rule.check.metric.show_both(worst.measured, worst.limit);
            Some(format!("{} (was {measured})", worst.rule.check))
        }
        (_, gap) => gap.map(|(_, gap)| gap.explain()),
    };
    (worst.standing, because)
}

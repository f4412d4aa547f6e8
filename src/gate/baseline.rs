//! Matches results with a baseline, row by row.

use super::regression::{ENOUGH_RUNS, RUNS_TO_LEARN_NOISE, changes};
use super::{Change, Direction, Standing};
use crate::metrics::{Gap, Row};
use crate::strategy::identity;
use crate::units::Share;
use crate::units::words::{listed, printable, quoted};
use itertools::Itertools;
use std::collections::{HashMap, HashSet};

pub struct Matching {
    pub tolerance: Share,
    /// Baseline strategies, and the current ones that replace them.
    pub pairs: Vec<(String, String)>,
    /// The strategies that the command line asked for: others may be missing.
    pub only: Option<Vec<String>>,
}

/// One strategy of one scenario, on either side or both. It needs only the names of the current results, so a
/// baseline that does not fit is refused before the long work.
pub struct Pairing<'a> {
    pub scenario: String,
    /// Its name in the current results, if it is there.
    pub current: Option<String>,
    shown: String,
    before: Vec<&'a Row>,
    is_wanted: bool,
    tolerance: Share,
}

#[derive(Clone, Debug)]
pub struct Comparison {
    pub scenario: String,
    pub strategy: String,
    pub outcome: Compared,
}

#[derive(Clone, Debug)]
pub enum Compared {
    Both {
        changes: Vec<Change>,
        gap: Option<Gap>,
        /// How many runs the baseline and the results have, and how many more were made to learn the noise.
        runs: [usize; 3],
    },
    /// Only in the baseline.
    Missing,
    /// Only in the baseline, because the command line left it out.
    LeftOut,
    /// Not in the baseline.
    New,
}

impl Comparison {
    pub fn standing(&self) -> Standing {
        match &self.outcome {
            Compared::Both { changes, .. } if changes.iter().any(Change::is_regression) => Standing::Failed,
            Compared::Both { gap: Some(_), .. } => Standing::NotTested,
            Compared::Both { .. } => Standing::Passed,
            Compared::Missing => Standing::Failed,
            Compared::LeftOut | Compared::New => Standing::Skipped,
        }
    }

    /// Whether it passes only because its baseline has too few runs to tell.
    pub fn is_unclear(&self) -> bool {
        let Compared::Both { changes, .. } = &self.outcome else { return false };
        self.standing() == Standing::Passed && changes.iter().any(|change| change.direction == Direction::Unclear)
    }

    /// How many more runs it would take to tell whether its regressions are only noise.
    pub fn runs_wanted(&self) -> usize {
        let Compared::Both { changes, runs: [before, after, _], .. } = &self.outcome else { return 0 };
        let has_collapsed = changes.iter().any(|change| matches!(change.direction, Direction::Collapsed { .. }));
        let is_in_doubt = self.standing() == Standing::Failed && !has_collapsed && *before.min(after) < ENOUGH_RUNS;
        if is_in_doubt { RUNS_TO_LEARN_NOISE.saturating_sub(*after) } else { 0 }
    }
}

impl Pairing<'_> {
    /// `after` has the current runs, and `more` any that were made only to learn the noise.
    pub fn compare(&self, after: &[&Row], more: &[Row]) -> Comparison {
        let outcome = match &self.current {
            Some(_) if self.before.is_empty() => Compared::New,
            Some(_) => {
                // What an untested run measured says nothing about the stampede, for better or worse.
                let tested = after.iter().copied().filter(|run| run.gap.is_none()).collect_vec();
                let more = more.iter().filter(|run| run.gap.is_none()).collect_vec();
                Compared::Both {
                    changes: changes(&self.before, &tested, &more, self.tolerance),
                    gap: after.iter().find_map(|run| run.gap.clone()),
                    runs: [self.before.len(), after.len(), more.len()],
                }
            }
            None if self.is_wanted => Compared::Missing,
            None => Compared::LeftOut,
        };
        Comparison { scenario: self.scenario.clone(), strategy: self.shown.clone(), outcome }
    }
}

/// `current` has the scenario and the strategy of each current result.
pub fn pair_up<'a>(
    baseline: &'a [Row],
    current: &[(&str, &str)],
    matching: &Matching,
) -> Result<Vec<Pairing<'a>>, String> {
    let before = Row::by_strategy(baseline);
    let old_names = before.iter().map(|runs| (runs[0].scenario.as_str(), runs[0].strategy.as_str())).collect_vec();
    for (old, new) in &matching.pairs {
        for (label, side, names) in [(old, "baseline", &old_names[..]), (new, "current results", current)] {
            if !names.iter().any(|(_, strategy)| identity(strategy) == identity(label)) {
                return Err(format!("--pair: there is no {} in the {side}, only {}", quoted(label), spell(names)));
            }
        }
    }
    let by_scenario = ![&old_names, current].iter().all(|names| names.iter().map(|(scenario, _)| scenario).all_equal());
    let place = |scenario: &str, strategy: &str| (by_scenario.then(|| scenario.to_string()), identity(strategy));
    let labels: HashMap<_, _> = current.iter().map(|&(scenario, label)| (place(scenario, label), label)).collect();
    let (mut pairings, mut matched, tolerance) = (Vec::new(), HashSet::new(), matching.tolerance);
    for (runs, &(scenario, old)) in before.into_iter().zip(&old_names) {
        let paired = matching.pairs.iter().filter(|(from, _)| identity(from) == identity(old));
        for new in paired.map(|(_, to)| to.as_str()).pad_using(1, |_| old) {
            matched.insert(place(scenario, new));
            pairings.push(Pairing {
                scenario: if by_scenario { scenario } else { current[0].0 }.into(),
                current: labels.get(&place(scenario, new)).map(|label| label.to_string()),
                shown: if new == old { old.into() } else { format!("{old} -> {new}") },
                before: runs.clone(),
                is_wanted: matching
                    .only
                    .as_ref()
                    .is_none_or(|only| only.iter().any(|one| identity(one) == identity(new))),
                tolerance,
            });
        }
    }
    if pairings.iter().all(|pairing| pairing.current.is_none()) {
        let (before, after) = (spell(&old_names), spell(current));
        return Err(format!(
            "nothing in common: the baseline has {before}, and the current results have {after}; --pair OLD=NEW matches two strategies"
        ));
    }
    for &(scenario, label) in current.iter().filter(|(scenario, label)| !matched.contains(&place(scenario, label))) {
        let (scenario, current, shown) = (scenario.into(), Some(label.into()), label.into());
        pairings.push(Pairing { scenario, current, shown, before: Vec::new(), is_wanted: true, tolerance });
    }
    Ok(pairings)
}

fn spell(names: &[(&str, &str)]) -> String {
    let shown = names.iter().take(10).map(|(scenario, strategy)| printable(&format!("{scenario}/{strategy}")));
    listed(shown.chain((names.len() > 10).then(|| "more".into())))
}

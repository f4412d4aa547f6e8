//! All that a gate found.

use super::{Compared, Comparison, Judgement, Standing};
use crate::metrics::Gap;
use itertools::Itertools;

#[derive(Clone, Default)]
pub struct Verdict {
    pub checks: Vec<Judgement>,
    pub comparisons: Vec<Comparison>,
}

impl Verdict {
    /// `None` if there is no gate, and `Skipped` if there is one that judged nothing.
    pub fn standing(&self) -> Option<Standing> {
        self.checks.iter().map(|check| check.standing).chain(self.comparisons.iter().map(Comparison::standing)).max()
    }

    /// Each strategy that kept the gate from passing by not being tested, and why.
    pub fn gaps(&self) -> impl Iterator<Item = (&str, &Gap)> {
        let of_checks =
            self.checks.iter().filter_map(|check| check.gap.as_ref()).map(|(name, gap)| (name.as_str(), gap));
        let of_comparisons = self.comparisons.iter().filter_map(|comparison| match &comparison.outcome {
            Compared::Both { gap, .. } => Some((comparison.strategy.as_str(), gap.as_ref()?)),
            _ => None,
        });
        of_checks.chain(of_comparisons).unique()
    }
}

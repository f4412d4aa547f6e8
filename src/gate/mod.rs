//! Checks and baselines: whether a set of results is acceptable.

mod baseline;
mod check;
mod regression;
mod summary_file;
mod verdict;

pub use baseline::{Compared, Comparison, Matching, Pairing, pair_up};
pub use check::{Check, Judgement, Rule};
pub use regression::{Change, Direction, ENOUGH_RUNS};
pub use summary_file::read_summary;
pub use verdict::Verdict;

/// How a check, a comparison or a whole gate ends. Of several, the greatest decides.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Standing {
    Skipped,
    Passed,
    NotTested,
    Failed,
}

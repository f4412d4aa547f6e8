//! Checks and baselines: whether a set of results is acceptable.

mod baseline;
mod check;
mod summary_file;

pub use baseline::{Change, Compared, Comparison, Direction, Matching, compare};
pub use check::{Check, Judgement, Rule, Standing};
pub use summary_file::read_summary;

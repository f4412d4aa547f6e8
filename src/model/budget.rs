//! The clients' shared allowance of retries.

use crate::metrics::{RecentCounts, Recorder};
use crate::units::Share;

/// So that a quiet client can still retry.
const ALWAYS_ALLOWED: f64 = 10.0;

pub struct RetryBudget {
    share: Share,
    retries: RecentCounts,
}

impl RetryBudget {
    pub fn new(share: Share) -> Self {
        Self { share, retries: RecentCounts::default() }
    }

    /// Counts one more retry, if it is allowed.
    pub fn spend(&mut self, second: u32, recorder: &Recorder) -> bool {
        let allowed = ALWAYS_ALLOWED + self.share.percent * recorder.recent_requests(second) as f64 / 100.0;
        let is_allowed = (self.retries.total(second) + 1) as f64 <= allowed;
        self.retries.add(second, is_allowed.into());
        is_allowed
    }
}

//! One run, as the findings look at it.

use crate::metrics::{Evidence, Metric, Row};
use crate::scenario::{DatabaseFault, Effect, Setup};
use crate::strategy::Techniques;

/// Fewer queries at once for one key than this are no herd.
pub const HERD: u64 = 10;

#[derive(Clone, Copy)]
pub struct Observed<'a> {
    pub setup: &'a Setup,
    pub row: &'a Row,
    pub evidence: &'a Evidence,
}

impl Observed<'_> {
    pub fn get(&self, metric: Metric) -> f64 {
        self.row.summary.or_zero(metric)
    }

    pub fn show(&self, metric: Metric) -> String {
        self.row.summary.show(metric)
    }

    pub fn techniques(&self) -> &Techniques {
        &self.setup.strategy.techniques
    }

    pub fn is_probe(&self) -> bool {
        self.row.summary.is_probe()
    }

    /// The largest factor of any slowdown.
    pub fn slowdown(&self) -> Option<f64> {
        let factors = self.setup.events.iter().filter_map(|event| match event.effect {
            Effect::Database(DatabaseFault::Slowdown { factor }) if factor > 1.0 => Some(factor),
            _ => None,
        });
        factors.reduce(f64::max)
    }
}

//! One run, as the findings look at it.

use crate::metrics::{Evidence, Metric, Row, Workload};
use crate::scenario::{DatabaseFault, Effect, Setup};
use crate::strategy::Techniques;
use crate::units::words::quoted;

/// Fewer queries at once for one key than this are no herd.
pub const HERD: u32 = 10;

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

    /// In quotes.
    pub fn group_name(&self, group: usize) -> String {
        quoted(&self.setup.fields.keys[group].name)
    }

    /// The most queries at once for one cacheable key.
    pub fn peak_key_load(&self) -> u32 {
        self.evidence.peak_key_loads.iter().copied().max().unwrap_or(0)
    }

    /// The share of the database that a workload needs at full speed, `without` this much of its work.
    pub fn usage(&self, workload: &Workload, without: f64) -> f64 {
        (workload.work - without) / (f64::from(workload.seconds.max(1)) * self.setup.fields.database_room().0 as f64)
    }

    /// If duplicate queries were most of a workload, and the database had room for the rest: the key group with most
    /// of them, and the share of the work that its duplicates were.
    pub fn herd(&self, workload: &Workload) -> Option<(usize, f64)> {
        let (&group, most) = workload.duplicates.iter().max_by(|a, b| a.1.total_cmp(b.1))?;
        let (group, all) = (usize::from(group), workload.duplicates.values().sum::<f64>());
        // A long queue makes duplicates of any key. But then no key has much of it, or the first queries alone fill it.
        let is_herd = 2.0 * all > workload.work
            && self.usage(workload, all) < 0.7
            && f64::from(self.evidence.peak_key_loads[group])
                >= f64::from(HERD).max(0.05 * self.get(Metric::DbPeakLoad));
        is_herd.then(|| (group, most / workload.work))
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

//! How results were obtained.

use super::Metric;

/// What a back end cannot measure, and what it does not take from the scenario.
#[derive(Clone, Debug, Default)]
pub struct Mode {
    /// `live` or `probe`; `None` for the simulator.
    pub name: Option<&'static str>,
    pub unmeasured: Vec<Metric>,
    /// The settings, such as `cache.latency`, whose place a real system takes.
    pub replaced: Vec<&'static str>,
}

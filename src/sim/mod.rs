//! The virtual clock: time jumps to whatever is due next.

use crate::metrics::Outcome;
use crate::model::{FakeCache, Model, RunError, Servers, Stage, World};
use crate::scenario::Scenario;
use crate::strategy::Strategy;
use crate::units::Time;
use futures_util::FutureExt;
use std::sync::Arc;

const STEPS_BETWEEN_CHECKS: u32 = 16_384;

/// Is told now and then how far a run is, from 0 to 1.
pub type Progress<'a> = &'a dyn Fn(f64);

/// Simulates one run.
pub fn simulate(
    scenario: &Arc<Scenario>,
    strategy: &Strategy,
    seed: u64,
    progress: Progress,
) -> Result<Outcome, RunError> {
    // Inside a caller's tokio task, tokio's mutexes would spend that task's budget and then wait for tokio to wake them.
    let unbudgeted = tokio::task::coop::unconstrained(async { run(scenario, strategy, seed, true, progress) });
    unbudgeted.now_or_never().expect("it awaits nothing")
}

fn run(
    scenario: &Arc<Scenario>,
    strategy: &Strategy,
    seed: u64,
    settle_hits_ahead: bool,
    progress: Progress,
) -> Result<Outcome, RunError> {
    let stage = Stage::new(scenario, strategy, seed);
    let world = World::new(stage.clone(), None);
    let model = Model::new(world.clone(), Servers::new(world, FakeCache::new(stage.clone()), settle_hits_ahead));
    loop {
        for _ in 0..STEPS_BETWEEN_CHECKS {
            if stage.executor.run_ready() {
                continue;
            }
            let due = model.next_due();
            if model.is_over(due) {
                return model.finish();
            }
            assert!(due != Time::NEVER, "an open request always has a timer");
            stage.executor.advance_to(due);
            model.step();
        }
        model.health()?;
        progress((stage.now().as_nanos() / stage.duration.as_nanos()).min(1.0));
    }
}

#[cfg(test)]
mod invariants;
#[cfg(test)]
mod random_scenario;

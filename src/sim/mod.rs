//! The virtual clock: time jumps to whatever is due next.

use crate::metrics::Outcome;
use crate::model::{Cores, FakeCache, Layers, RunError, Servers, Service, Store, World, step};
use crate::scenario::Setup;
use crate::units::Time;
use std::cell::RefCell;
use std::sync::Arc;

const STEPS_BETWEEN_CHECKS: u32 = 16_384;

/// Is told now and then how much of a run's `duration` has passed. It stays at 1 while the last requests end.
pub type Progress<'a> = &'a dyn Fn(f64);

/// How a run stands.
#[derive(Clone, Copy)]
pub struct Standing {
    /// From 0 to 1.
    pub done: f64,
    pub bad_requests: u64,
}

/// Is asked now and then whether to give a run up.
type Stop<'a> = &'a dyn Fn(Standing) -> bool;

/// Simulates one run.
pub fn simulate(setup: &Arc<Setup>, seed: u64, progress: Progress) -> Result<Outcome, RunError> {
    let go_on = |standing: Standing| {
        progress(standing.done);
        false
    };
    simulate_until(setup, seed, &go_on).map(|outcome| outcome.expect("nothing stops it"))
}

/// `None` if `stop` gave it up.
pub fn simulate_until(setup: &Arc<Setup>, seed: u64, stop: Stop) -> Result<Option<Outcome>, RunError> {
    let mut servers = Servers::new(World::new(setup, seed, Cores::new(setup))?, FakeCache::new)?;
    servers.settle_early();
    run(&RefCell::new(servers), stop)
}

fn run(servers: &RefCell<Servers<impl Store, Cores>>, stop: Stop) -> Result<Option<Outcome>, RunError> {
    let mut layers = Layers::new(servers);
    loop {
        let mut state = servers.borrow_mut();
        for _ in 0..STEPS_BETWEEN_CHECKS {
            let due = state.world.next_due();
            if state.world.is_over(due) {
                return state.outcome().map(Some);
            }
            state.world.advance_to(due);
            step(&mut *state);
            if state.has_work_for_layers() {
                drop(state);
                layers.run();
                state = servers.borrow_mut();
            }
        }
        let world = &mut state.world;
        assert!(world.now() != Time::NEVER, "an open request always has a timer");
        world.health()?;
        let done = (world.now().as_nanos() / world.setup.fields.duration.as_nanos()).min(1.0);
        if stop(Standing { done, bad_requests: world.recorder.bad_requests() }) {
            return Ok(None);
        }
    }
}

#[cfg(test)]
mod equivalences;
#[cfg(test)]
mod invariants;
#[cfg(test)]
mod promises;
#[cfg(test)]
pub mod random_scenario;

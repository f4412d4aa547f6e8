//! Different ways of making one run give the same outcome.

use super::random_scenario::random_scenarios;
use super::{run, simulate};
use crate::metrics::Metric;
use crate::model::{Cores, FakeCache, Layers, Servers, World};
use crate::realtime::{Clock, drive, post};
use crate::scenario::Scenario;
use crate::strategy::Techniques;
use crate::units::Time;
use std::cell::RefCell;

#[test]
fn settling_early_changes_nothing() {
    for (seed, scenario) in random_scenarios() {
        for setup in &scenario.setups {
            let servers = Servers::new(World::new(setup, seed, Cores::new(setup)).unwrap(), FakeCache::new).unwrap();
            let (early, in_turn) =
                (simulate(setup, seed, &|_| ()).unwrap(), run(&servers.into(), &|_| false).unwrap().unwrap());
            assert!(early == in_turn, "{}, seed {seed}:\n{early:?}\n{in_turn:?}\n{}", setup.name(), scenario.to_toml());
        }
    }
}

#[test]
fn the_effective_scenario_gives_the_same_result() {
    for (seed, scenario) in random_scenarios().take(200) {
        let again = Scenario::parse("again", &scenario.to_toml()).unwrap();
        for name in scenario.strategies() {
            assert!(
                crate::simulate(&scenario, name, seed).unwrap() == crate::simulate(&again, name, seed).unwrap(),
                "seed {seed}"
            );
        }
    }
}

struct TokioClock(tokio::time::Instant);

impl Clock for TokioClock {
    fn now(&self) -> Time {
        self.0.elapsed().into()
    }

    async fn sleep_until(&self, at: Time) {
        tokio::time::sleep_until(self.0 + at.into()).await;
    }
}

/// tokio's timers count whole milliseconds, so with such times its results should be ours exactly.
#[tokio::test(start_paused = true)]
async fn the_model_and_every_technique_give_the_same_results_on_tokio() {
    let text = "duration = '8s'\nclients = { rate = 0, timeout = '700ms', retries = 1, on_timeout = 'cancel' }
        keys = [{ name = 'a', count = 3, ttl = '2s', query = '200ms', start = 'cold' }]
        servers = { count = 4, threads = 30 }\ndatabase = { connections = 20, cores = 'unlimited' }\nstrategy.jitter.spread = '0s'
        events = [{ at = '0s', kind = 'burst', requests = 150 }, { at = '1s', kind = 'burst', requests = 500, over = '5s' },
                  { at = '100ms', kind = 'server-crash', for = '1s' }, { at = '5s', kind = 'flush' },
                  { at = '2s', kind = 'db-outage', for = '1s' }]";
    let scenario = Scenario::parse("both", text).unwrap();
    for name in Techniques::NAMES.iter().chain(&["none", "swr+distributed-lock"]) {
        let setup = &scenario.setup(name).unwrap();
        let servers =
            RefCell::new(Servers::new(World::new(setup, 1, Cores::new(setup)).unwrap(), FakeCache::new).unwrap());
        let (mut layers, clock, (_post, mut inbox)) =
            (Layers::new(&servers), TokioClock(tokio::time::Instant::now()), post());
        let on_tokio = drive(&servers, &clock, &mut inbox, |_, ()| (), || layers.run()).await.unwrap();
        assert!(on_tokio.get(Metric::DbQueries) > Some(3.0));
        assert_eq!(on_tokio.summary, simulate(setup, 1, &|_| ()).unwrap().summary, "{}", setup.name());
    }
}

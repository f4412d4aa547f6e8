//! The model, through the library: against closed forms, and against its rules on cases that can be worked by hand.

mod closed_forms;
mod defences;
mod limits;
mod rules;
mod system;

use herdsim::Scenario;

/// One hot key, no traffic and a database with room for all, with `changes` as for `--set`.
fn scenario(changes: &[&str]) -> Scenario {
    let text = "duration = '10s'\nstrategies = ['none']\nclients.rate = 0
        keys = [{ name = 'k', ttl = '1h', query = '100ms' }]\ndatabase = { connections = 1e6, cores = 'unlimited' }";
    changes.iter().fold(Scenario::parse("test", text).unwrap(), |scenario, change| scenario.with(change).unwrap())
}

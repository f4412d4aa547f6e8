//! Which servers are up.

use crate::model::Router;
use itertools::Itertools;
use rustc_hash::{FxHashMap, FxHashSet};

#[derive(Clone, Default)]
struct State {
    has_crashed: bool,
    crashes: u32,
    /// How many deploys and warmers have it out of service.
    deploys: u32,
}

pub struct Fleet {
    /// Those that take new attempts, in rising order.
    up: Vec<u32>,
    states: Vec<State>,
    /// The servers that each crash has taken down.
    down: FxHashMap<usize, Vec<u32>>,
    router: Router,
}

impl Fleet {
    pub fn new(count: usize, router: Router) -> Self {
        let (up, states) = ((0..count as u32).collect(), vec![State::default(); count]);
        Self { up, states, down: FxHashMap::default(), router }
    }

    /// A server that is up.
    #[inline]
    pub fn route(&mut self) -> Option<u32> {
        self.up.get(self.router.pick(self.up.len())).copied()
    }

    pub fn has_crashed(&self, server: u32) -> bool {
        self.states[server as usize].has_crashed
    }

    /// How often it has crashed.
    pub fn crashes(&self, server: u32) -> u32 {
        self.states[server as usize].crashes
    }

    pub fn any_has_crashed(&self) -> bool {
        self.down.values().any(|servers| !servers.is_empty())
    }

    /// Takes down `count` servers: those in `first`, which are running, then the lowest-numbered.
    pub fn crash(&mut self, event: usize, count: usize, first: impl Iterator<Item = u32>) -> FxHashSet<u32> {
        let running = (0..self.states.len() as u32).filter(|&server| !self.has_crashed(server));
        let victims = first.chain(running).unique().take(count).collect_vec();
        self.change(&victims, |state| (state.has_crashed, state.crashes) = (true, state.crashes + 1));
        self.down.entry(event).or_insert(victims).iter().copied().collect()
    }

    /// Brings back the servers that a crash took down.
    pub fn restart(&mut self, event: usize) -> Vec<u32> {
        let servers = self.down.remove(&event).unwrap_or_default();
        self.change(&servers, |state| state.has_crashed = false);
        servers
    }

    pub fn begin_deploy(&mut self, servers: &[u32]) {
        self.change(servers, |state| state.deploys += 1);
    }

    pub fn end_deploy(&mut self, servers: &[u32]) {
        self.change(servers, |state| state.deploys -= 1);
    }

    fn change(&mut self, servers: &[u32], change: impl Fn(&mut State)) {
        for &server in servers {
            let state = &mut self.states[server as usize];
            change(state);
            match (self.up.binary_search(&server), !state.has_crashed && state.deploys == 0) {
                (Ok(place), false) => _ = self.up.remove(place),
                (Err(place), true) => self.up.insert(place, server),
                _ => {}
            }
        }
    }
}

//! Filling and emptying the cache in bulk: the start, a flush, and the warmer that follows it.

use super::{Server, Servers};
use crate::model::Store;
use crate::model::starting::StartingEntries;
use crate::strategy::{Runtime, Technique};
use crate::units::{Key, Time};
use itertools::Itertools;
use std::{cell::RefCell, rc::Rc};

impl<C: Store> Servers<C> {
    /// The keys that `prewarm` looks after, hottest first.
    fn warmed_keys(&self) -> impl Iterator<Item = Key> + use<C> {
        let stage = &self.world.stage;
        let count =
            if stage.strategy.has(Technique::Prewarm) { stage.scenario.fields.strategy.prewarm.keys.get() } else { 0 };
        stage.keys.hottest().take(count)
    }

    pub(super) fn fill_cache(&self) {
        let stage = &self.world.stage;
        let scenario = &stage.scenario;
        let mut warmed = vec![0; scenario.fields.keys.len()];
        self.warmed_keys().for_each(|key| warmed[key.group as usize] += 1);
        for (index, group) in scenario.fields.keys.iter().enumerate() {
            let mut entries = StartingEntries::new(scenario, &stage.strategy, stage.seed, index);
            let filled = if group.starts_cached() { usize::MAX } else { warmed[index] };
            for (rank, key) in stage.keys.of_group(index).take(filled).enumerate() {
                for copy in 0..scenario.copies() {
                    let mut entry = group.starts_cached().then(|| entries.draw(rank as u32 + 1));
                    if rank < warmed[index]
                        && entry.is_none_or(|entry| self.pipeline.served_until(key, &entry) <= Time::ZERO)
                    {
                        entry = Some(entries.draw_just_written());
                        stage.recorder.borrow_mut().prewarmed(key);
                    }
                    entry
                        .into_iter()
                        .for_each(|entry| self.store.put(copy, key, entry, self.pipeline.served_until(key, &entry)));
                }
            }
        }
    }

    pub(super) fn flush(self: &Rc<Self>, event: usize, share: f64) {
        let stage = &self.world.stage;
        let scenario = &stage.scenario;
        let keys = stage.keys.of_groups(scenario.events[event].group);
        let entries = keys.cartesian_product(0..scenario.copies()).map(|(key, copy)| (copy, key));
        self.store.remove(entries.filter(|&(_, key)| stage.keys.is_in_share(key, share)));

        if stage.strategy.has(Technique::Prewarm) {
            let turns = Rc::new(RefCell::new(self.warmed_keys().cartesian_product(0..scenario.copies())));
            for _ in 0..scenario.fields.strategy.prewarm.concurrency.0 {
                let turns = turns.clone();
                stage.executor.spawn(self.clone().warm(std::iter::from_fn(move || turns.borrow_mut().next())));
            }
        }
    }

    /// One of the warmer's workers, which share `turns`.
    async fn warm(self: Rc<Self>, turns: impl Iterator<Item = (Key, usize)>) {
        for (key, copy) in turns {
            if self.per_server && !self.fleet.borrow().is_up(copy as u32) {
                continue;
            }
            let host = Server::warmer(self.clone(), copy);
            if self
                .store
                .peek(copy, key)
                .await
                .is_none_or(|entry| self.pipeline.served_until(key, &entry) <= host.now())
            {
                // The warmer goes through the keys once, so one that fails stays absent.
                let _ = self.pipeline.load(&host, key).await;
            }
        }
    }
}
